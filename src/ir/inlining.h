#pragma once

#include "ir/module.h"

namespace gconv::ir {

// Call this before inlining the operators that a module defines. Throws kUnsupported if they are
// recursive, or would add too many nodes. It takes time linear in the module's size before
// inlining.
void CheckInlining(const Module& module);

}  // namespace gconv::ir
