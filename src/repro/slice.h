#pragma once

#include <span>

#include "repro/dependencies.h"
#include "repro/input.h"

namespace gconv::repro {

// When a result is read, which matters if a later node writes to it.
enum class ResultTime { kAtTheEnd, kWhenDefined };

// A model of just the selected nodes, which must include their dependencies. It returns `results`,
// which must be returnable. A value whose node is not selected becomes an input, with a name that
// does not mention its operator. Unused inputs, weights and local functions are dropped.
Case Slice(const DependencyGraph& whole, const Selection& selection,
           std::span<const ir::ValueId> results, ResultTime time = ResultTime::kAtTheEnd);

}  // namespace gconv::repro
