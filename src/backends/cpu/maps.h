#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "prim/elementwise_op.h"

// Maps over consecutive elements, vectorised for the processor at hand. A result may be one of its
// operands.

namespace gconv::cpu {

// Does what prim::EvaluateElementwise does, which it calls for what has no loop here.
void MapElements(prim::ElementwiseOp op, DType from, DType to, int64_t count,
                 const std::array<const std::byte*, 3>& operands, std::byte* result);

// x * scale + shift, kept within bounds that NaN passes. The defaults change nothing.
struct Ramp {
  float scale = 1;
  float shift = -0.0F;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

void MapRamp(Ramp ramp, int64_t count, const float* x, float* result);

}  // namespace gconv::cpu
