#include "backends/cpu/copy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/transpose.h"
#include "backends/cpu/vector_math.h"

namespace gconv::cpu {
namespace {

template <typename T>
[[gnu::always_inline]] inline void CopyAs(Extent extent, const std::byte* source, Pitch from,
                                          std::byte* target, Pitch to) {
  constexpr int64_t kWidth = sizeof(T);
  for (int64_t row = 0; row < extent.rows; ++row) {
    const std::byte* read = source + row * from.row * kWidth;
    T* const write = reinterpret_cast<T*>(target) + row * to.row;
    const auto at = [read](int64_t i) {
      T element;
      std::memcpy(&element, read + i * kWidth, kWidth);
      return element;
    };
    if (from.column == 1 && to.column == 1) {
      Fill(extent.columns, write, at);
    } else if (from.column == 0 && to.column == 1) {
      Fill(extent.columns, write, [element = at(0)](int64_t) { return element; });
    } else {
#pragma GCC unroll 4
      for (int64_t column = 0; column < extent.columns; ++column) {
        write[column * to.column] = at(column * from.column);
      }
    }
  }
}

// The last square along each axis overlaps the one before it.
[[gnu::always_inline]] inline void Transpose(Extent extent, const std::byte* source, int64_t from,
                                             std::byte* target, int64_t to) {
  constexpr int64_t kWidth = sizeof(float);
  for (int64_t j = 0; j < extent.columns; j += kSquare) {
    for (int64_t i = 0; i < extent.rows; i += kSquare) {
      const int64_t column = std::min(j, extent.columns - kSquare);
      int64_t row = std::min(i, extent.rows - kSquare);
      TransposeSquare(source + (column * from + row) * kWidth, from * kWidth,
                      [&] { return target + (row++ * to + column) * kWidth; });
    }
  }
}

}  // namespace

[[GCONV_VECTORISED]] void CopyMatrix(int64_t width, Extent extent, const std::byte* source,
                                     Pitch from, std::byte* target, Pitch to) {
  if (width == sizeof(float) && from.row == 1 && from.column > 1 && to.column == 1 &&
      std::min(extent.rows, extent.columns) >= kSquare) {
    Transpose(extent, source, from.column, target, to.row);
    return;
  }
  // Very short rows, such as an image's three channels, would be mostly loop overhead.
  if (extent.columns < kSquare && extent.rows > extent.columns) {
    std::swap(extent.rows, extent.columns);
    std::swap(from.row, from.column);
    std::swap(to.row, to.column);
  }
  switch (width) {
    case 1:
      return CopyAs<uint8_t>(extent, source, from, target, to);
    case 2:
      return CopyAs<uint16_t>(extent, source, from, target, to);
    case 4:
      return CopyAs<uint32_t>(extent, source, from, target, to);
    default:
      return CopyAs<uint64_t>(extent, source, from, target, to);
  }
}

}  // namespace gconv::cpu
