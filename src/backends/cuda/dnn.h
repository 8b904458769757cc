#pragma once

#include <optional>

#include "backends/cuda/command.h"

namespace gconv::cuda {

// A convolution by cuDNN, whose weight must be channels-last like its input. Nothing if gconv was
// built without cuDNN, if cuDNN will not start, or if it has no engine that is exact enough.
std::optional<Command> PrepareWithCudnn(const prim::Conv& conv, const schedule::Step& step,
                                        Resources& resources);

}  // namespace gconv::cuda
