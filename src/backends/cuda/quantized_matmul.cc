// With more rows than the matrix-vector kernel takes, the weight is dequantised into the workspace,
// a band of columns at a time, for a plain matmul.

#include <utility>

#include "backends/cuda/bands.h"
#include "backends/cuda/matmul.h"
#include "backends/cuda/weights.h"

namespace gconv::cuda {
namespace {

// It stays in the L2 cache of a large GPU.
constexpr int64_t kMaxDequantizedBytes = int64_t{16} << 20;

Bands ColumnBandsOf(const Weights& weights) {
  return {weights.columns, kMaxDequantizedBytes / ByteCount(DType::kFloat32, weights.rows)};
}

schedule::Step BandMatMulOf(const schedule::Step& step) {
  const Weights weights = WeightsOf(step);
  const Bands bands = ColumnBandsOf(weights);
  const Shape strides = RunsDown(weights) ? Shape{0, 1, weights.rows} : Shape{0, bands.size(), 1};
  schedule::Step matmul = {
      prim::MatMul{},
      {step.inputs[0],
       {.dtype = DType::kFloat32, .shape = {1, weights.rows, bands.size()}, .strides = strides}},
      step.output};
  matmul.output.shape[2] = bands.size();
  matmul.output.offset = std::gcd(matmul.output.offset, bands.grain());
  return matmul;
}

Command PrepareInBands(const Sources& sources, const schedule::Step& step, Resources& resources) {
  const Weights weights = WeightsOf(step);
  const Bands bands = ColumnBandsOf(weights);
  DequantizeArguments prototype = {.weights = weights, .columns = bands.size()};
  prototype.weights.even &= RunsDown(weights) || bands.grain() % kRun == 0;
  const size_t band_bytes = Aligned(ByteCount(DType::kFloat32, weights.rows * bands.size()));
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const Grid grid = device.GridForItems(weights.rows * bands.size() / kRun / kRuns + 1);

  return Wrap(Prepare(BandMatMulOf(step), resources), [=, &device](Command command) {
    command.workspace_size += band_bytes;
    command.enqueue = [=, &device,
                       multiply = std::move(command.enqueue)](const Operands& operands) {
      DequantizeArguments arguments = prototype;
      Locate(arguments.weights, operands);
      arguments.output = operands.workspace;
      bands.ForEachStart([&](int64_t first) {
        arguments.first = first;
        device.Launch(function, grid, arguments);
        multiply({{operands.inputs[0], arguments.output},
                  Advance(operands.output, DType::kFloat32, first),
                  operands.workspace + band_bytes});
      });
    };
    return command;
  });
}

}  // namespace

Implementation Implement(const prim::QuantizedMatMul& /*kernel*/, const schedule::Step& step) {
  if (IsMatVec(step)) {
    return ImplementMatVec(step);
  }
  const Implementation matmul = Implement(BandMatMulOf(step));
  return {Sources{{"dequantize", DefineReader(step)}} + matmul.sources, PrepareInBands,
          matmul.spares};
}

}  // namespace gconv::cuda
