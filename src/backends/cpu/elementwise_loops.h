#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "prim/elementwise_op.h"

// Elementwise ops on consecutive elements, vectorised for the processor at hand. The result may
// alias an operand.

namespace gconv::cpu {

// Computes the same as prim::EvaluateElementwise, and falls back to it where there is no fast loop.
void ApplyElementwise(prim::ElementwiseOp op, DType from, DType to, int64_t count,
                      const std::array<const std::byte*, 3>& operands, std::byte* result);

}  // namespace gconv::cpu
