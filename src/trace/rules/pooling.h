#pragma once

#include "trace/rules/call.h"

// Pools over a sliding window, and the inverse of one.

namespace gconv::trace {

// ONNX's AveragePool, with the node's attributes.
Value AverageWindows(Call& call, Value x);

}  // namespace gconv::trace
