#pragma once

#include "ir/module.h"

namespace gconv::ir {

// For code that follows every call of a module's own operators. Throws kUnsupported if they are
// recursive, or would add too many nodes. It takes time in proportion to the module's own size.
void CheckInlining(const Module& module);

}  // namespace gconv::ir
