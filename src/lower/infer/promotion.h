#pragma once

#include <span>

#include "gconv/dtype.h"

// PyTorch's type promotion, with float32 as the default dtype.

namespace gconv::lower::infer {

// An operand of lower priority counts only if it is of a higher category (bool, integer, float).
enum class Priority { kNumber, kZeroRank, kTensor };

struct PromotionOperand {
  DType dtype;
  Priority priority;
};

// torch.result_type. What PyTorch does not promote throws kUnsupported.
DType ResultType(std::span<const PromotionOperand> operands);

}  // namespace gconv::lower::infer
