#include "lower/infer/tensor_info.h"

#include <algorithm>

#include "base/error.h"

namespace gconv::lower::infer {
namespace {

ir::Dim BroadcastDim(const ir::Dim& a, const ir::Dim& b) {
  if (Fixed(a) == 1 || Same(a, b)) {
    return b;
  }
  if (Fixed(b) == 1) {
    return a;
  }
  if (Fixed(a) && Fixed(b)) {
    Fail(ErrorCode::kBadFile, "sizes {} and {} do not broadcast", *Fixed(a), *Fixed(b));
  }
  if (Fixed(a)) {
    return a;
  }
  return Fixed(b) ? b : ir::Dim();
}

}  // namespace

std::optional<std::vector<int64_t>> Fixed(const Dims& dims) {
  std::vector<int64_t> sizes;
  for (const ir::Dim& dim : dims) {
    const std::optional<int64_t> size = Fixed(dim);
    if (!size) {
      return std::nullopt;
    }
    sizes.push_back(*size);
  }
  return sizes;
}

bool Same(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const ir::Dim& x, const ir::Dim& y) { return Same(x, y); });
}

TensorInfo Either(const TensorInfo& a, const TensorInfo& b) {
  if (a.dtype != b.dtype || a.dims.size() != b.dims.size()) {
    Fail(ErrorCode::kBadFile, "a result's dtype or rank depends on the path taken");
  }
  TensorInfo either{a.dtype, a.dims};
  for (size_t axis = 0; axis < a.dims.size(); ++axis) {
    either.dims[axis] = a.dims[axis] == b.dims[axis] ? a.dims[axis] : ir::Dim();
  }
  return either;
}

Dims Broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const size_t offset = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    result[offset + axis] = BroadcastDim(result[offset + axis], shorter[axis]);
  }
  return result;
}

int64_t Axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    Fail(ErrorCode::kBadFile, "axis {} is out of range for rank {}", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> AxisRange(int64_t first, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = first; axis < end; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace gconv::lower::infer
