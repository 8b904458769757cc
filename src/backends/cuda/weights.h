#pragma once

#include <string>

#include "backends/cuda/command.h"

// The right operand of a matmul of one matrix, quantised or not, as kernels/weights.cuh reads it.

namespace gconv::cuda {

// Defines Reader, the class that reads it.
std::string DefineReader(const schedule::Step& step);

// It lacks the addresses, which Locate adds.
Weights WeightsOf(const schedule::Step& step);
void Locate(Weights& weights, const Operands& operands);

// Whether a column's elements are neighbours in memory. Otherwise a row's are.
inline bool RunsDown(const Weights& weights) {
  return weights.elements.row_stride == 1;
}

}  // namespace gconv::cuda
