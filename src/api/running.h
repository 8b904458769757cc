#pragma once

#include "backends/cuda/cuda_backend.h"
#include "gconv/module.h"
#include "lower/lower.h"
#include "runtime/runner.h"

// Connects the public classes to the runtime.

namespace gconv {

// Lowers the module if it is PyTorch's. The runner checks the guards, and not the graph.
runtime::Runnable MakeRunnable(const Module& module, lower::Target target = {});

// Runs a call with some inputs on the runner's GPU, and leaves the outputs there.
NamedTensors RunOnGpu(runtime::Runner& runner, cuda::Backend& gpu, runtime::State& state,
                      const NamedTensors& inputs);

}  // namespace gconv
