// The task for a matmul or convolution whose weight is half-precision, quantised or integer.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/narrow_gemm.h"
#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/format.h"
#include "prim/builder.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

BlockParameters ParametersOf(const schedule::View& view) {
  return {view.dtype, view.shape[0] > 1 ? view.strides[0] : 0,
          view.shape[1] > 1 ? view.strides[1] : 0};
}

NarrowWeight QuantizedWeightOf(const schedule::Step& step, const prim::QuantizedMatMul& op) {
  using enum NarrowFormat;
  // The sums of a rounded block must fit in i32.
  constexpr int64_t kLongestRoundedBlock = 16384;
  const bool rounds = op.may_quantize_input && op.block_size <= kLongestRoundedBlock;
  NarrowWeight weight = {.format = BitWidth(op.levels) == 4 ? (rounds ? kRoundedBlocks4 : kBlocks4)
                                                            : (rounds ? kRoundedBlocks8 : kBlocks8),
                         .dtype = op.levels,
                         .columns = step.output.shape[2],
                         .depth = step.inputs[0].shape[2],
                         .row_step = op.row_step,
                         .column_step = op.column_step,
                         .block_size = op.block_size,
                         .scales = ParametersOf(step.inputs[2])};
  if (OperandsOf(step).size() > prim::QuantizedMatMul::kZeroPoints) {
    weight.zero_points = ParametersOf(step.inputs[prim::QuantizedMatMul::kZeroPoints]);
  }
  return weight;
}

NarrowWeight NarrowWeightOf(const schedule::Step& step) {
  if (const auto* op = std::get_if<prim::QuantizedMatMul>(&step.kernel)) {
    return QuantizedWeightOf(step, *op);
  }
  using enum NarrowFormat;
  const auto& [buffer, dtype, shape, strides, offset] = step.inputs[1];
  const bool is_conv = schedule::IsAnyOf<prim::IntegerConv>(step);
  const NarrowFormat format = IsInteger(dtype)           ? kIntegers
                              : dtype == DType::kFloat16 ? kFloat16
                                                         : kBFloat16;
  return {.format = format,
          .dtype = dtype,
          .columns = shape[is_conv ? 0 : 2],
          .taps = is_conv ? strides[1] : 1,
          .depth = shape[1],
          .row_step = strides[1],
          .column_step = strides[is_conv ? 0 : 2],
          .block_size = CeilDiv(shape[1], ElementsPerWord(format)) * ElementsPerWord(format)};
}

// Steps with equal keys pack the same panels from one constant, and so can share them.
std::string NarrowKey(const schedule::Step& step, const NarrowWeight& weight,
                      std::span<Constant* const> parts) {
  std::string key =
      Format("narrow {} {} {} {} {} {} {} {} {}", static_cast<int>(weight.format),
             DTypeName(weight.dtype), step.inputs[1].offset, weight.columns, weight.taps,
             weight.depth, weight.row_step, weight.column_step, weight.block_size);
  for (size_t i = 1; i < parts.size(); ++i) {
    const schedule::View& view = step.inputs[i + 1];
    key +=
        Format(" {} {} {} ", ToString(view.dtype, view.shape), ToString(view.strides), view.offset);
    // Each plan folds small constants anew, so they are identified by value.
    const Storage& source = parts[i]->source();
    const bool is_small =
        std::ssize(source) <= ByteCount(view.dtype, prim::expr::Builder::kFoldLimit);
    key += is_small ? std::string(AsText(Loaded(source).bytes())) : Format("{}", source.id());
  }
  return key;
}

class NarrowTask {
 public:
  NarrowTask(const schedule::Step& step, std::span<Constant* const> parts)
      : step_(step),
        weight_(NarrowWeightOf(step)),
        kernel_(NarrowKernels(weight_.format)[0]),
        epilogue_(step) {
    const auto* conv = std::get_if<prim::IntegerConv>(&step.kernel);
    if (conv != nullptr && !IsPointwise(step, conv->window)) {
      window_.emplace(step, conv->window);
    }
    if (!parts.empty()) {
      panels_ = parts[0]->Packed(NarrowKey(step, weight_, parts), step.inputs[1], RecipeOf(parts));
      panels_->PackNow();
    }
  }

  void operator()(Addresses inputs, std::byte* output) const {
    std::shared_ptr<std::byte> packed_now;
    if (panels_ == nullptr) {
      WeightParts parts = {};
      std::ranges::copy(inputs.subspan(1, CountWeightInputs(step_)), parts.begin());
      packed_now = Allocate(weight_.PackedBytes(kernel_.width));
      PackNarrowPanels(weight_, parts, kernel_.width, packed_now.get());
    }
    const bool is_integer = weight_.format == NarrowFormat::kIntegers;
    NarrowOperands operands = {
        .rows = ElementCount(step_.output.shape) / weight_.columns,
        .left = inputs[0],
        .window = window_ ? &*window_ : nullptr,
        .left_is_signed = step_.inputs[0].dtype == DType::kInt8,
        .left_zero_point = is_integer ? *inputs[2] : std::byte{0},
        .rounds_to_float = step_.output.dtype != DType::kInt32,
        .panels = panels_ != nullptr ? panels_->Use() : packed_now.get(),
        .result = ByteWidth(step_.output.dtype) == kFloatBytes ? AsFloats(output) : nullptr,
        .post_ops = epilogue_.PostOpsAt(inputs)};
    const auto run_rest = [&](Block block, const float* sums) {
      epilogue_.RunRest(inputs, sums, output, block);
    };
    if (epilogue_.has_rest()) {
      operands.done = std::ref(run_rest);
    }
    RunNarrowGemm(weight_, operands, kernel_);
  }

 private:
  PackedWeight::Recipe RecipeOf(std::span<Constant* const> parts) const {
    std::vector<std::pair<Storage, int64_t>> parameters;
    for (size_t i = 1; i < parts.size(); ++i) {
      const schedule::View& view = step_.inputs[i + 1];
      parameters.emplace_back(parts[i]->source(), view.offset * ByteWidth(view.dtype));
    }
    const auto fill = [parameters, weight = weight_, width = kernel_.width](const std::byte* levels,
                                                                            std::byte* panels) {
      std::vector<Storage> loaded;
      WeightParts addresses = {levels};
      for (const auto& [source, offset] : parameters) {
        loaded.push_back(Loaded(source));
        addresses.at(loaded.size()) = loaded.back().bytes().data() + offset;
      }
      PackNarrowPanels(weight, addresses, width, panels);
    };
    return {weight_.PackedBytes(kernel_.width), fill, NarrowWordLocator(weight_, kernel_.width)};
  }

  const schedule::Step& step_;
  NarrowWeight weight_;
  const NarrowKernel& kernel_;
  std::optional<Taps> window_;
  Epilogue epilogue_;
  std::shared_ptr<PackedWeight> panels_;  // Null if the weight is no constant.
};

}  // namespace

bool HasNarrowWeight(const schedule::Step& step) {
  return schedule::IsAnyOf<prim::QuantizedMatMul, prim::IntegerMatMul, prim::IntegerConv>(step) ||
         (schedule::IsAnyOf<prim::MatMul>(step) && step.inputs[0].dtype != step.inputs[1].dtype);
}

size_t CountWeightInputs(const schedule::Step& step) {
  return schedule::IsAnyOf<prim::QuantizedMatMul>(step) ? OperandsOf(step).size() - 1 : 1;
}

Task MakeNarrowMatMul(const schedule::Step& step, std::span<Constant* const> parts) {
  return NarrowTask(step, parts);
}

}  // namespace gconv::cpu
