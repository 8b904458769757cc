#pragma once

#include <string_view>

#include "lower/value.h"

// Which dtypes ONNX's operators take. Every node is written through this, so that a lowered graph
// meets ONNX's type constraints.

namespace gconv::lower {

// The dtype in which operator `name` computes on `x`: its own, or a wider one that holds every
// value of it. Throws kUnsupported if the operator takes neither. Operands that are indices or
// sizes are exempt, so `is_data` is false for them.
DType ComputeDType(std::string_view name, Value x, bool is_data);

}  // namespace gconv::lower
