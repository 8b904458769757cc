#pragma once

#include <cstdint>

#include "ir/module.h"

namespace gconv::ir {

// How many nodes calls may add to a main method. Sixty functions that each call the next twice fit
// in a few kilobytes.
inline constexpr int64_t kMaxInlinedNodes = 4'000'000;

// For code that follows every call of a module's own operators. Throws kUnsupported if they are
// recursive, or would add too many nodes. It takes time in proportion to the module's own size.
void CheckInlining(const Module& module);

}  // namespace gconv::ir
