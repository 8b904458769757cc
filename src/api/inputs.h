#pragma once

#include <optional>
#include <vector>

#include "api/bundle.h"
#include "base/array.h"
#include "gconv/tensor.h"
#include "ir/function.h"
#include "prim/graph.h"

// A function's inputs, as callers see them.

namespace gconv {

// Those that have no default, in order.
std::vector<const ir::Value*> RequiredInputs(const ir::Function& function);

// Puts `given` in the function's order, with gaps where defaults serve. Throws kInvalidInput for a
// name that is unknown, repeated or missing, for a dtype or shape other than the declared one, or
// for sizes outside a PyTorch model's guards. An optional that is left out is empty.
std::vector<std::optional<Bundle>> MatchBundles(const ir::Function& function,
                                                const NamedTensors& given);

// The same, for callers that take only tensors. Any other input throws kUnsupported.
std::vector<std::optional<Array>> MatchInputs(const ir::Function& function,
                                              const NamedTensors& given);

// A type for each input, or nothing if it has a default or says too little. An open size is 1 on
// the first axis and 32 on the others, or the nearest that its range allows.
std::vector<std::optional<prim::TensorType>> SampleTypes(const ir::Function& function);

// The same values every time, of the SampleTypes: floats from -1 to 1, and otherwise 0 or 1, which
// any mask and any table of two rows accepts.
NamedTensors RandomInputs(const ir::Function& function);

}  // namespace gconv
