#pragma once

#include <string>

#include "backends/cuda/command.h"

// What a kernel needs to run an elementwise step of its own, as an epilogue.

namespace gconv::cuda {

// Defines Element, the output's type, and Evaluate, which computes a pack from those that it asks a
// cursor for.
std::string DefineEvaluate(const schedule::Step& step);

// It has the literals and the strides, innermost first, and lacks the addresses.
ElementwiseArguments ElementwiseArgumentsOf(const schedule::Step& step);

}  // namespace gconv::cuda
