#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "base/storage.h"
#include "gconv/dtype.h"

namespace gconv {

// A dense, row-major tensor in host memory.
struct Array {
  DType dtype = DType::kUndefined;
  Shape shape;
  Storage data;
};

struct NamedArray {
  std::string name;
  Array array;
};

// Copies a strided view that starts at `first` into a new array. The dtype must not be sub-byte.
Array GatherStrided(DType dtype, const std::byte* first, const Shape& shape,
                    std::span<const int64_t> strides);

// Converts between strings and the bytes of a kString tensor. Unpacking throws kBadFile unless
// there are exactly `count` strings.
Storage PackStrings(std::span<const std::string_view> strings);
std::vector<std::string_view> UnpackStrings(Bytes bytes, int64_t count);

}  // namespace gconv
