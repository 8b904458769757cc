#include "backends/cpu/microkernel.h"

#include <cstring>
#include <type_traits>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/storage.h"

namespace gconv::cpu {
namespace {

// Each instruction set can load and store the first few bytes of a vector, and Run compiles a loop
// for it. Bytes that are not loaded become zeros.
struct Portable {
  static constexpr int kBytes = 16;
  static constexpr int kVectors = 2;

  static void Load(void* vector, const void* source, int64_t bytes) {
    std::memset(vector, 0, kBytes);
    bytes == kBytes ? std::memcpy(vector, source, kBytes) : std::memcpy(vector, source, bytes);
  }

  static void Store(void* target, const void* vector, int64_t bytes) {
    bytes == kBytes ? std::memcpy(target, vector, kBytes) : std::memcpy(target, vector, bytes);
  }

  template <auto Loop, typename T>
  [[gnu::flatten]] static void Run(const Tile<T>& tile) {
    Loop(tile);
  }
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): the compiler's own vectors have no masks.
struct Avx2 {
  static constexpr int kBytes = 32;
  static constexpr int kVectors = 2;

  [[gnu::target("avx2")]] static __m256i Mask(int64_t bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(bytes)),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  }

  [[gnu::target("avx2")]] static void Load(void* vector, const void* source, int64_t bytes) {
    const __m256 part = _mm256_maskload_ps(static_cast<const float*>(source), Mask(bytes));
    std::memcpy(vector, &part, kBytes);
  }

  // A masked store is very slow on some processors.
  [[gnu::target("avx2")]] static void Store(void* target, const void* vector, int64_t bytes) {
    __m256 part;
    std::memcpy(&part, vector, kBytes);
    auto* floats = static_cast<float*>(target);
    bytes == kBytes ? _mm256_storeu_ps(floats, part)
                    : _mm256_maskstore_ps(floats, Mask(bytes), part);
  }

  template <auto Loop, typename T>
  [[gnu::flatten, gnu::target("avx2,fma")]] static void Run(const Tile<T>& tile) {
    Loop(tile);
  }
};

struct Avx512 {
  static constexpr int kBytes = 64;
  static constexpr int kVectors = 4;

  static __mmask16 Mask(int64_t bytes) { return (1U << (bytes >> 2)) - 1; }

  [[gnu::target("avx512f")]] static void Load(void* vector, const void* source, int64_t bytes) {
    const __m512 part = _mm512_maskz_loadu_ps(Mask(bytes), source);
    std::memcpy(vector, &part, kBytes);
  }

  [[gnu::target("avx512f")]] static void Store(void* target, const void* vector, int64_t bytes) {
    __m512 part;
    std::memcpy(&part, vector, kBytes);
    _mm512_mask_storeu_ps(target, Mask(bytes), part);
  }

  template <auto Loop, typename T>
  [[gnu::flatten, gnu::target("avx512f")]] static void Run(const Tile<T>& tile) {
    Loop(tile);
  }
};
// NOLINTEND(portability-simd-intrinsics)
#endif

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
      const Vector low = *post_ops.low - Vector{};
      ForEach([&](Vector& sum, int, int) { sum = sum <= low ? low : sum; });
    }
    if (post_ops.high != nullptr) {
      const Vector high = *post_ops.high - Vector{};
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
  kernel.multiply[Rows - 1][Vectors - 1] = Isa::template Run<Loops::Multiply, T>;
  if constexpr (std::is_same_v<T, float>) {
    kernel.depthwise[Rows - 1][Vectors - 1] = Isa::template Run<Loops::Depthwise, T>;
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
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) {
      usable.push_back(KernelOf<Avx512, T>());
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      usable.push_back(KernelOf<Avx2, T>());
    }
#endif
    usable.push_back(KernelOf<Portable, T>());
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
