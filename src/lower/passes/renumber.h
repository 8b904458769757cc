#pragma once

#include "ir/function.h"

namespace gconv::lower::passes {

// Drops the values and regions that the body no longer mentions, and numbers the rest in order of
// appearance. It leaves every node alone. The function must have no signature.
void Renumber(ir::Function& function);

}  // namespace gconv::lower::passes
