#pragma once

#include "backends/cuda/command.h"

// A matmul of a few rows runs on the matrix-vector kernel, and a tiny one on a plain kernel. Any
// other is given to cuBLASLt, with the plain kernel as its last successor.

namespace gconv::cuda {

// As Prepare does, for a matmul step whose output may have any batch and row strides.
Command PrepareMatMul(const schedule::Step& step, bool tf32, Resources& resources);

// These take a quantised matmul too.
bool MatMulTakesEpilogue(const schedule::Step& step);
bool WantsBlas(const schedule::Step& step);

// Whether the step, which may be of any kind, suits the matrix-vector kernel. That reads each
// weight as it is stored, and runs any epilogue.
bool IsMatVec(const schedule::Step& step);
Implementation ImplementMatVec(const schedule::Step& step);

}  // namespace gconv::cuda
