#include "backends/cuda/convolution.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/bands.h"
#include "backends/cuda/epilogue.h"
#include "backends/cuda/matmul.h"
#include "backends/cuda/tuning.h"
#include "backends/cuda/window.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

// A convolution unfolds about as many positions at a time as fit in this.
constexpr int64_t kMaxUnfoldedBytes = int64_t{64} << 20;
constexpr int64_t kMaxPlans = 3;

const prim::Conv& ConvOf(const schedule::Step& step) {
  return std::get<prim::Conv>(step.kernel);
}

int64_t PositionsOf(const schedule::Step& step) {
  return ElementCount(step.output.shape) / step.output.shape[1];
}

// For each group, its columns of the unfolded input times the transpose of its rows of the weight
// gives its columns of the output.
schedule::Step AsMatMul(schedule::Step step, int64_t rows) {
  const int64_t groups = ConvOf(step).groups;
  const Shape& weight = step.inputs[1].shape;
  const int64_t features = weight[0] / groups;
  const int64_t depth = ElementCount(weight) / weight[0];
  const auto reshape = [](schedule::View& view, Shape shape, Shape strides) {
    view.shape = std::move(shape);
    view.strides = std::move(strides);
  };
  step.kernel = prim::MatMul{};
  reshape(step.inputs[0], {groups, rows, depth}, {depth, groups * depth, 1});
  reshape(step.inputs[1], {groups, depth, features}, {features * depth, 1, depth});
  reshape(step.output, {groups, rows, features}, {features, groups * features, 1});
  return step;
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

int64_t UnfoldedRowBytes(const schedule::Step& step) {
  const Shape& weight = step.inputs[1].shape;
  return ByteCount(step.output.dtype, ElementCount(weight) / weight[0] * ConvOf(step).groups);
}

Bands PositionBandsOf(const schedule::Step& step) {
  return {PositionsOf(step), kMaxUnfoldedBytes / UnfoldedRowBytes(step)};
}

schedule::Step UnfoldedMatMulOf(const schedule::Step& step) {
  const Bands bands = PositionBandsOf(step);
  schedule::Step matmul = AsMatMul(CoreOf(step), bands.size());
  matmul.inputs[0].offset = 0;
  matmul.output.offset = std::gcd(matmul.output.offset, bands.grain() * step.output.shape[1]);
  return matmul;
}

Command PrepareUnfolded(const schedule::Step& step, Resources& resources) {
  const Bands bands = PositionBandsOf(step);
  WindowArguments prototype = WindowArgumentsOf(ConvOf(step).window, step);
  prototype.groups = ConvOf(step).groups;
  prototype.positions = bands.size();
  const size_t band_bytes = Aligned(bands.size() * UnfoldedRowBytes(step));
  const int64_t output_row_bytes = ByteCount(step.output.dtype, step.output.shape[1]);
  CUfunction unfold = resources.kernels.Get(UnfoldSource(step.output.dtype));
  const Device& device = *resources.device;
  const Grid grid = device.GridForItems(bands.size() * prototype.groups *
                                        CountPacks(prototype.channels / prototype.groups));

  const bool tf32 = resources.options.tf32_convolutions;
  return Wrap(
      PrepareMatMul(UnfoldedMatMulOf(step), tf32, resources), [=, &device](Command command) {
        command.workspace_size += band_bytes;
        command.enqueue = [=, &device,
                           multiply = std::move(command.enqueue)](const Operands& operands) {
          WindowArguments window = prototype;
          window.input = operands.inputs[0];
          window.output = operands.workspace;
          bands.ForEachStart([&](int64_t first) {
            window.first = first;
            device.Launch(unfold, grid, window);
            multiply({{window.output, operands.inputs[1]},
                      operands.output + first * output_row_bytes,
                      operands.workspace + band_bytes});
          });
        };
        return command;
      });
}

// cuDNN's plans from this rank on, then those without the epilogue, and last im2col.
Command PrepareWindowed(const schedule::Step& step, int64_t rank, Resources& resources) {
  std::optional<Command> planned =
      rank < kMaxPlans ? ConvolveWithCudnn(step, rank, resources) : std::nullopt;
  if (planned) {
    planned->successor = [=, &resources] { return PrepareWindowed(step, rank + 1, resources); };
    return *std::move(planned);
  }
  return step.epilogue.empty()
             ? PrepareUnfolded(step, resources)
             : ThenEpilogue(PrepareWindowed(CoreOf(step), 0, resources), step, resources);
}

Command PrepareConv(const Sources& /*sources*/, const schedule::Step& step, Resources& resources) {
  if (!WantsCudnn(step)) {
    return PrepareMatMul(AsMatMul(step, PositionsOf(step)), resources.options.tf32_convolutions,
                         resources);
  }
  Command command = PrepareWindowed(step, tuning::kConvolutionRank(), resources);
  if (const std::optional<schedule::Step> copy = TranspositionOf(step.inputs[1])) {
    command.pack_weight = Prepare(*copy, resources).enqueue;
  }
  return command;
}

}  // namespace

bool WantsCudnn(const schedule::Step& step) {
  return schedule::IsAnyOf<prim::Conv>(step) && !IsPointwise(step, ConvOf(step).window);
}

// cuDNN's fast engines for groups take no epilogue, and those that do need a bias.
bool ConvolutionTakesEpilogue(const schedule::Step& step) {
  if (!WantsCudnn(step)) {
    return MatMulTakesEpilogue(AsMatMul(step, PositionsOf(step)));
  }
  const std::optional<EpiloguePattern> pattern = MatchEpilogue(step);
  return tuning::kLibraryEpilogues() && ConvOf(step).groups == 1 && pattern && pattern->bias &&
         pattern->activation != Activation::kTanhGelu;
}

Implementation Implement(const prim::Conv& /*kernel*/, const schedule::Step& step) {
  if (!WantsCudnn(step)) {
    const Implementation matmul = Implement(AsMatMul(step, PositionsOf(step)));
    return {matmul.sources, PrepareConv, matmul.spares};
  }
  const std::optional<schedule::Step> copy = TranspositionOf(step.inputs[1]);
  const Implementation matmul = Implement(UnfoldedMatMulOf(step));
  return {copy ? Implement(*copy).sources : Sources(), PrepareConv,
          Sources{UnfoldSource(step.output.dtype)} + matmul.sources + matmul.spares +
              EpilogueSources(step)};
}

}  // namespace gconv::cuda
