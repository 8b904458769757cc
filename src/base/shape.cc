#include "base/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/dtype.h"
#include "base/format.h"

namespace gconv {

std::optional<int64_t> CheckedElementCount(std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxRank) {
    return std::nullopt;
  }
  // Zeros are skipped, so that an empty tensor's strides cannot overflow either.
  int64_t bound = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxElements / bound) {
      return std::nullopt;
    }
    bound *= std::max<int64_t>(size, 1);
  }
  return ElementCount(shape);
}

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t ByteCount(DType dtype, int64_t count) {
  return (count * BitWidth(dtype) + 7) / 8;
}

Shape ContiguousStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool IsContiguous(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != stride) {
      return ElementCount(shape) == 0;
    }
    stride *= shape[axis];
  }
  return true;
}

std::string ToString(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += Format("{}{}", text.empty() ? "" : ", ", size);
  }
  return Format("[{}]", text);
}

std::string ToString(DType dtype, std::span<const int64_t> shape) {
  return Format("{}{}", DTypeName(dtype), ToString(shape));
}

}  // namespace gconv
