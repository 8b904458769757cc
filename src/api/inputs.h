#pragma once

#include <optional>
#include <vector>

#include "api/bundle.h"
#include "base/array.h"
#include "gconv/tensor.h"
#include "ir/function.h"
#include "ir/guards.h"

// A function's inputs, as callers see them.

namespace gconv {

// Nothing if the size is unknown or symbolic, or negative, as some exporters write an unknown one.
std::optional<int64_t> FixedSize(const ir::Dim& dim);

// A Python number is passed as a tensor of rank 0. Any other type stays as it is.
ir::Type AsTensor(const ir::Type& type);

// Those that have no default, in order.
std::vector<const ir::Value*> RequiredInputs(const ir::Function& function);

// Puts `given` in the function's order, with gaps where defaults serve. Throws kInvalidInput for a
// name that is unknown, repeated or missing, for a dtype or shape other than the declared one, or
// for sizes outside a PyTorch model's guards. An optional that is left out is empty. One who
// makes many calls passes the function's `guards`, so that they are parsed only once.
std::vector<std::optional<Bundle>> MatchBundles(const ir::Function& function,
                                                const NamedTensors& given,
                                                const ir::Guards* guards = nullptr);

// The same, for callers that take only tensors. Any other input throws kUnsupported.
std::vector<std::optional<Array>> MatchInputs(const ir::Function& function,
                                              const NamedTensors& given);

}  // namespace gconv
