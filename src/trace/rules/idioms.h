#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

// Short expressions that many rules share. Axes must be in range.

namespace gconv::trace {

using prim::ElementwiseOp;
using prim::Reduction;
using prim::expr::Apply;
using prim::expr::Builder;
using prim::expr::Value;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value IntegerLike(Value x, int64_t number);
Value ZerosLike(Value x, const Shape& shape);

template <typename T>
Value ConstantVector(Builder& builder, DType dtype, const std::vector<T>& values) {
  return builder.Constant(MakeArray(dtype, {std::ssize(values)}, values));
}

// Each element's position along one axis of `shape`, as i64 that broadcasts to it.
Value Positions(Builder& builder, const Shape& shape, size_t axis);

// As CheckIndices, but a negative one is an error too.
Value CheckPositions(Value indices, int64_t size);
Value CheckPositions(Value indices, Value size);

// The rows of a table of rank 2 at `positions`, which are checked.
Value LookUpRows(Value table, Value positions);

// first, first + 1, ... up to `rank`.
std::vector<size_t> AxesFrom(size_t first, size_t rank);

// One slice of an axis, without that axis.
Value Pick(Value x, size_t axis, int64_t index);

Value InsertAxis(Value x, size_t axis);

// Makes one axis of `axis` and the next.
Value MergeAxes(Value x, size_t axis);

// A matrix whose rows are indexed by the axes before `axis`, and whose columns by the rest.
Value AsMatrix(Value x, size_t axis);

// Makes two axes of `axis`, the first of size `count`. Throws kInvalidInput unless that divides it.
Value SplitAxis(Value x, size_t axis, int64_t count);

// Each element of an axis, `times` times in a row.
Value RepeatEach(Value x, size_t axis, int64_t times);

// The elements of an axis at known positions. Evenly spaced ones, each perhaps repeated, need no
// gather.
Value TakeAt(Value x, size_t axis, const Shape& positions);

Value Append(Value first, Value second, size_t axis);
Value PadWithZeros(Value x, size_t axis, int64_t before, int64_t after);

// x, with `update` written along `axis` at `positions`, which broadcast to the update's axes up to
// that one. The two are alike on the other axes.
Value WriteAlong(Value x, Value update, Value positions, size_t axis);

// The reduced axes stay, with size 1.
Value ReduceAlong(Value x, Reduction kind, size_t axis);
Value Average(Value x, std::span<const size_t> axes);

Value Abs(Value x);
Value Floor(Value x);
Value Clamp(Value x, double low, double high);
Value Power(Value x, double exponent);

// x plus a bias, if there is one, which is widened and broadcast to the shape of x.
Value PlusBias(Value x, std::optional<Value> bias);

inline Value Plus(Value x, std::optional<Value> y) {
  return y ? x + *y : x;
}

}  // namespace gconv::trace
