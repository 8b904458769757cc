#pragma once

#include "ir/module.h"

namespace gconv::lower {

// Infers the type of every value in a PyTorch graph from those of its inputs and weights, by
// running the rules that lower it. A recorded type is trusted only for whether the value is a
// number, or if gconv cannot lower the graph anyway. A type that cannot be inferred becomes
// unknown.
void InferTypes(ir::Module& module);

}  // namespace gconv::lower
