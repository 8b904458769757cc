#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/module.h"
#include "prim/graph.h"
#include "runtime/named_value.h"

// Inputs for a call that was given none: a stored example's, or made-up ones.

namespace gconv::runtime {

// Takes an example's inputs or its outputs.
NamedArrays ExampleArrays(const ir::State& state,
                          std::span<const std::pair<std::string, ir::TensorId>> stored);

// Whether the example has only shapes, so that ExampleArrays makes up its values.
bool IsMadeUp(const ir::State& state, const ir::Example& example);

// A type for each input, or nothing if it has a default or says too little. A dynamic size is 1 on
// the first axis and 32 on the others, or the nearest that its range allows.
std::vector<std::optional<prim::TensorType>> SampleTypes(const ir::Function& function);

// Inputs of the SampleTypes, with the same values every time.
NamedArrays RandomInputs(const ir::Function& function);

}  // namespace gconv::runtime
