#pragma once

#include <cstdint>
#include <optional>

#include "trace/rules/quantized/affine.h"

// The primitives that compute on levels as they are stored. Each function returns nothing if the
// operands do not suit its primitive, or if the backend has no kernel for that.

namespace gconv::trace {

// A matrix [depth, columns] of levels whose columns are cut into blocks.
struct BlockedWeight {
  Value levels;  // Of any shape. The steps say where each lies.
  int64_t row_step;
  int64_t column_step;
  int64_t depth;
  int64_t columns;
  int64_t block_size;
  // [columns or 1, blocks or 1], of a float dtype. The zero points are whole numbers.
  QuantParams params;
};

// NumPy's matmul, in f32.
std::optional<Value> TryQuantizedMatMul(Value x, const BlockedWeight& weight,
                                        bool may_quantize_input);

// The i32 sums of ExactMatMul and ExactConvolution. The right operand's zero point broadcasts to
// the matmul's result.
std::optional<Value> TryIntegerMatMul(const QuantizedTensor& left, const QuantizedTensor& right);
std::optional<Value> TryIntegerConv(const QuantizedTensor& image, const QuantizedTensor& weight,
                                    const prim::SlidingWindow& window, int64_t groups);

}  // namespace gconv::trace
