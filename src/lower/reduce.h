#pragma once

#include <string_view>
#include <vector>

#include "lower/value.h"

// Reductions with PyTorch's meaning. An axis may count from the end, and no axes reduce nothing.
// `keep` leaves each reduced axis with size 1.

namespace gconv::lower {

// `name` is one of ONNX's Reduce operators.
Value Reduce(std::string_view name, Value x, const Shape& axes, bool keep);

Value Sum(Value x, const Shape& axes, bool keep);
Value Mean(Value x, const Shape& axes, bool keep);
Value Any(Value x, const Shape& axes, bool keep);
Value VectorNorm(Value x, double order, const Shape& axes, bool keep);

// How many elements go into each result, in the dtype of `x`.
Value CountAlong(Value x, const Shape& axes);

// For each position below `total`, how many of `marks` are at or before it. The marks range
// from 0 to `total`.
Value CountReached(Value marks, Value total);

// The first `count` values in order, and their indices. Equal values keep their order.
std::vector<Value> Top(Value x, int64_t axis, Value count, bool largest);

}  // namespace gconv::lower
