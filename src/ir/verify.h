#pragma once

#include "ir/module.h"

namespace gconv::ir {

// How deeply regions, types or plain data may nest. Readers enforce this as they read, so that
// any code may recurse into these three. Nothing may recurse along a graph's edges.
inline constexpr int kMaxNesting = 64;

// Checks every rule that the IR's headers state, and throws kBadFile at the first that is broken.
// It knows no operator and reads no storage. Other code may assume that a verified module is valid.
void Verify(const Module& module);

}  // namespace gconv::ir
