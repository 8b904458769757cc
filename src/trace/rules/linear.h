#pragma once

#include "trace/rules/call.h"

// Matmuls and determinants.

namespace gconv::trace {

// ONNX's operator, on the node's first three inputs.
Value Gemm(Call& call);

}  // namespace gconv::trace
