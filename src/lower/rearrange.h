#pragma once

#include <cstdint>
#include <vector>

#include "lower/value.h"

// Ways of moving elements that several families of rules share. An axis may count from the end.

namespace gconv::lower {

// Many operators take a tensor of rank 0 as one of rank 1. WithRankOf undoes AtLeastVector:
// it gives `result` rank 0 if `x` has rank 0.
Value AtLeastVector(Value x);
Value WithRankOf(Value result, Value x);

// Replaces an axis by several.
Value SplitAxis(Value x, int64_t axis, const std::vector<Value>& sizes);

// A vector, shaped to broadcast along `axis` of a tensor of `rank`.
Value AlongAxis(Value vector, int64_t axis, int64_t rank);

// [a, b] becomes [a, a, b, b].
Value RepeatEach(Value x, int64_t axis, Value count);

// Removes two axes, and appends one for their diagonal.
Value Diagonal(Value x, int64_t first, int64_t second, int64_t offset = 0);

// Replaces an axis by two: one over sliding windows, and one within each.
Value Windows(Value x, int64_t axis, Value size, Value step, Value dilation);

// Pads the last axes with `fill`. `pads` has the amounts before each axis, then those after.
Value PadLast(Value x, const std::vector<Value>& pads, Value fill);
Value PadLast(Value x, const Shape& pads, Value fill);

}  // namespace gconv::lower
