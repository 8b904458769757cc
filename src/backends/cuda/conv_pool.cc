// Convolution and pooling. A pointwise convolution is one matmul. Any other is given to cuDNN, or
// failing that runs as im2col and a matmul.

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cuda/command.h"
#include "backends/cuda/matmul.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

// A convolution unfolds as many positions at a time as fit in this, and at least one.
constexpr int64_t kMaxUnfoldedBytes = int64_t{64} << 20;

// Returns the arguments for all of the step's positions, except for the addresses. Missing axes
// come first, and have size 1.
WindowArguments ArgumentsOf(const prim::SlidingWindow& window, const schedule::Step& step) {
  const Shape& input = step.inputs[0].shape;
  const Shape& output = step.output.shape;
  WindowArguments arguments = {.positions = ElementCount(output) / output[1], .channels = input[1]};
  const size_t rank = window.sizes.size();
  for (size_t i = 0; i < rank; ++i) {
    arguments.axes[kWindowAxes - rank + i] = {.input_size = input[2 + i],
                                              .output_size = output[2 + i],
                                              .taps = window.sizes[i],
                                              .stride = window.strides[i],
                                              .dilation = window.dilations[i],
                                              .padding = window.pads_before[i]};
  }
  return arguments;
}

// For each group, its columns of the unfolded input times the transpose of its rows of the weight
// gives its columns of the output.
MatMulArguments MatMulOf(const prim::Conv& conv, const schedule::Step& step) {
  const Shape& weight = step.inputs[1].shape;
  const int64_t features = weight[0] / conv.groups;
  const int64_t depth = ElementCount(weight) / weight[0];
  return {.left = {.batch_stride = depth, .row_stride = conv.groups * depth, .column_stride = 1},
          .right = {.batch_stride = features * depth, .row_stride = 1, .column_stride = depth},
          .output = {.batch_stride = features, .row_stride = weight[0], .column_stride = 1},
          .batch = conv.groups,
          .m = ElementCount(step.output.shape) / weight[0],
          .n = features,
          .k = depth};
}

// Returns the copy that makes a weight channels-last like the input, unless it is so already.
std::optional<schedule::Step> TranspositionOf(const schedule::View& weight) {
  const int64_t channels = weight.shape[1];
  const int64_t taps = ElementCount(weight.shape) / weight.shape[0] / channels;
  if (channels == 1 || taps == 1) {
    return std::nullopt;
  }
  const Shape shape = {weight.shape[0], taps, channels};
  return schedule::Step{
      schedule::Elementwise{{{schedule::Load{0}, weight.dtype}}},
      {{.dtype = weight.dtype, .shape = shape, .strides = {channels * taps, 1, taps}}},
      {.dtype = weight.dtype, .shape = shape, .strides = ContiguousStrides(shape)}};
}

KernelSource UnfoldSource(DType dtype) {
  return {"unfold", DefineOpaqueElement(dtype)};
}

Command PrepareUnfolded(const prim::Conv& conv, const schedule::Step& step, Resources& resources) {
  const DType dtype = step.output.dtype;
  WindowArguments whole = ArgumentsOf(conv.window, step);
  whole.groups = conv.groups;
  const MatMulArguments prototype = MatMulOf(conv, step);
  CUfunction unfold = resources.kernels.Get(UnfoldSource(dtype));
  const MatMulLauncher multiply = PrepareMatMulLauncher(dtype, prototype, resources);
  const Device& device = *resources.device;
  const I64 row_bytes = prototype.left.row_stride * ByteWidth(dtype);
  const I64 band = std::clamp<I64>(kMaxUnfoldedBytes / row_bytes, 1, whole.positions);
  const I64 packs = conv.groups * CountPacks(whole.channels / conv.groups);

  const auto enqueue = [=, &device](const Operands& operands) {
    WindowArguments window = whole;
    window.input = operands.inputs[0];
    window.output = operands.workspace;
    MatMulArguments matmul = prototype;
    matmul.left.address = operands.workspace;
    matmul.right.address = operands.inputs[1];
    for (; window.first < whole.positions; window.first += band) {
      window.positions = std::min(band, whole.positions - window.first);
      device.Launch(unfold, device.GridForItems(window.positions * packs), window);
      matmul.m = window.positions;
      matmul.output.address =
          Advance(operands.output, dtype, window.first * prototype.output.row_stride);
      multiply(matmul);
    }
  };
  return {.enqueue = enqueue, .workspace_size = static_cast<size_t>(band * row_bytes)};
}

Command PrepareConv(const Sources& /*sources*/, const schedule::Step& step, Resources& resources) {
  const auto& conv = std::get<prim::Conv>(step.kernel);
  if (IsPointwise(step, conv.window)) {
    return MatMulCommand(step.output.dtype, MatMulOf(conv, step), resources);
  }
  std::optional<Command> planned = PrepareWithCudnn(conv, step, resources);
  Command command = planned ? *std::move(planned) : PrepareUnfolded(conv, step, resources);
  if (const std::optional<schedule::Step> copy = TranspositionOf(step.inputs[1])) {
    command.pack_weight = Prepare(*copy, resources).enqueue;
  }
  return command;
}

Command PreparePool(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const WindowArguments whole = ArgumentsOf(std::get<prim::Pool>(step.kernel).window, step);
  const Grid grid = device.GridForItems(whole.positions * CountPacks(whole.channels));
  return {[=, &device](const Operands& operands) {
    WindowArguments window = whole;
    window.input = operands.inputs[0];
    window.output = operands.output;
    device.Launch(function, grid, window);
  }};
}

}  // namespace

bool WantsCudnn(const schedule::Step& step) {
  const auto* conv = std::get_if<prim::Conv>(&step.kernel);
  return conv != nullptr && !IsPointwise(step, conv->window);
}

std::vector<Command> PlanConvolutions(const schedule::Schedule& schedule, Resources& resources) {
  std::vector<Command> commands;
  for (const schedule::Step& step : schedule.steps) {
    if (WantsCudnn(step)) {
      const auto& conv = std::get<prim::Conv>(step.kernel);
      commands.push_back(PrepareWithCudnn(conv, step, resources).value_or(Command{}));
    }
  }
  return commands;
}

Implementation Implement(const prim::Conv& kernel, const schedule::Step& step) {
  Sources sources = MatMulSources(step.output.dtype, MatMulOf(kernel, step));
  if (!IsPointwise(step, kernel.window)) {
    sources.push_back(UnfoldSource(step.output.dtype));
  }
  if (const std::optional<schedule::Step> copy = TranspositionOf(step.inputs[1])) {
    sources.push_back(Implement(std::get<schedule::Elementwise>(copy->kernel), *copy).sources[0]);
  }
  return {sources, PrepareConv};
}

Implementation Implement(const prim::Pool& kernel, const schedule::Step& step) {
  const KernelSource source = {"pool",
                               DefineElement(step.output.dtype) + DefineReduction(kernel.kind)};
  return {{source}, PreparePool};
}

}  // namespace gconv::cuda
