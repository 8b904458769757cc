#pragma once

#include <functional>

#include "backends/cuda/command.h"

// Matmuls run on cuBLAS where it supports them, and otherwise on a kernel of our own.

namespace gconv::cuda {

// Queues matmuls that have the strides and sizes of `prototype`, except that they may have fewer
// rows.
using MatMulLauncher = std::function<void(const MatMulArguments&)>;
MatMulLauncher PrepareMatMulLauncher(DType dtype, const MatMulArguments& prototype,
                                     Resources& resources);
Sources MatMulSources(DType dtype, const MatMulArguments& prototype);

// Multiplies a step's two inputs into its output, all laid out as in `prototype`.
Command MatMulCommand(DType dtype, const MatMulArguments& prototype, Resources& resources);

}  // namespace gconv::cuda
