#pragma once

#include "backends/cuda/cuda_backend.h"
#include "gconv/tensor.h"
#include "runtime/runner.h"

namespace gconv {

// Runs a call with some inputs on the runner's GPU, and leaves the outputs there.
NamedTensors RunOnGpu(runtime::Runner& runner, cuda::Backend& gpu, const NamedTensors& inputs);

}  // namespace gconv
