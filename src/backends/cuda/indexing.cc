// Gather, sorting, and scatter, which sorts its indices.

#include <bit>
#include <utility>

#include "backends/cuda/command.h"

namespace gconv::cuda {
namespace {

KernelSource SortSource(DType dtype, bool descending) {
  return {"arg_sort", DefineElement(dtype) + DefineFlag("kDescending", descending)};
}

// Sorts the rows of the first input, which may also be a vector.
Command PrepareSort(const Sources& sources, const schedule::Step& step, Resources& resources) {
  const int64_t size = step.inputs[0].shape.back();
  const int64_t rows = ElementCount(step.inputs[0].shape) / size;
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const auto merges = std::bit_width(static_cast<uint64_t>((size - 1) / kFirstRun));
  const auto enqueue = [=, &device](const Operands& operands) {
    // The passes write to these in turn, and the last to the output.
    Address target = merges % 2 == 0 ? operands.output : operands.workspace;
    Address spare = merges % 2 == 0 ? operands.workspace : operands.output;
    const Grid grid = device.GridForItems(rows * size);
    SortArguments arguments = {
        .input = operands.inputs[0], .output = target, .rows = rows, .size = size};
    device.Launch(function, grid, arguments);
    for (arguments.run = kFirstRun; arguments.run < size; arguments.run *= 2) {
      arguments.sorted = target;
      std::swap(target, spare);
      arguments.output = target;
      device.Launch(function, grid, arguments);
    }
  };
  return {.enqueue = enqueue, .workspace_size = merges > 0 ? rows * size * sizeof(I64) : 0};
}

Command PrepareGather(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const Shape& data = step.inputs[0].shape;
  const GatherArguments prototype = {
      .outer = data[0], .size = data[1], .count = step.output.shape[1], .inner = data[2]};
  const Grid grid =
      device.GridForItems(prototype.outer * prototype.count * CountPacks(prototype.inner));
  return {[=, &device](const Operands& operands) {
    GatherArguments arguments = prototype;
    arguments.data = operands.inputs[0];
    arguments.indices = operands.inputs[1];
    arguments.output = operands.output;
    device.Launch(function, grid, arguments);
  }};
}

Command PrepareScatter(const Sources& sources, const schedule::Step& step, Resources& resources) {
  const GatherArguments prototype = {.count = step.inputs[1].shape[0],
                                     .inner = step.output.shape[1]};
  const Command sort = PrepareSort(sources, step, resources);
  CUfunction function = resources.kernels.Get(sources[1]);
  const Device& device = *resources.device;
  const auto enqueue = [=, &device](const Operands& operands) {
    GatherArguments arguments = prototype;
    arguments.indices = operands.inputs[0];
    arguments.data = operands.inputs[1];
    arguments.output = operands.output;
    arguments.fault = operands.fault;
    arguments.order = operands.workspace + sort.workspace_size;
    sort.enqueue({{arguments.indices}, arguments.order, operands.workspace});
    device.Launch(function, device.GridForItems(prototype.count * CountPacks(prototype.inner)),
                  arguments);
  };
  return {.enqueue = enqueue,
          .workspace_size = sort.workspace_size + prototype.count * sizeof(I64)};
}

}  // namespace

Implementation Implement(const prim::Gather& /*kernel*/, const schedule::Step& step) {
  return {{KernelSource{"gather", DefineOpaqueElement(step.output.dtype)}}, PrepareGather};
}

Implementation Implement(const prim::ArgSort& kernel, const schedule::Step& step) {
  return {{SortSource(step.inputs[0].dtype, kernel.descending)}, PrepareSort};
}

Implementation Implement(const prim::Scatter& kernel, const schedule::Step& step) {
  const DType dtype = step.output.dtype;
  const std::string definitions =
      (kernel.kind ? DefineElement(dtype) : DefineOpaqueElement(dtype)) +
      DefineReduction(kernel.kind.value_or(prim::Reduction::kMax)) +
      DefineFlag("kCombine", kernel.kind.has_value());
  return {{SortSource(DType::kInt64, /*descending=*/false), {"scatter", definitions}},
          PrepareScatter};
}

}  // namespace gconv::cuda
