#include <limits>
#include <optional>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"
#include "lower/translator.h"

namespace gconv::lower {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Repeats each head of the keys or values for the group of query heads that shares it.
Value RepeatKeyValueHeads(Value x, Value query) {
  const Value heads = SizeOf(x, -3);
  if (heads.AsInt() == 0) {
    Fail(ErrorCode::kBadFile, "grouped attention needs at least one head");
  }
  return RepeatEach(x, -3, SizeOf(query, -3) / heads);
}

// The additive attention mask, if there is any.
std::optional<Value> Bias(std::optional<Value> mask, bool is_causal, Value scores) {
  const Value zero = ScalarLike(scores, 0);
  const Value masked = ScalarLike(scores, kMasked);
  if (mask) {
    mask = mask->dtype() == DType::kBool ? Where(*mask, zero, masked) : Cast(*mask, scores.dtype());
  }
  if (!is_causal) {
    return mask;
  }
  const Value is_later = Less(Unsqueeze(Iota(SizeOf(scores, -2)), {1}), Iota(SizeOf(scores, -1)));
  return Where(is_later, masked, mask.value_or(zero));
}

Results ScaledDotProductAttention(Call& call) {
  const Value original_query = call.Tensor(0, "query");
  const Value query = Upcast(original_query);
  Value key = call.Tensor(1, "key");
  Value value = call.Tensor(2, "value");
  const std::optional<Value> mask = call.OptionalTensor(3, "attn_mask");
  if (call.Float(4, "dropout_p", 0) != 0) {
    Fail(ErrorCode::kUnsupported, "attention with dropout is random; export in eval mode");
  }
  if (call.Flag(kKeyword, "enable_gqa", false)) {
    key = RepeatKeyValueHeads(key, query);
    value = RepeatKeyValueHeads(value, query);
  }
  // These come last, so that a fused kernel can take all three operands in half precision.
  key = Upcast(key);
  value = Upcast(value);
  const Value scale = call.Has(kKeyword, "scale")
                          ? Cast(call.TensorOrNumber(kKeyword, "scale").value, query.dtype())
                          : 1 / Op("Sqrt", {CountAlong(query, {-1})});
  const Value scores = Op("MatMul", {query, SwapAxes(key, -2, -1)}) * scale;
  const std::optional<Value> bias = Bias(mask, call.Flag(5, "is_causal", false), scores);
  const Value weights = Op("Softmax", {bias ? scores + *bias : scores}, {{"axis", -1}});
  Value result = Op("MatMul", {weights, value});
  if (mask) {
    // A fully masked row gives zeros, where Softmax has given NaN.
    const Value best = Reduce("ReduceMax", *bias, {-1}, true);
    result = Where(Equal(best, ScalarLike(best, kMasked)), ScalarLike(result, 0), result);
  }
  return Cast(result, original_query.dtype());
}

// As PyTorch's eager form, this asks the mask's function about every score, and reads no blocks.
Results FlexAttention(Call& call) {
  const Value query = Upcast(call.Tensor(0, "query"));
  const Value key = Upcast(RepeatKeyValueHeads(call.Tensor(1, "key"), query));
  const Value value = Upcast(RepeatKeyValueHeads(call.Tensor(2, "value"), query));
  const Value raw = Op("MatMul", {query, SwapAxes(key, -2, -1)}) * call.Float(5, "scale");
  call.Ignore(6, "kernel_options");

  const auto apply = [&](const ir::Datum* function, std::vector<Value> inputs, size_t position) {
    const auto* blocks = function != nullptr ? function->As<ir::Collection>() : nullptr;
    function = blocks != nullptr && !blocks->items.empty() ? &blocks->items.back() : function;
    if (function == nullptr || !function->Is<ir::GraphId>()) {
      Fail(ErrorCode::kBadFile, "it lacks a function for its scores or its mask");
    }
    for (const int64_t axis : AxesFrom(raw)) {
      inputs.push_back(AlongAxis(Cast(Iota(SizeOf(raw, axis)), DType::kInt32), axis, raw.rank()));
    }
    return call.translator().TranslateForEachElement(std::get<ir::GraphId>(*function), inputs,
                                                     call.Tensors(position, "buffers"));
  };
  const Value masked = ScalarLike(raw, kMasked);
  const Value changed = Cast(apply(call.Find(3, "score_mod"), {raw}, 7), raw.dtype());
  const Value scores =
      Where(apply(call.Find(4, "block_mask"), {}, 8), Expand(changed, SizesOf(raw)), masked);
  const Value result = Op("MatMul", {Op("Softmax", {scores}, {{"axis", -1}}), value});
  const Value is_masked_row = Equal(Reduce("ReduceMax", scores, {-1}, true), masked);
  return Cast(Where(is_masked_row, ScalarLike(result, 0), result), call.Self().dtype());
}

}  // namespace

std::vector<RuleRow> AttentionRules() {
  return {
      {"higher_order::flex_attention", FlexAttention},
      {"scaled_dot_product_attention", ScaledDotProductAttention},
  };
}

}  // namespace gconv::lower
