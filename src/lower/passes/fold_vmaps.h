#pragma once

#include "ir/function.h"

namespace gconv::lower::passes {

// Replaces the calls that enter and leave a `vmap` by one node, `gconv::map(count, tensors,
// in_dims, out_dims, body=)`. Its region has the nodes that depend on a slice of the tensors, and
// the others come before it. A `vmap` that may draw numbers, or writes in one of those
// others, throws kUnsupported.
void FoldVmaps(ir::Function& function);

}  // namespace gconv::lower::passes
