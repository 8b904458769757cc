#include "backends/cuda/command.h"
#include "prim/levels.h"

namespace gconv::cuda {
namespace {

// The scales or zero points, as matrices with a row for each block.
Matrices ParametersOf(const schedule::View& view) {
  return {.row_stride = view.shape[1] > 1 ? view.strides[1] : 0,
          .column_stride = view.shape[0] > 1 ? view.strides[0] : 0};
}

Command PrepareQuantizedMatMul(const Sources& sources, const schedule::Step& step,
                               Resources& resources) {
  const auto& kernel = std::get<prim::QuantizedMatMul>(step.kernel);
  const QuantizedMatMulArguments prototype = {
      .levels = {.row_stride = kernel.row_step, .column_stride = kernel.column_step},
      .scales = ParametersOf(step.inputs[2]),
      .zero_points = ParametersOf(step.inputs.back()),
      .m = step.output.shape[1],
      .n = step.output.shape[2],
      .k = step.inputs[0].shape[2],
      .block_size = DivisorOf(kernel.block_size)};
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const int64_t bands = (prototype.m + kQuantizedRows - 1) / kQuantizedRows;
  const Grid grid = device.GridForRows(bands * prototype.n, prototype.k);
  return {[=, &device](const Operands& operands) {
    QuantizedMatMulArguments arguments = prototype;
    arguments.input = operands.inputs[0];
    arguments.levels.address = operands.inputs[1];
    arguments.scales.address = operands.inputs[2];
    arguments.zero_points.address = operands.inputs.back();
    arguments.output = operands.output;
    device.Launch(function, grid, arguments);
  }};
}

}  // namespace

Implementation Implement(const prim::QuantizedMatMul& kernel, const schedule::Step& step) {
  const std::string definitions =
      DefineElement(step.inputs[2].dtype) + DefineNumber("kBits", BitWidth(kernel.levels)) +
      DefineNumber("kLevelSignBit", prim::SignBit(kernel.levels)) +
      DefineFlag("kHasZeroPoints", step.inputs.size() > prim::QuantizedMatMul::kZeroPoints);
  return {{{"quantized_mat_mul", definitions}}, PrepareQuantizedMatMul};
}

}  // namespace gconv::cuda
