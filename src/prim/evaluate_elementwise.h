#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gconv/dtype.h"
#include "prim/elementwise_op.h"

namespace gconv::prim {

// The reference implementation of every ElementwiseOp, applied to `count` consecutive elements.
// `from` is the dtype of the last operand, and `to` is that of the result. It computes in 64 bits
// and allocates nothing.
void EvaluateElementwise(ElementwiseOp op, DType from, DType to, int64_t count,
                         const std::array<const std::byte*, 3>& operands, std::byte* result);

}  // namespace gconv::prim
