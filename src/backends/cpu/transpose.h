#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gconv::cpu {

inline constexpr int64_t kSquare = 8;

// Transposes a square of 4-byte elements whose rows are `step` bytes apart. Each column in turn is
// written to the address that `next()` returns. It must be inlined to use its caller's instruction
// set.
template <typename Next>
[[gnu::always_inline]] inline void TransposeSquare(const std::byte* source, int64_t step,
                                                   Next next) {
  using Vector [[gnu::vector_size(kSquare * sizeof(float))]] = float;
  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose Vector's attribute.
  Vector x[kSquare];
  Vector y[kSquare];
  // NOLINTEND(modernize-avoid-c-arrays)
#pragma GCC unroll 8
  for (int i = 0; i < kSquare; ++i) {
    Vector row;
    std::memcpy(&row, source + i * step, sizeof(Vector));
    x[i] = row;
  }
  // Three rounds exchange single elements, then pairs, then halves.
#pragma GCC unroll 4
  for (int i = 0; i < kSquare; i += 2) {
    y[i] = __builtin_shufflevector(x[i], x[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    y[i + 1] = __builtin_shufflevector(x[i], x[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kSquare; i += 2) {
    const int from = i / 4 * 4 + i % 4 / 2;
    x[i] = __builtin_shufflevector(y[from], y[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    x[i + 1] = __builtin_shufflevector(y[from], y[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSquare; ++i) {
    const Vector column =
        i < 4 ? __builtin_shufflevector(x[i % 4], x[i % 4 + 4], 0, 1, 2, 3, 8, 9, 10, 11)
              : __builtin_shufflevector(x[i % 4], x[i % 4 + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    std::memcpy(next(), &column, sizeof(Vector));
  }
}

}  // namespace gconv::cpu
