#pragma once

#include "ir/module.h"

namespace gconv::lower {

// Works out the type of every value in a PyTorch graph from those of its inputs and weights, by the
// rules that lower it. A recorded type is believed only as to whether the value is a number, or if
// gconv cannot lower the graph anyway. What cannot be worked out becomes unknown.
void InferTypes(ir::Module& module);

}  // namespace gconv::lower
