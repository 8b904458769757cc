#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/graph.h"
#include "lower/value.h"

namespace gconv::lower {

// How many tensors a node gives, if its operator splits one and their number is fixed. `value_of`
// tells what is known of its operands. An axis that is out of range throws kBadFile.
std::optional<int64_t> CountSplitResults(const ir::Node& node,
                                         const std::function<Value(ir::ValueId)>& value_of);

}  // namespace gconv::lower
