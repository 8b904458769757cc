#pragma once

#include "backends/cuda/cuda_backend.h"
#include "gconv/module.h"
#include "runtime/runner.h"

// Connects the public classes to the runtime.

namespace gconv {

// Lowers the module if it is PyTorch's. Without `has_f16`, f16 is computed in f32.
runtime::Runnable MakeRunnable(const Module& module, bool has_f16 = true);

// Runs a call with some inputs on the runner's GPU, and leaves the outputs there.
NamedTensors RunOnGpu(runtime::Runner& runner, cuda::Backend& gpu, const NamedTensors& inputs);

}  // namespace gconv
