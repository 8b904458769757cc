#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.h"

// What host steps do to arrays. Axes and positions must be in range. Elements may be strings, but
// moving sub-byte elements throws kUnsupported.

namespace gconv::runtime {

// The number of elements in a result. Throws kInvalidInput if the shape is negative or too large.
int64_t ResultCount(const Shape& shape);

Array Zeros(DType dtype, const Shape& shape);
Array Flattened(const Array& x);

// The slices at `positions` along an axis.
Array Pick(const Array& x, size_t axis, std::span<const int64_t> positions);

// One slice, without the axis. It shares x's bytes where it can.
Array PickOne(const Array& x, size_t axis, int64_t position);

// Along an axis that the parts have, or a new one. There must be some; the axis may be negative.
Array Concatenate(std::span<const Array> parts, int64_t axis);
Array Stack(std::vector<Array> parts, int64_t axis);

// The views are valid while the array's bytes live. Any other dtype throws kInvalidInput.
std::vector<std::string_view> StringsOf(const Array& array);
Array MakeStrings(const Shape& shape, std::span<const std::string> strings);

// Numbers the strings of some arrays in their order, so that what only moves or compares elements
// can work on the numbers. 0 is the empty string.
class StringDictionary {
 public:
  // Arrays of other dtypes are ignored, here and by Encode.
  explicit StringDictionary(std::vector<Array> arrays);

  Array Encode(const Array& array) const;

  // Leaves alone an array that holds no codes.
  Array Decode(const Array& array) const;

 private:
  std::vector<Array> owners_;
  std::vector<std::string_view> words_;  // Empty if no array was of strings.
};

}  // namespace gconv::runtime
