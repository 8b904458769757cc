#pragma once

#include <string_view>

#include "ir/graph.h"

namespace gconv::pt2 {

// How many characters at the start of `text` form an ASCII identifier.
size_t IdentifierLength(std::string_view text);

bool IsIdentifier(std::string_view text);

// The operator that a node's target names. Any other Python function throws kUnsupported.
ir::OpName ParseTarget(std::string_view target);

}  // namespace gconv::pt2
