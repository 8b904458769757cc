// Gather, sorting, and scatter, which sorts its indices.

#include <bit>
#include <utility>

#include "backends/cuda/command.h"

namespace gconv::cuda {
namespace {

KernelSource SortSource(DType dtype, bool descending) {
  return {"arg_sort", DefineElement(dtype) + DefineFlag("kDescending", descending)};
}

Command PrepareSort(const KernelSource& source, int64_t rows, int64_t size, Resources& resources) {
  CUfunction function = resources.kernels.Get(source);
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

}  // namespace

Sources SourcesOf(const prim::Gather& /*kernel*/, const schedule::Step& step) {
  return {{"gather", DefineOpaqueElement(step.output.dtype)}};
}

Command Prepare(const prim::Gather& kernel, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(SourcesOf(kernel, step)[0]);
  const Device& device = *resources.device;
  const Shape& data = step.inputs[0].shape;
  const GatherArguments model = {
      .outer = data[0], .size = data[1], .count = step.output.shape[1], .inner = data[2]};
  const Grid grid = device.GridForItems(model.outer * model.count * CountPacks(model.inner));
  return {[=, &device](const Operands& operands) {
    GatherArguments arguments = model;
    arguments.data = operands.inputs[0];
    arguments.indices = operands.inputs[1];
    arguments.output = operands.output;
    device.Launch(function, grid, arguments);
  }};
}

Sources SourcesOf(const prim::ArgSort& kernel, const schedule::Step& step) {
  return {SortSource(step.inputs[0].dtype, kernel.descending)};
}

Command Prepare(const prim::ArgSort& kernel, const schedule::Step& step, Resources& resources) {
  const Shape& shape = step.output.shape;
  return PrepareSort(SourcesOf(kernel, step)[0], shape[0], shape[1], resources);
}

Sources SourcesOf(const prim::Scatter& kernel, const schedule::Step& step) {
  const DType dtype = step.output.dtype;
  const std::string definitions =
      (kernel.kind ? DefineElement(dtype) : DefineOpaqueElement(dtype)) +
      DefineReduction(kernel.kind.value_or(prim::Reduction::kMax)) +
      DefineFlag("kCombine", kernel.kind.has_value());
  return {SortSource(DType::kInt64, /*descending=*/false), {"scatter", definitions}};
}

Command Prepare(const prim::Scatter& kernel, const schedule::Step& step, Resources& resources) {
  const Sources sources = SourcesOf(kernel, step);
  const GatherArguments model = {.count = step.inputs[1].shape[0], .inner = step.output.shape[1]};
  const Command sort = PrepareSort(sources[0], 1, model.count, resources);
  CUfunction function = resources.kernels.Get(sources[1]);
  const Device& device = *resources.device;
  const auto enqueue = [=, &device](const Operands& operands) {
    GatherArguments arguments = model;
    arguments.indices = operands.inputs[0];
    arguments.data = operands.inputs[1];
    arguments.output = operands.output;
    arguments.order = operands.workspace + sort.workspace_size;
    sort.enqueue({{arguments.indices}, arguments.order, operands.workspace});
    device.Launch(function, device.GridForItems(model.count * CountPacks(model.inner)), arguments);
  };
  return {.enqueue = enqueue, .workspace_size = sort.workspace_size + model.count * sizeof(I64)};
}

}  // namespace gconv::cuda
