#pragma once

#include "ir/function.h"

namespace gconv::lower::passes {

// Removes, at any depth, the nodes whose outputs nothing reads. Every node must be pure.
//
// It leaves alone inputs and weights, and the tables of values and regions, which Renumber tidies.
void RemoveDeadNodes(ir::Function& function);

}  // namespace gconv::lower::passes
