#include "backends/cuda/matmul.h"

namespace gconv::cuda {
namespace {

Matrices MatricesOf(const schedule::View& view) {
  return {.batch_stride = view.strides[0],
          .row_stride = view.strides[1],
          .column_stride = view.strides[2]};
}

MatMulArguments ProductOf(const schedule::Step& step) {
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
  return PrepareProduct(step.output.dtype, ProductOf(step), resources);
}

}  // namespace

Sources MultiplierSources(DType dtype, const MatMulArguments& model) {
  return Blas::Takes(dtype, model) ? Sources{} : Sources{{"mat_mul", DefineElement(dtype)}};
}

Multiplier PrepareMultiplier(DType dtype, const MatMulArguments& model, Resources& resources) {
  const Device& device = *resources.device;
  if (Blas::Takes(dtype, model)) {
    if (!resources.blas) {
      resources.blas.emplace(device, resources.pool);
    }
    return [dtype, &blas = *resources.blas, tf32 = resources.tf32](const MatMulArguments& product) {
      blas.Multiply(dtype, product, tf32);
    };
  }
  CUfunction function = resources.kernels.Get(MultiplierSources(dtype, model)[0]);
  return [function, &device](const MatMulArguments& product) {
    device.Launch(function, device.GridForItems(product.batch * product.m * product.n), product);
  };
}

Command PrepareProduct(DType dtype, const MatMulArguments& model, Resources& resources) {
  const Multiplier multiply = PrepareMultiplier(dtype, model, resources);
  return {[=](const Operands& operands) {
    MatMulArguments product = model;
    product.left.address = operands.inputs[0];
    product.right.address = operands.inputs[1];
    product.output.address = operands.output;
    multiply(product);
  }};
}

Implementation Implement(const prim::MatMul& /*kernel*/, const schedule::Step& step) {
  return {MultiplierSources(step.output.dtype, ProductOf(step)), PrepareMatMul};
}

}  // namespace gconv::cuda
