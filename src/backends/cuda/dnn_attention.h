#pragma once

#include <optional>

#include "backends/cuda/command.h"

namespace gconv::cuda {

// Whether cuDNN's fused attention computes this step: one in f16 or bf16, with no mask.
bool SuitsCudnnAttention(const schedule::Step& step);

// It compiles a kernel, which takes about a second. Returns nothing if cuDNN is missing or
// declines.
std::optional<Command> AttendWithCudnn(const schedule::Step& step, const Device& device);

}  // namespace gconv::cuda
