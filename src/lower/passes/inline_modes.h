#pragma once

#include "ir/function.h"

namespace gconv::lower::passes {

// Replaces each `grad_mode` and `autocast` region by its nodes. Under autocast, an operator's
// operands are cast as the policy of their own device says, by the innermost region for that
// device.
//
// It leaves alone f64 and integer operands, operators that write in place, and the signature. The
// emptied regions stay in the function's tables until Renumber, and names may then repeat.
// An enabled region for a device with no known policy throws kUnsupported.
void InlineModes(ir::Function& function);

}  // namespace gconv::lower::passes
