#pragma once

#include <span>

#include "gconv/dtype.h"

// PyTorch's type promotion, with float32 as the default dtype.

namespace gconv::infer {

// An operand of lower standing counts only if it is of a higher category (bool, integer, float).
enum class Standing { kNumber, kZeroRank, kTensor };

struct Promotable {
  DType dtype;
  Standing standing;
};

// torch.result_type. What PyTorch does not promote throws kUnsupported.
DType ResultType(std::span<const Promotable> operands);

}  // namespace gconv::infer
