#pragma once

#include <functional>
#include <vector>

#include "repro/dependencies.h"
#include "repro/input.h"

namespace gconv::repro {

// Returns the results of a case in order, or throws an Error.
using Runner = std::function<std::vector<Array>(const Case&)>;

// Finds the input that would replace each value if its node were removed: what the value holds when
// it is defined, or in a loop's first iteration. If `run` cannot compute that, it is random.
void FindPlaceholders(DependencyGraph& whole, const Runner& run);

}  // namespace gconv::repro
