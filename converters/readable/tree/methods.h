#pragma once

#include <span>
#include <vector>

#include "converters/readable/tree/bodies.h"

namespace gconv::readable::tree {

// Gives the module a method for each different thing that its calls do, and tells each call which.
// What differs only between training and evaluation is one method, with an `if`.
void WriteChildMethods(Module& module, std::span<Call* const> calls, ModuleTree& modules,
                       const IsReserved& is_reserved);

// The same for the root, whose calls are the variants of its methods.
void WriteRootMethods(std::span<const Call> calls, ModuleTree& modules,
                      const IsReserved& is_reserved);

}  // namespace gconv::readable::tree
