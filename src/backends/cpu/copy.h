#pragma once

#include <cstddef>
#include <cstdint>

namespace gconv::cpu {

struct Extent {
  int64_t rows;
  int64_t columns;

  bool operator==(const Extent&) const = default;
};

// The distances between a matrix's elements, counted in elements.
struct Pitch {
  int64_t row;
  int64_t column;
};

// Copies a small matrix, whose elements are `width` bytes wide: 1, 2, 4 or 8.
void CopyMatrix(int64_t width, Extent extent, const std::byte* source, Pitch from,
                std::byte* target, Pitch to);

}  // namespace gconv::cpu
