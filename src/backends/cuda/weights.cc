#include "backends/cuda/weights.h"

#include "base/format.h"
#include "prim/levels.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

constexpr size_t kScales = 2;

// The scales or zero points, as matrices with a row for each block.
Matrices ParametersOf(const schedule::View& view) {
  return {.row_stride = view.shape[1] > 1 ? view.strides[1] : 0,
          .column_stride = view.shape[0] > 1 ? view.strides[0] : 0};
}

}  // namespace

std::string DefineReader(const schedule::Step& step) {
  const bool runs_down = RunsDown(WeightsOf(step));
  if (const auto* kernel = std::get_if<prim::QuantizedMatMul>(&step.kernel)) {
    return Format("using Reader = LevelReader<{}, {}, {}, {}>;\n", runs_down,
                  DeviceType(step.inputs[kScales].dtype), BitWidth(kernel->levels),
                  prim::SignBit(kernel->levels));
  }
  return Format("using Reader = FloatReader<{}, {}>;\n", runs_down,
                DeviceType(step.inputs[1].dtype));
}

Weights WeightsOf(const schedule::Step& step) {
  const schedule::View& stored = step.inputs[1];
  Weights weights = {.rows = step.inputs[0].shape[2], .columns = step.output.shape[2]};
  if (const auto* kernel = std::get_if<prim::QuantizedMatMul>(&step.kernel)) {
    weights.elements = {.row_stride = kernel->row_step, .column_stride = kernel->column_step};
    weights.parameters = static_cast<int>(OperandsOf(step).size() - kScales);
    weights.scales = ParametersOf(step.inputs[kScales]);
    weights.zero_points = ParametersOf(OperandsOf(step).back());
    weights.block_size = DivisorOf(kernel->block_size);
  } else {
    weights.elements = {.row_stride = stored.strides[1], .column_stride = stored.strides[2]};
  }
  const auto& [address, batch_stride, down, across] = weights.elements;
  const bool runs_down = RunsDown(weights);
  weights.even = (runs_down || across == 1) && (runs_down ? across : down) % kRun == 0 &&
                 (runs_down ? weights.rows : weights.columns) % kRun == 0 &&
                 weights.rows % kRuns == 0 && stored.offset % kRun == 0;
  return weights;
}

void Locate(Weights& weights, const Operands& operands) {
  weights.elements.address = operands.inputs[1];
  weights.scales.address = weights.parameters > 0 ? operands.inputs[kScales] : 0;
  weights.zero_points.address = weights.parameters > 1 ? operands.inputs[kScales + 1] : 0;
}

}  // namespace gconv::cuda
