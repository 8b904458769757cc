#pragma once

#include "ir/module.h"

// In the code, a method's variant for the other training mode is a method of its own, with a name
// such as `forward_in_train_mode`.

namespace gconv::readable::aten {

// Returns a copy in which each such variant has that name.
ir::Module WithDistinctMethodNames(const ir::Module& module);

// Whether `next`, which follows `method`, is such a variant of it.
bool IsVariantOf(const ir::Function& method, const ir::Function& next);

// Gives each such variant the name of its method again.
void RestoreMethodNames(ir::Module& module);

}  // namespace gconv::readable::aten
