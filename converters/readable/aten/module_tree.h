#pragma once

#include <set>
#include <string>

#include "converters/readable/tree/modules.h"
#include "ir/module.h"

// A PyTorch model's state as a tree of modules.

namespace gconv::readable::aten {

// Layers whose classes are among `distrusted` get classes of their own.
void AddModules(const ir::Module& module, const std::set<std::string>& distrusted,
                tree::ModuleTree& modules);

// The `training` flag that each module has while the function holds.
std::function<bool(const std::string&)> TrainingFlags(const ir::Module& module, size_t function);

}  // namespace gconv::readable::aten
