#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/storage.h"

// The codec's vectorised loops. An element is a little-endian unsigned integer of `width` bytes:
// 1, 2, 4 or 8. A plane is one byte of every element. No two arguments may overlap.

namespace gconv::archive {

inline constexpr size_t kMostPlanes = 8;

// Rotates each element left by `rotation` bits, and writes the planes in turn, lowest first.
void SplitPlanes(Bytes elements, size_t width, int rotation, std::byte* planes);
void MergePlanes(const std::array<const std::byte*, kMostPlanes>& planes, size_t width,
                 int rotation, std::span<std::byte> elements);

// Subtracts `base` from each element, and folds the result so that 0, -1, 1, -2 become 0, 1, 2, 3.
void Subtract(Bytes elements, const std::byte* base, size_t width, std::byte* differences);
// `elements` holds the base to begin with.
void AddBack(const std::byte* differences, size_t width, std::span<std::byte> elements);

// The union of the bits of all elements.
uint64_t BitsInUse(Bytes elements, size_t width);

// Packing drops the lowest bit of each byte, which must be 0.
inline size_t PackedSize(size_t count) {
  return count - count / 8;
}
void Pack(Bytes plane, std::byte* packed);
void Unpack(const std::byte* packed, std::span<std::byte> plane);

}  // namespace gconv::archive
