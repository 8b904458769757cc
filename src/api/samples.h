#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gconv/tensor.h"
#include "ir/module.h"
#include "prim/graph.h"
#include "repro/input.h"

// Inputs for a call that was given none: a reproducer's, a stored example's, or made-up ones.

namespace gconv {

NamedTensors ReproducerTensors(std::span<const repro::Input> inputs);

// Takes an example's inputs or its outputs.
NamedTensors ExampleTensors(const ir::State& state,
                            std::span<const std::pair<std::string, ir::TensorId>> stored);

// Whether the example has only shapes, so that ExampleTensors makes up its values.
bool IsMadeUp(const ir::State& state, const ir::Example& example);

// A type for each input, or nothing if it has a default or says too little. An open size is 1 on
// the first axis and 32 on the others, or the nearest that its range allows.
std::vector<std::optional<prim::TensorType>> SampleTypes(const ir::Function& function);

}  // namespace gconv
