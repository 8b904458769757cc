#pragma once

#include <unordered_map>
#include <vector>

#include "converters/readable/tree/flat_code.h"
#include "ir/function.h"

namespace gconv::readable::aten {

// The calls in the function's table of module calls, by their first nodes. An argument's variable
// is its value's number. They only name parameters, so what is not well-formed is passed over.
std::unordered_map<const ir::Node*, std::vector<tree::CallStart>> CallStarts(
    const ir::Function& function);

}  // namespace gconv::readable::aten
