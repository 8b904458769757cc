#include "backends/cuda/matmul.h"

namespace gconv::cuda {
namespace {

Matrices MatricesOf(const schedule::View& view) {
  return {.batch_stride = view.strides[0],
          .row_stride = view.strides[1],
          .column_stride = view.strides[2]};
}

MatMulArguments MatMulOf(const schedule::Step& step) {
  const Shape& shape = step.output.shape;
  return {.left = MatricesOf(step.inputs[0]),
          .right = MatricesOf(step.inputs[1]),
          .output = MatricesOf(step.output),
          .batch = shape[0],
          .m = shape[1],
          .n = shape[2],
          .k = step.inputs[0].shape[2]};
}

Command PrepareMatMul(const Sources& /*sources*/, const schedule::Step& step,
                      Resources& resources) {
  return MatMulCommand(step.output.dtype, MatMulOf(step), resources);
}

}  // namespace

Sources MatMulSources(DType dtype, const MatMulArguments& prototype) {
  return Blas::Supports(dtype, prototype) ? Sources{} : Sources{{"mat_mul", DefineElement(dtype)}};
}

MatMulLauncher PrepareMatMulLauncher(DType dtype, const MatMulArguments& prototype,
                                     Resources& resources) {
  const Device& device = *resources.device;
  if (Blas::Supports(dtype, prototype)) {
    if (!resources.blas) {
      resources.blas.emplace(device, resources.pool);
    }
    return [dtype, &blas = *resources.blas, tf32 = resources.tf32](const MatMulArguments& matmul) {
      blas.Multiply(dtype, matmul, tf32);
    };
  }
  CUfunction function = resources.kernels.Get(MatMulSources(dtype, prototype)[0]);
  return [function, &device](const MatMulArguments& matmul) {
    device.Launch(function, device.GridForItems(matmul.batch * matmul.m * matmul.n), matmul);
  };
}

Command MatMulCommand(DType dtype, const MatMulArguments& prototype, Resources& resources) {
  const MatMulLauncher multiply = PrepareMatMulLauncher(dtype, prototype, resources);
  return {[=](const Operands& operands) {
    MatMulArguments matmul = prototype;
    matmul.left.address = operands.inputs[0];
    matmul.right.address = operands.inputs[1];
    matmul.output.address = operands.output;
    multiply(matmul);
  }};
}

Implementation Implement(const prim::MatMul& /*kernel*/, const schedule::Step& step) {
  return {MatMulSources(step.output.dtype, MatMulOf(step)), PrepareMatMul};
}

}  // namespace gconv::cuda
