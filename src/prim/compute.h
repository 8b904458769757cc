#pragma once

#include <cstdint>
#include <span>

#include "prim/builder.h"

// Expressions for the primitives that run as kernels of their own. They accept any rank and axis,
// and reshape their operands to the form in ops.h. Axes must be in range.

namespace gconv::prim::expr {

// The reduced axes stay, with size 1. They must not repeat.
Value Reduce(Value x, Reduction kind, std::span<const size_t> axes);
Value ArgReduce(Value x, Reduction kind, size_t axis);

Value Scan(Value x, Reduction kind, size_t axis);
Value ArgSort(Value x, size_t axis, bool descending);

// NumPy's matmul.
Value MatMul(Value left, Value right);

// Throws unless the window has a valid size, stride, dilation and padding for each spatial axis.
void CheckWindow(Value x, const SlidingWindow& window);

Value Conv(Value x, Value weight, const SlidingWindow& window, int64_t groups);
Value Pool(Value x, const SlidingWindow& window, Reduction kind);

Value Softmax(Value x, size_t axis, bool log);

// Normalises over the axes from `axis` on. `scale` and `bias` broadcast to x.
Value Norm(Value x, size_t axis, Value scale, Value bias, const prim::Norm& norm);

}  // namespace gconv::prim::expr
