#include "backends/cpu/microkernel.h"

#include <bit>
#include <cstring>
#include <type_traits>
#include <vector>

#include "backends/cpu/instruction_sets.h"
#include "base/storage.h"

namespace gconv::cpu {
namespace {

// A tile's sums. Every loop over them is unrolled, or they would pass through memory.
template <typename Isa, int Rows, int Vectors, typename T>
class Registers {
 public:
  static void Multiply(const Tile<T>& tile) {
    Registers registers(tile);
    const T* panel = tile.panel;
    uintptr_t prefetch = tile.prefetch;
    for (int64_t tap = 0; tap < tile.taps; ++tap) {
      const std::array<const T*, Rows> left = LeftRows(tile, tap);
      const T* const end = panel + tile.depth * kWidth;
      for (int64_t k = 0; panel != end; panel += kWidth, k += tile.left_step) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past any object.
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += tile.prefetch_step;
        registers.ForEach([&](Vector& sum, int row, int i) {
          Vector right;
          std::memcpy(&right, panel + i * kLanes, sizeof(Vector));
          sum += left[row][k] * right;
        });
      }
    }
    registers.Store(tile);
  }

  static void Depthwise(const Tile<T>& tile) {
    Registers registers(tile);
    for (int64_t tap = 0; tap < tile.taps; ++tap) {
      const std::array<const T*, Rows> left = LeftRows(tile, tap);
      registers.ForEach([&](Vector& sum, int row, int i) {
        Vector x;
        Vector weight;
        registers.Load(x, left[row], i);
        std::memcpy(&weight, tile.panel + tap * kWidth + i * kLanes, sizeof(Vector));
        sum += x * weight;
      });
    }
    registers.Store(tile);
  }

 private:
  using Vector [[gnu::vector_size(Isa::kBytes)]] = T;
  static constexpr int64_t kLanes = Isa::kBytes / sizeof(T);
  static constexpr int64_t kWidth = Vectors * kLanes;

  explicit Registers(const Tile<T>& tile)
      : last_bytes_((tile.columns - kWidth + kLanes) * sizeof(T)) {
    ForEach([](Vector& sum, int, int) { sum = Vector{}; });
  }

  static std::array<const T*, Rows> LeftRows(const Tile<T>& tile, int64_t tap) {
    std::array<const T*, Rows> rows;
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      rows[row] = tile.left[tap * kTileRows + row] + tile.left_offset;
    }
    return rows;
  }

  template <typename Visit>
  void ForEach(Visit visit) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) {
      visit(sums_[i], i / Vectors, i % Vectors);
    }
  }

  // Loads vector `i` of a row, without reading past the tile's last column.
  void Load(Vector& vector, const T* row, int i) const {
    if (i + 1 < Vectors) {
      std::memcpy(&vector, row + i * kLanes, sizeof(Vector));
    } else {
      Isa::Load(&vector, row + i * kLanes, last_bytes_);
    }
  }

  static void Splat(Vector& vector, T number) {
    if constexpr (std::is_same_v<T, float>) {
      typename Isa::Words words;
      Isa::Splat(words, std::bit_cast<uint32_t>(number));
      vector = reinterpret_cast<Vector>(words);
    } else {
      vector = number - Vector{};
    }
  }

  // Combines the sums with a matrix, if there is one.
  template <typename Combine>
  void With(const T* matrix, int64_t step, Combine combine) {
    if (matrix != nullptr) {
      ForEach([&](Vector& sum, int row, int i) {
        Vector other;
        Load(other, matrix + row * step, i);
        combine(sum, other);
      });
    }
  }

  void Store(const Tile<T>& tile) {
    const auto add = [](Vector& sum, const Vector& other) { sum += other; };
    const PostOps<T>& post_ops = tile.post_ops;
    T* const target = tile.sums;
    const int64_t step = tile.sums_step;
    With(tile.accumulate ? target : nullptr, step, add);
    With(post_ops.scale, 0, [](Vector& sum, const Vector& scale) { sum *= scale; });
    With(post_ops.bias, 0, add);
    With(post_ops.addend, post_ops.addend_step, add);
    if (post_ops.low != nullptr) {
      Vector low;
      Splat(low, *post_ops.low);
      ForEach([&](Vector& sum, int, int) { sum = sum <= low ? low : sum; });
    }
    if (post_ops.high != nullptr) {
      Vector high;
      Splat(high, *post_ops.high);
      ForEach([&](Vector& sum, int, int) { sum = sum >= high ? high : sum; });
    }
    ForEach([&](const Vector& sum, int row, int i) {
      const Vector value = sum;
      if (i + 1 < Vectors) {
        std::memcpy(target + row * step + i * kLanes, &value, sizeof(Vector));
      } else {
        Isa::Store(target + row * step + i * kLanes, &value, last_bytes_);
      }
    });
  }

  int64_t last_bytes_;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a template argument would lose Vector's attribute.
  Vector sums_[Rows * Vectors];
};

template <typename Isa, typename T, int Rows, int Vectors>
void AddLoops(Microkernel<T>& kernel) {
  using Loops = Registers<Isa, Rows, Vectors, T>;
  kernel.multiply[Rows - 1][Vectors - 1] = Isa::template Run<Loops::Multiply, Tile<T>>;
  if constexpr (std::is_same_v<T, float>) {
    kernel.depthwise[Rows - 1][Vectors - 1] = Isa::template Run<Loops::Depthwise, Tile<T>>;
  }
}

template <typename Isa, typename T>
Microkernel<T> KernelOf() {
  // f64 is rare, and narrower tiles make for less code.
  constexpr int kVectors = std::is_same_v<T, float> ? Isa::kVectors : 2;
  Microkernel<T> kernel = {Isa::kBytes / sizeof(T), kVectors};
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (AddLoops<Isa, T, I / kVectors + 1, I % kVectors + 1>(kernel), ...);
  }(std::make_integer_sequence<int, kTileRows * kVectors>());
  return kernel;
}

}  // namespace

template <typename T>
std::span<const Microkernel<T>> Microkernels() {
  static const std::vector<Microkernel<T>> kernels = [] {
    std::vector<Microkernel<T>> usable;
    ForEachFloatIsa([&]<typename Isa>(Isa) { usable.push_back(KernelOf<Isa, T>()); });
    return usable;
  }();
  return kernels;
}

template std::span<const Microkernel<float>> Microkernels();
template std::span<const Microkernel<double>> Microkernels();

std::byte* ThreadScratch(int64_t bytes) {
  thread_local std::shared_ptr<std::byte> memory;
  thread_local int64_t capacity = 0;
  if (bytes > capacity) {
    memory = Allocate(bytes);
    capacity = bytes;
  }
  return memory.get();
}

}  // namespace gconv::cpu
