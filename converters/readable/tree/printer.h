#pragma once

#include <span>
#include <string>

#include "converters/readable/tree/bodies.h"
#include "converters/readable/tree/classes.h"

namespace gconv::readable::tree {

// Shares flat code out among the modules, as their methods, for PrintClasses. The variants of one
// method and mode follow each other. Throws kUnsupported if they cannot be one method.
void WriteMethods(std::span<const Variant> variants, ModuleTree& modules,
                  const IsReserved& is_reserved);

// Makes the module a layer, if the call `nn.Name(...)` would give it just the tensors that it has.
// The call has a keyword for every parameter, in order.
bool MakeLayer(Module& module, const Expression& constructor, const Layers& layers);

}  // namespace gconv::readable::tree
