#pragma once

#include <functional>

#include "backends/cuda/command.h"

// Matrix products: by cuBLAS where it takes them, and otherwise by a kernel of our own.

namespace gconv::cuda {

// Queues products that have the strides of `model`, and its sizes or fewer rows.
using Multiplier = std::function<void(const MatMulArguments&)>;
Multiplier PrepareMultiplier(DType dtype, const MatMulArguments& model, Resources& resources);
Sources MultiplierSources(DType dtype, const MatMulArguments& model);

// Multiplies a step's two inputs into its output, all laid out as in `model`.
Command PrepareProduct(DType dtype, const MatMulArguments& model, Resources& resources);

}  // namespace gconv::cuda
