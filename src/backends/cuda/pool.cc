#include "backends/cuda/command.h"
#include "backends/cuda/window.h"

namespace gconv::cuda {
namespace {

Command PreparePool(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const WindowArguments whole = WindowArgumentsOf(std::get<prim::Pool>(step.kernel).window, step);
  const Grid grid = device.GridForItems(whole.positions * CountPacks(whole.channels));
  return {[=, &device](const Operands& operands) {
    WindowArguments window = whole;
    window.input = operands.inputs[0];
    window.output = operands.output;
    device.Launch(function, grid, window);
  }};
}

}  // namespace

Implementation Implement(const prim::Pool& kernel, const schedule::Step& step) {
  const KernelSource source = {"pool",
                               DefineElement(step.output.dtype) + DefineReduction(kernel.kind)};
  return {{source}, PreparePool};
}

}  // namespace gconv::cuda
