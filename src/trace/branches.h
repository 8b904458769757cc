#pragma once

#include <string_view>

#include "base/array.h"
#include "ir/graph.h"

// An If is resolved by the tracer if its condition is a constant, and otherwise by the host.

namespace gconv::trace {

// The graph in one of a node's attributes. Throws kUnsupported if the node does not hold it.
ir::GraphId RegionOf(const ir::Node& node, std::string_view name);

// Whether the operator is If, and the region of such a node that `condition` selects.
bool IsBranch(const ir::OpName& op);
ir::GraphId ChooseBranch(const ir::Node& node, const Array& condition);

}  // namespace gconv::trace
