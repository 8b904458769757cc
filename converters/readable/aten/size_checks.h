#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"

namespace gconv::readable::aten {

// The support function `check_sizes`, which takes the graph's inputs and raises unless they have
// the declared dtypes and sizes and pass the guards. Empty if there is nothing to check.
// `variables` are what `forward` calls those inputs.
std::string SizeChecks(const ir::Function& function, const std::vector<std::string>& variables);

// The name of that definition, which each method has one of.
std::string SizeCheckName(const ir::Function& function);
bool IsSizeCheck(std::string_view name);

}  // namespace gconv::readable::aten
