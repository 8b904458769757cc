#pragma once

#include <span>
#include <string>

#include "converters/readable/aten/substitutes.h"
#include "converters/readable/tree/flat_code.h"
#include "converters/readable/tree/modules.h"
#include "ir/function.h"
#include "ir/state.h"

namespace gconv::readable::aten {

// Fills in the variant's variables, steps and result. A variable has its value's number. `inputs`
// are the names of the function's inputs.
void AddSteps(const ir::Function& function, const ir::State& state,
              std::span<const std::string> inputs, SubstituteWriter& substitutes,
              tree::ModuleTree& modules, tree::Variant& variant);

}  // namespace gconv::readable::aten
