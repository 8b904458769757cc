#include <algorithm>

#include "backends/cuda/elementwise.h"
#include "backends/cuda/epilogue.h"
#include "backends/cuda/matmul.h"
#include "backends/cuda/tuning.h"
#include "backends/cuda/weights.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

// The rows that a block takes at once.
int64_t BandOf(const schedule::Step& step) {
  return step.output.shape[1] == 1 ? 1 : kMatVecBand;
}

Command PrepareMatVec(const Sources& sources, const schedule::Step& step, Resources& resources) {
  const schedule::View& left = step.inputs[0];
  MatVecArguments prototype = {.left = {.row_stride = left.strides[1]},
                               .weights = WeightsOf(step),
                               .m = left.shape[1],
                               .epilogue = ElementwiseArgumentsOf(EpilogueOf(step))};
  prototype.weights.even &= HasWholePacks(left, kPackSize);
  prototype.epilogue.output.strides[1] = step.output.strides[1];

  const bool runs_down = RunsDown(prototype.weights);
  const int64_t columns = runs_down ? kRuns : int64_t{kRun} * kThreadsAcross;
  const int64_t bands = (prototype.m + BandOf(step) - 1) / BandOf(step);
  prototype.bands = DivisorOf(bands);
  prototype.jobs = bands * ((prototype.weights.columns + columns - 1) / columns);
  // Each thread has at least two turns, whose loads overlap.
  const int per_warp = 2 * (runs_down ? kWarpSize * kRun : kWarpSize / kThreadsAcross * kRuns);
  const int64_t warps = std::clamp<int64_t>(left.shape[2] / per_warp, 1, kMaxThreads / kWarpSize);

  const Device& device = *resources.device;
  const Grid grid = device.Bounded(prototype.jobs, warps * kWarpSize);
  CUfunction function = resources.kernels.Get(sources[0]);
  return {[=, &device, inputs = step.epilogue_inputs](const Operands& operands) {
    MatVecArguments arguments = prototype;
    arguments.left.address = operands.inputs[0];
    Locate(arguments.weights, operands);
    LocateEpilogue(arguments.epilogue, inputs, operands);
    device.Launch(function, grid, arguments);
  }};
}

}  // namespace

bool IsMatVec(const schedule::Step& step) {
  if (!schedule::IsAnyOf<prim::MatMul, prim::QuantizedMatMul>(step)) {
    return false;
  }
  const schedule::View& left = step.inputs[0];
  return IsFloat(left.dtype) && left.dtype != DType::kFloat64 && left.shape[0] == 1 &&
         left.shape[1] <= tuning::kMatVecRows() && left.strides[2] == 1;
}

Implementation ImplementMatVec(const schedule::Step& step) {
  const std::string definitions = DefineType("Left", step.inputs[0].dtype) + DefineReader(step) +
                                  DefineNumber("kRows", BandOf(step)) +
                                  DefineEvaluate(EpilogueOf(step));
  return {{{"mat_vec", definitions}}, PrepareMatVec};
}

}  // namespace gconv::cuda
