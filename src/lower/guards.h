#pragma once

#include <span>

#include "ir/function.h"
#include "lower/value.h"

namespace gconv::lower {

// Makes a run fail unless the sizes of `inputs` pass the guards of `function`, whose inputs they
// are. The node that fails is named after the guard.
void AssertGuards(const ir::Function& function, std::span<const Value> inputs, Emitter& emitter);

// Returns a bool of rank 0 for whether they do, and have each size that `function` fixes.
Value PassesGuards(const ir::Function& function, std::span<const Value> inputs, Emitter& emitter);

}  // namespace gconv::lower
