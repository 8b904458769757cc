#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <utility>

#include "backends/cuda/command.h"
#include "backends/cuda/dnn_attention.h"
#include "backends/cuda/tuning.h"
#include "base/format.h"

namespace gconv::cuda {
namespace {

using prim::Attention;
using prim::MaskedRowGuard;

static_assert(kMaxEdits == prim::kMaxScoreMods);

// Generates the score modifications as calls on the kernel's Score. Their numbers are kernel
// arguments.
std::string DefineScoreMods(const Attention& kernel, const schedule::Step& step) {
  std::string calls;
  size_t mask = 0;
  for (size_t i = 0; i < kernel.score_mods.size(); ++i) {
    const prim::ScoreMod& mod = kernel.score_mods[i];
    using enum prim::ScoreMod::Kind;
    switch (mod.kind) {
      case kScale:
        calls += Format("  score.Scale({});\n", i);
        break;
      case kTanh:
        calls += "  score.Squash();\n";
        break;
      case kRound:
        calls += Format("  score.template RoundTo<{}>();\n", DeviceType(mod.dtype));
        break;
      case kAdd:
        calls += Format("  score.template AddMask<{}>({});\n",
                        DeviceType(step.inputs[Attention::kFirstMask + mask].dtype), mask);
        break;
      case kFillWhere:
      case kFillUnless:
        calls += Format("  score.Fill({}, {}, {});\n", i, mask, mod.kind == kFillWhere);
        break;
    }
    mask += mod.reads_mask() ? 1 : 0;
  }
  return Format("template <typename Score>\n__device__ void ApplyEdits(Score& score) {{\n{}}}\n",
                calls);
}

// The kernel is compiled for a few classes of head size, which do not depend on the sequence
// length.
int64_t SpanOf(const schedule::Step& step) {
  constexpr int64_t kMinSpan = 32;
  const auto size = static_cast<uint64_t>(std::max(step.inputs[1].shape[3], step.output.shape[3]));
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(size)), kMinSpan,
                             kMaxSpanBytes / ByteWidth(step.output.dtype));
}

KernelSource SourceOf(const Attention& kernel, const schedule::Step& step) {
  const bool zeroes_rows = kernel.guard == MaskedRowGuard::kZeroMaskedRows;
  const bool has_masks = kernel.end_of_masks() > Attention::kFirstMask;
  const DType last_mask =
      zeroes_rows && has_masks ? step.inputs[kernel.end_of_masks() - 1].dtype : DType::kFloat32;
  return {"attention",
          DefineElement(step.output.dtype) + DefineNumber("kSpan", SpanOf(step)) +
              DefineFlag("kZeroWeights", kernel.guard == MaskedRowGuard::kZeroWeights) +
              DefineFlag("kZeroHiddenRows", zeroes_rows) + DefineType("LastMask", last_mask) +
              DefineScoreMods(kernel, step)};
}

Heads& InputOf(AttentionArguments& arguments, size_t input) {
  if (input == Attention::kFirstMask + arguments.mask_count) {
    return arguments.lengths;
  }
  if (input >= Attention::kFirstMask) {
    return arguments.masks[input - Attention::kFirstMask];
  }
  return input == 0 ? arguments.query : input == 1 ? arguments.key : arguments.value;
}

// Returns the kernel's arguments, except for the addresses.
AttentionArguments ArgumentsOf(const Attention& kernel, const schedule::Step& step) {
  const Shape& shape = step.output.shape;
  const int64_t bands = (shape[2] + kAttentionQueries - 1) / kAttentionQueries;
  const int64_t slices = (shape[3] + SpanOf(step) - 1) / SpanOf(step);
  AttentionArguments arguments = {
      .mask_count = static_cast<int>(kernel.end_of_masks() - Attention::kFirstMask),
      .heads = DivisorOf(shape[1]),
      .heads_per_group = DivisorOf(shape[1] / step.inputs[1].shape[1]),
      .bands = DivisorOf(bands),
      .slices = DivisorOf(slices),
      .queries = shape[2],
      .keys = step.inputs[1].shape[2],
      .depth = step.inputs[1].shape[3],
      .width = shape[3],
      .jobs = shape[0] * shape[1] * bands * slices};
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    std::ranges::copy(step.inputs[i].strides, InputOf(arguments, i).strides);
  }
  std::ranges::copy(step.output.strides, arguments.output.strides);
  std::ranges::transform(kernel.score_mods, arguments.numbers,
                         [](const prim::ScoreMod& mod) { return static_cast<float>(mod.number); });
  return arguments;
}

// The heads of a group that each have one query become the queries of one head, and so read their
// keys and values once.
schedule::Step WithGroupsAsQueries(schedule::Step step) {
  const int64_t groups = step.inputs[1].shape[1];
  const auto regroup = [&](schedule::View& view) {
    view.shape[2] = std::exchange(view.shape[1], groups) / groups;
    view.strides[2] = view.strides[1];
    view.strides[1] *= view.shape[2];
  };
  if (step.output.shape[2] == 1) {
    regroup(step.inputs[0]);
    std::ranges::for_each(std::span(step.inputs).subspan(Attention::kFirstMask), regroup);
    regroup(step.output);
  }
  return step;
}

// With too few jobs to fill the GPU, as in decoding, the keys are split between blocks.
int64_t PartsOf(const AttentionArguments& arguments, const Device& device) {
  constexpr int64_t kMaxParts = 32;
  const int64_t wanted = tuning::kAttentionBlocks() * device.processors() / arguments.jobs;
  return std::clamp<int64_t>(std::min<int64_t>(wanted, arguments.keys / kMaxKeysInTile), 1,
                             kMaxParts);
}

Command PrepareAttention(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  AttentionArguments prototype =
      ArgumentsOf(std::get<Attention>(step.kernel), WithGroupsAsQueries(step));
  const int64_t parts = PartsOf(prototype, device);
  prototype.parts = DivisorOf(parts);
  const auto grid = [](int64_t jobs) {
    return Grid{static_cast<unsigned>(std::min<int64_t>(jobs, std::numeric_limits<int>::max())),
                kAttentionThreads};
  };
  Command command = {[=, &device](const Operands& operands) {
    AttentionArguments arguments = prototype;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      InputOf(arguments, i).address = operands.inputs[i];
    }
    arguments.output.address = operands.output;
    arguments.partials = operands.workspace;
    device.Launch(function, grid(arguments.jobs * parts), arguments);
    if (parts > 1) {
      arguments.has_partials = true;
      device.Launch(function, grid(arguments.jobs), arguments);
    }
  }};
  if (parts > 1) {
    const int64_t rows = std::min<int64_t>(prototype.queries, kAttentionQueries);
    command.workspace_size =
        prototype.jobs * parts * rows * (SpanOf(step) + kPartialHeader) * sizeof(float);
  }
  if (SuitsCudnnAttention(step)) {
    command.upgrade = [step, &device] { return AttendWithCudnn(step, device); };
    command.operations = 4 * static_cast<double>(ElementCount(step.output.shape)) *
                         static_cast<double>(prototype.keys);
  }
  return command;
}

}  // namespace

Implementation Implement(const prim::Attention& kernel, const schedule::Step& step) {
  return {{SourceOf(kernel, step)}, PrepareAttention};
}

}  // namespace gconv::cuda
