#pragma once

#include <cstdint>
#include <optional>

#include "trace/rules/quantized/affine.h"

// The readers of a DequantizeLinear compute on its levels where they can, so that its result is
// never stored.

namespace gconv::trace {

// The builder's note on the result of a DequantizeLinear.
struct Dequantized {
  Value levels;
  // Each has the rank of the levels. The scale may be in any float dtype that gconv computes with.
  QuantParams params;
  Shape blocks;  // For each axis, how many levels in a row share a scale.
};

// As MatMul and Conv.
Value MatMulOnLevels(Value left, Value right);
Value ConvOnLevels(Value image, Value weight, const prim::SlidingWindow& window, int64_t groups);

// Dequantises only the rows of a table that `indices` take. Returns nothing for any other table.
std::optional<Value> TakeDequantizedRows(Value table, Value indices);

}  // namespace gconv::trace
