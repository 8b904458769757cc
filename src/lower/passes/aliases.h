#pragma once

#include <string_view>

#include "ir/function.h"
#include "lower/op_traits.h"

namespace gconv::lower::passes {

// Whether a node's results share memory with its operands, given its operator and its arguments.
Aliasing AliasingOf(const ir::Function& function, const ir::Node& node);

// The memory format that the node's arguments ask for, or "" if they preserve the operand's.
std::string_view RequestedMemoryFormat(const ir::Node& node);

}  // namespace gconv::lower::passes
