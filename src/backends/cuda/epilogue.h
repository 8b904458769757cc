#pragma once

#include <optional>
#include <string>

#include "backends/cuda/command.h"
#include "backends/cuda/epilogue_pattern.h"

namespace gconv::cuda {

// The backend's Preferences::takes_epilogue. It needs no device.
bool TakesEpilogue(const schedule::Step& step);

// Returns the step without its epilogue.
schedule::Step CoreOf(schedule::Step step);

// Returns the epilogue as an elementwise step, whose first input is the result. If there is no
// epilogue, that step is a copy.
schedule::Step EpilogueOf(const schedule::Step& step);

// For a kernel that runs the epilogue itself, adds the addresses of its `inputs` and its output.
void LocateEpilogue(ElementwiseArguments& epilogue, size_t inputs, const Operands& operands);

// Follows a command for the step's core with a kernel for its epilogue, if it has one.
Command ThenEpilogue(const Command& core, const schedule::Step& step, Resources& resources);
Sources EpilogueSources(const schedule::Step& step);

// Neither library promises that its ReLU keeps a NaN. So if the pattern has one, the first use of
// each `kernel` is on a bias of NaNs, and the command throws if they do not come out.
Command CheckedForNan(Command fused, const schedule::Step& step, const EpiloguePattern& pattern,
                      const std::string& kernel, Resources& resources);

}  // namespace gconv::cuda
