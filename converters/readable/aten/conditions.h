#pragma once

#include <span>
#include <string>

#include "ir/function.h"

namespace gconv::readable::aten {

// The condition under which a call takes the first of these variants, and none of the rest. It
// leaves to the variant's own checks what no other would accept either. `parameters` are the names
// in the code. Throws kUnsupported if it cannot tell them apart.
std::string ConditionOf(std::span<const ir::Function> variants,
                        std::span<const std::string> parameters);

}  // namespace gconv::readable::aten
