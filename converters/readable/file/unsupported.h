#pragma once

#include "files/loss.h"
#include "ir/module.h"

namespace gconv::readable {

// Finds the parts of `module` that readable code has no place for, which are those that only
// PyTorch produces. It throws kUnsupported if the code would be wrong without one, and otherwise
// reports it as a loss.
void CheckSupported(const ir::Module& module, const LossHandler& on_loss);

}  // namespace gconv::readable
