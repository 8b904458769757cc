#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lower/value.h"

namespace gconv::lower {

// Gives the next carried values, which keep their dtypes and sizes. `step` counts from 0.
using LoopBody = std::function<std::vector<Value>(Value step, const std::vector<Value>& carried)>;

// The carried values after `count` steps.
std::vector<Value> Repeat(Value count, const std::vector<Value>& initial, const LoopBody& body);

// Each element along `axis`, combined with all those before it. `combine` must be associative, as
// each step doubles how far back the elements reach.
Value PrefixScan(Value x, int64_t axis,
                 const std::function<Value(Value earlier, Value later)>& combine);

}  // namespace gconv::lower
