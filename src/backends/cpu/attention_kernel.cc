#include "backends/cpu/attention_kernel.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/cpu/instruction_sets.h"

namespace gconv::cpu {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose a vector's attribute.
template <typename Isa, typename Element>
class KeyLoops {
 public:
  // Each key of a run has a vector of partial sums, and those are added up together.
  static void Score(const KeyBlock& keys) {
    for (int64_t first = 0; first < keys.count; first += kLanes) {
      const int64_t last = keys.count - 1 - first;
      for (int64_t row = 0; row < keys.rows; ++row) {
        Floats sums[kLanes] = {};
        for (int64_t column = 0; column < keys.size; column += kLanes) {
          if (row == 0) {
            Prefetch<kLanes>(keys, first, column);
          }
          Floats query;
          std::memcpy(&query, keys.vectors + row * keys.size + column, sizeof(query));
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            Floats key;
            Load(keys, first + std::min<int64_t>(i, last), column, key);
            sums[i] += query * key;
          }
        }
        AddAcross<kLanes>(sums, std::make_integer_sequence<int, kLanes>());
        std::memcpy(keys.scores + row * keys.scores_step + first, &sums[0], sizeof(Floats));
      }
    }
  }

  static void AddValues(const KeyBlock& values) {
    constexpr int kRun = 8;
    int64_t first = 0;
    for (; first + kRun <= values.count; first += kRun) {
      AddRun<kRun>(values, first);
    }
    for (; first < values.count; ++first) {
      AddRun<1>(values, first);
    }
  }

 private:
  using Floats = Isa::Floats;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int64_t kSize = std::is_same_v<Element, float> ? 4 : 2;

  static void Load(const KeyBlock& block, int64_t key, int64_t column, Floats& result) {
    const std::byte* address = block.first + key * block.step + column * kSize;
    if constexpr (std::is_same_v<Element, float>) {
      std::memcpy(&result, address, sizeof(result));
    } else {
      Isa::Widen(Element{}, result, address);
    }
  }

  template <int Count>
  static void Prefetch(const KeyBlock& block, int64_t first, int64_t column) {
    for (int i = 0; i < Count && column * kSize % 64 == 0; ++i) {
      const uintptr_t address = block.next + (first + i) * block.next_step + column * kSize;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past any object.
      __builtin_prefetch(reinterpret_cast<const void*>(address));
    }
  }

  // Leaves in lane i of the first vector the sum of the lanes of vector i.
  template <int Count, int... Lanes>
  static void AddAcross(Floats (&sums)[kLanes], std::integer_sequence<int, Lanes...> lanes) {
    if constexpr (Count > 1) {
#pragma GCC unroll 8
      for (int i = 0; i < Count / 2; ++i) {
        sums[i] = __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], (2 * Lanes)...) +
                  __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], (2 * Lanes + 1)...);
      }
      AddAcross<Count / 2>(sums, lanes);
    }
  }

  template <int Count>
  static void AddRun(const KeyBlock& values, int64_t first) {
    for (int64_t column = 0; column < values.size; column += kLanes) {
      Prefetch<Count>(values, first, column);
      Floats run[Count];
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) {
        Load(values, first + i, column, run[i]);
      }
      for (int64_t row = 0; row < values.rows; ++row) {
        float* const target = values.vectors + row * values.size + column;
        const float* weights = values.scores + row * values.scores_step + first;
        Floats sum;
        std::memcpy(&sum, target, sizeof(sum));
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
          sum += weights[i] * run[i];
        }
        std::memcpy(target, &sum, sizeof(sum));
      }
    }
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

template <typename Element>
std::span<const AttentionKernel> ListAttentionKernels() {
  static const std::vector<AttentionKernel> kernels = [] {
    std::vector<AttentionKernel> usable;
    ForEachFloatIsa([&]<typename Isa>(Isa) {
      usable.push_back({Isa::kLanes, Isa::template Run<KeyLoops<Isa, Element>::Score, KeyBlock>,
                        Isa::template Run<KeyLoops<Isa, Element>::AddValues, KeyBlock>});
    });
    return usable;
  }();
  return kernels;
}

}  // namespace

std::span<const AttentionKernel> AttentionKernels(DType dtype) {
  if (dtype == DType::kFloat32) {
    return ListAttentionKernels<float>();
  }
  return dtype == DType::kFloat16 ? ListAttentionKernels<Float16>()
                                  : ListAttentionKernels<Bfloat16>();
}

}  // namespace gconv::cpu
