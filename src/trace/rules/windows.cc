#include "trace/rules/windows.h"

#include <algorithm>

#include "base/text.h"
#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

using prim::SlidingWindow;

// The padding that gives an axis `positions` results.
int64_t PaddingFor(const SlidingWindow& window, size_t axis, int64_t extent, int64_t positions) {
  return std::max<int64_t>((positions - 1) * window.strides[axis] + SpanOf(window, axis) - extent,
                           0);
}

}  // namespace

SlidingWindow ReadWindow(Call& call, Value image, const Shape& sizes) {
  const size_t rank = sizes.size();
  const Shape pads = call.Ints("pads").value_or(Shape(2 * rank, 0));
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  SlidingWindow window = {sizes, call.Ints("strides").value_or(Shape(rank, 1)),
                          call.Ints("dilations").value_or(Shape(rank, 1)),
                          Shape(pads.begin(), middle), Shape(middle, pads.end())};
  CheckWindow(image, window);

  const std::string mode = call.String("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty()) {
    return window;
  }
  if (mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER") {
    Fail(ErrorCode::kUnsupported, "gconv does not know the padding {}", Quote(mode));
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = image.shape()[axis + 2];
    const int64_t positions = (extent + window.strides[axis] - 1) / window.strides[axis];
    const int64_t total = mode == "VALID" ? 0 : PaddingFor(window, axis, extent, positions);
    window.pads_before[axis] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

SlidingWindow ReadConvWindow(Call& call, Value image, Value weight) {
  const Shape& shape = weight.shape();
  const Shape sizes(shape.begin() + std::min<int64_t>(std::ssize(shape), 2), shape.end());
  if (call.Ints("kernel_shape").value_or(sizes) != sizes) {
    Fail(ErrorCode::kInvalidInput, "its kernel shape is not that of {}", ToString(weight));
  }
  return ReadWindow(call, image, sizes);
}

SlidingWindow ReadPoolWindow(Call& call, Value image) {
  return ReadWindow(call, image, Required(call.Ints("kernel_shape"), "kernel shape"));
}

SlidingWindow WithOverhang(Call& call, Value image, SlidingWindow window) {
  const bool ceil_mode = call.Flag("ceil_mode");
  for (size_t axis = 0; axis < window.sizes.size() && ceil_mode; ++axis) {
    const int64_t extent = image.shape()[axis + 2] + window.pads_before[axis];
    const int64_t stride = window.strides[axis];
    const int64_t room = extent + window.pads_after[axis] - SpanOf(window, axis);
    int64_t positions = (room + stride - 1) / stride + 1;
    positions -= (positions - 1) * stride >= extent ? 1 : 0;
    window.pads_after[axis] = PaddingFor(window, axis, extent, positions);
  }
  return window;
}

Value TapPlaces(Builder& builder, const SlidingWindow& window, size_t axis, int64_t count) {
  const Shape shape = {count, window.sizes[axis]};
  const Value windows = Positions(builder, shape, 0);
  return windows * IntegerLike(windows, window.strides[axis]) +
         Positions(builder, shape, 1) * IntegerLike(windows, window.dilations[axis]) -
         IntegerLike(windows, window.pads_before[axis]);
}

}  // namespace gconv::trace
