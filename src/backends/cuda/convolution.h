#pragma once

#include <optional>

#include "backends/cuda/command.h"

// A pointwise convolution is one matmul. Any other is given to cuDNN, or failing that runs as
// im2col and a matmul.

namespace gconv::cuda {

bool ConvolutionTakesEpilogue(const schedule::Step& step);

// Whether the step, which may be of any kind, is a convolution that should be offered to cuDNN.
bool WantsCudnn(const schedule::Step& step);

// Returns cuDNN's plan of this rank, with the step's epilogue. Its weight must be channels-last,
// like its input. It returns nothing if cuDNN is missing or will not start, or if it has too few
// engines that are exact enough. Of the resources it changes only `keeps_nan`.
std::optional<Command> ConvolveWithCudnn(const schedule::Step& step, int64_t rank,
                                         Resources& resources);

}  // namespace gconv::cuda
