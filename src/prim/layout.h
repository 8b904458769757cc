#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "prim/builder.h"

// Expressions that move elements without changing them. Axes must be in range.

namespace gconv::prim::expr {

Shape BroadcastShapes(const Shape& left, const Shape& right);

// Returns the axes 0, 1, ..., rank - 1.
Shape FirstAxes(size_t rank);

// The i64 constant 0, 1, ... of shape [size].
Value Iota(Builder& builder, int64_t size);

Value Reshape(Value x, const Shape& shape);
Value Permute(Value x, const Shape& order);
// Returns what x is a permutation of, which may be x itself, and the order.
std::pair<Value, Shape> StripPermute(Value x);
Value MoveAxis(Value x, size_t from, size_t to);
Value BroadcastTo(Value x, const Shape& shape);

// Reshapes a vector to `rank` axes, so that it lies along `axis`.
Value AlongAxis(Value vector, size_t axis, size_t rank);

// The `size` elements start, start + step, ... of an axis.
Value Slice(Value x, size_t axis, int64_t start, int64_t size, int64_t step = 1);

Value Flip(Value x, size_t axis);

Value Concat(std::span<const Value> parts, size_t axis);

// Lengthens an axis with the scalar `filler`. A negative amount shortens it.
Value Pad(Value x, size_t axis, int64_t before, int64_t after, Value filler);

// Casts `indices` to i64 and counts the negative ones from the end. An out-of-range index is an
// error when the graph runs.
Value CheckIndices(Value indices, int64_t size);

// NumPy's take: the indices' axes replace `axis`.
Value Take(Value x, Value indices, size_t axis);

// The row-major position in x of the element that each index picks along `axis`. The indices have
// x's rank, and are no longer than x on the other axes.
Value PositionsAlong(Value x, Value indices, size_t axis);
Value TakeAlong(Value x, Value indices, size_t axis);

// Scatters `updates` into x at `indices` along its first axis. With a `kind`, they are combined
// with the elements there. The updates have the shape that Take would return.
Value Put(Value x, Value indices, Value updates, std::optional<Reduction> kind);

}  // namespace gconv::prim::expr
