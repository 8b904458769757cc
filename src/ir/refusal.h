#pragma once

#include <functional>
#include <string>

#include "ir/function.h"

namespace gconv::ir {

// Called for each node that a target does not support. Names within `reason` are already escaped.
using RefusalHandler = std::function<void(const Function&, const Node&, const std::string& reason)>;

}  // namespace gconv::ir
