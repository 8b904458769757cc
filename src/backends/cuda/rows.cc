// The kernels that work along the rows of a matrix.

#include <algorithm>
#include <string>

#include "backends/cuda/command.h"
#include "backends/cuda/elementwise.h"
#include "backends/cuda/epilogue.h"

namespace gconv::cuda {
namespace {

static_assert(kMaxAddends == prim::Norm::kMaxAddends);

// When there are few rows, each is split into parts of at least this size, to make up to this many
// blocks. Neither number depends on the GPU, so the order of a sum does not either.
constexpr int64_t kMinPartSize = 8192;
constexpr int64_t kEnoughBlocks = 1024;

Sources RowSource(const char* name, const std::string& definitions, const schedule::Step& step) {
  return {{name, DefineElement(step.inputs[0].dtype) + definitions}};
}

Command PrepareRows(const Sources& sources, const schedule::Step& step, Resources& resources) {
  const auto* norm = std::get_if<prim::Norm>(&step.kernel);
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const Shape& shape = step.inputs[0].shape;
  const auto is_even = [](const schedule::View& view) { return HasWholePacks(view, kPackSize); };
  RowArguments prototype = {
      .rows = shape[0],
      .size = shape[1],
      .even = is_even(step.output) && std::ranges::all_of(step.inputs, is_even),
      .epsilon = norm != nullptr ? norm->epsilon : 0};
  for (size_t i = prim::Norm::kFirstAddend; i < step.inputs.size(); ++i) {
    prototype.addend_strides[i - prim::Norm::kFirstAddend] = step.inputs[i].strides[0];
  }
  return {[=, &device](const Operands& operands) {
    RowArguments arguments = prototype;
    arguments.input = operands.inputs[0];
    arguments.output = operands.output;
    if (operands.inputs.size() > 1) {
      arguments.scale = operands.inputs[1];
      arguments.bias = operands.inputs[2];
      std::copy(operands.inputs.begin() + prim::Norm::kFirstAddend, operands.inputs.end(),
                arguments.addends);
    }
    device.Launch(function, device.GridForRows(arguments.rows, arguments.size), arguments);
  }};
}

PartArguments CutIntoParts(int64_t rows, int64_t size) {
  const int64_t wanted = std::max<int64_t>(std::min(size / kMinPartSize, kEnoughBlocks / rows), 1);
  const int64_t part_size = CountPacks((size + wanted - 1) / wanted) * kPackSize;
  const int64_t parts = (size + part_size - 1) / part_size;
  return {.rows = rows, .size = size, .parts = parts, .part_size = part_size};
}

Command PrepareParts(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  PartArguments prototype = CutIntoParts(step.inputs[0].shape[0], step.inputs[0].shape[1]);
  prototype.epilogue = ElementwiseArgumentsOf(EpilogueOf(step));
  const int64_t blocks = prototype.rows * prototype.parts;
  const Grid grid = device.GridForRows(blocks, prototype.part_size);
  const auto enqueue = [=, &device, inputs = step.epilogue_inputs](const Operands& operands) {
    PartArguments arguments = prototype;
    arguments.input = operands.inputs[0];
    arguments.output = operands.output;
    arguments.partials = operands.workspace;
    LocateEpilogue(arguments.epilogue, inputs, operands);
    device.Launch(function, grid, arguments);
    if (arguments.parts > 1) {
      arguments.has_partials = true;
      device.Launch(function, grid, arguments);
    }
  };
  return {
      .enqueue = enqueue,
      .workspace_size = prototype.parts > 1 ? static_cast<size_t>(blocks * kMaxPartialSize) : 0};
}

}  // namespace

Implementation Implement(const prim::Scan& kernel, const schedule::Step& step) {
  return {RowSource("scan", DefineReduction(kernel.kind), step), PrepareParts};
}

Implementation Implement(const prim::Reduce& kernel, const schedule::Step& step) {
  const std::string definitions = DefineType("Input", step.inputs[0].dtype) +
                                  DefineReduction(kernel.kind, "Input") +
                                  DefineEvaluate(EpilogueOf(step));
  return {{{"reduce", definitions}}, PrepareParts};
}

Implementation Implement(const prim::ArgReduce& kernel, const schedule::Step& step) {
  return {RowSource("arg_reduce", DefineReduction(kernel.kind), step), PrepareParts};
}

Implementation Implement(const prim::Softmax& kernel, const schedule::Step& step) {
  return {RowSource("softmax", DefineFlag("kLog", kernel.log), step), PrepareRows};
}

Implementation Implement(const prim::Norm& kernel, const schedule::Step& step) {
  const auto addends = static_cast<int64_t>(step.inputs.size() - prim::Norm::kFirstAddend);
  const std::string definitions =
      DefineFlag("kCenter", kernel.center) + DefineNumber("kAddends", addends);
  return {RowSource("norm", definitions, step), PrepareRows};
}

}  // namespace gconv::cuda
