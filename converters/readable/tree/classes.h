#pragma once

#include <string>

#include "converters/readable/tree/bodies.h"
#include "converters/readable/tree/layers.h"

namespace gconv::readable::tree {

// Prints a class for each kind of module, whose methods are written, and last the root's. Modules
// that differ only in the sizes and settings of their members are of one class, which takes those
// as arguments.
std::string PrintClasses(ModuleTree& modules, const Layers& layers, const IsReserved& is_reserved);

}  // namespace gconv::readable::tree
