#include <algorithm>
#include <bit>
#include <limits>
#include <string>

#include "backends/cuda/command.h"
#include "base/format.h"

namespace gconv::cuda {
namespace {

using prim::Attention;
using prim::MaskedRowGuard;

static_assert(kMaxEdits == prim::kMaxScoreMods);

// The edits as calls on the kernel's Score. Their numbers are arguments.
std::string DefineEdits(const Attention& kernel, const schedule::Step& step) {
  std::string calls;
  size_t mask = 0;
  for (size_t i = 0; i < kernel.score_mods.size(); ++i) {
    const prim::ScoreMod& edit = kernel.score_mods[i];
    using enum prim::ScoreMod::Kind;
    switch (edit.kind) {
      case kScale:
        calls += Format("  score.Scale({});\n", i);
        break;
      case kTanh:
        calls += "  score.Squash();\n";
        break;
      case kRound:
        calls += Format("  score.template RoundTo<{}>();\n", DeviceType(edit.dtype));
        break;
      case kAdd:
        calls += Format("  score.template AddMask<{}>({});\n",
                        DeviceType(step.inputs[Attention::kFirstMask + mask].dtype), mask);
        break;
      case kFillWhere:
      case kFillUnless:
        calls += Format("  score.Fill({}, {}, {});\n", i, mask, edit.kind == kFillWhere);
        break;
    }
    mask += edit.reads_mask() ? 1 : 0;
  }
  return Format("template <typename Score>\n__device__ void ApplyEdits(Score& score) {{\n{}}}\n",
                calls);
}

// The kernel is compiled for a few sizes of head, which no length of sequence changes.
int64_t SpanOf(const schedule::Step& step) {
  constexpr int64_t kLeast = 32;
  const auto size = static_cast<uint64_t>(std::max(step.inputs[1].shape[3], step.output.shape[3]));
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(size)), kLeast,
                             kMaxSpanBytes / ByteWidth(step.output.dtype));
}

KernelSource SourceOf(const Attention& kernel, const schedule::Step& step) {
  const bool hides = kernel.guard == MaskedRowGuard::kZeroMaskedRows;
  const DType last_mask = hides ? step.inputs.back().dtype : DType::kFloat32;
  return {"attention",
          DefineElement(step.output.dtype) + DefineNumber("kSpan", SpanOf(step)) +
              DefineFlag("kZeroWeights", kernel.guard == MaskedRowGuard::kZeroWeights) +
              DefineFlag("kZeroHiddenRows", hides) +
              Format("using LastMask = {};\n", DeviceType(last_mask)) + DefineEdits(kernel, step)};
}

Heads& InputOf(AttentionArguments& arguments, size_t input) {
  if (input >= Attention::kFirstMask) {
    return arguments.masks[input - Attention::kFirstMask];
  }
  return input == 0 ? arguments.query : input == 1 ? arguments.key : arguments.value;
}

// Without addresses.
AttentionArguments ArgumentsOf(const Attention& kernel, const schedule::Step& step) {
  const Shape& shape = step.output.shape;
  const int64_t bands = (shape[2] + kAttentionQueries - 1) / kAttentionQueries;
  const int64_t slices = (shape[3] + SpanOf(step) - 1) / SpanOf(step);
  AttentionArguments arguments = {
      .mask_count = static_cast<int>(step.inputs.size() - Attention::kFirstMask),
      .heads = DivisorOf(shape[1]),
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
  std::ranges::transform(kernel.score_mods, arguments.numbers, [](const prim::ScoreMod& edit) {
    return static_cast<float>(edit.number);
  });
  return arguments;
}

Command PrepareAttention(const Sources& sources, const schedule::Step& step, Resources& resources) {
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;
  const AttentionArguments model = ArgumentsOf(std::get<Attention>(step.kernel), step);
  const Grid grid = {
      static_cast<unsigned>(std::min<I64>(model.jobs, std::numeric_limits<int>::max())),
      kAttentionThreads};
  return {[=, &device](const Operands& operands) {
    AttentionArguments arguments = model;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      InputOf(arguments, i).address = operands.inputs[i];
    }
    arguments.output.address = operands.output;
    device.Launch(function, grid, arguments);
  }};
}

}  // namespace

Implementation Implement(const prim::Attention& kernel, const schedule::Step& step) {
  return {{SourceOf(kernel, step)}, PrepareAttention};
}

}  // namespace gconv::cuda
