#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "base/shape.h"

namespace gconv {

// Steps `index` to the next position of `shape` in row-major order. After the last position it
// returns false, with `index` back at zero.
inline bool Advance(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) {
      return true;
    }
    index[axis] = 0;
  }
  return false;
}

// Calls `visit(index)` at each position of `shape`, in row-major order.
template <typename Visit>
void ForEachIndex(std::span<const int64_t> shape, Visit visit) {
  Shape index(shape.size());
  for (bool more = ElementCount(shape) > 0; more; more = Advance(index, shape)) {
    visit(std::as_const(index));
  }
}

inline int64_t Dot(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t sum = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    sum += index[axis] * strides[axis];
  }
  return sum;
}

}  // namespace gconv
