#pragma once

#include <cstdint>

#include "prim/ops.h"
#include "trace/rules/call.h"

// The attributes that say how a window slides over an image, which is [batch, channels, ...].

namespace gconv::trace {

// Reads strides, dilations, pads and auto_pad.
prim::SlidingWindow ReadWindow(Call& call, Value image, const Shape& sizes);

// The same, with the sizes of the weight, which kernel_shape may repeat.
prim::SlidingWindow ReadConvWindow(Call& call, Value image, Value weight);

// The same, with the sizes of kernel_shape.
prim::SlidingWindow ReadPoolWindow(Call& call, Value image);

// With ceil_mode, a last window may hang over the end, provided that it starts before the padding.
prim::SlidingWindow WithOverhang(Call& call, Value image, prim::SlidingWindow window);

// From a window's first tap to its last.
inline int64_t SpanOf(const prim::SlidingWindow& window, size_t axis) {
  return (window.sizes[axis] - 1) * window.dilations[axis] + 1;
}

// Where along an axis of the image each tap of `count` windows lies, as i64 [count, taps].
Value TapPlaces(prim::expr::Builder& builder, const prim::SlidingWindow& window, size_t axis,
                int64_t count);

}  // namespace gconv::trace
