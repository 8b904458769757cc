#include <limits>
#include <optional>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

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

}  // namespace

std::vector<RuleRow> AttentionRules() {
  return {
      {"scaled_dot_product_attention", ScaledDotProductAttention},
  };
}

}  // namespace gconv::lower
