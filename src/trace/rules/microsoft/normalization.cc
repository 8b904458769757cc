// Norms, with the sums that come before them.

#include "trace/rules/normalization.h"

#include "trace/rules/activation.h"
#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/microsoft/attention.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

constexpr double kBertEpsilon = 1e-12;

Value NormalizeRows(Value x, Value scale, std::optional<Value> shift, const prim::Norm& norm) {
  return Norm(x, Axis(-1, x.rank()), Cast(scale, x.dtype()),
              Cast(shift.value_or(ScalarLike(x, 0)), x.dtype()), norm);
}

// The simplified form takes no mean away, and has no shift among its inputs.
template <bool Center>
Results SkipLayerNorm(Call& call) {
  const DType dtype = call.Input(0).dtype();
  const Value sum =
      PlusBias(PlusBias(Widen(call.Input(0)), call.Optional(Center ? 4 : 3)), call.Optional(1));
  const prim::Norm norm = {call.Float("epsilon", kBertEpsilon), Center};
  const std::optional<Value> shift = Center ? call.Optional(3) : std::nullopt;
  const Value result = Cast(NormalizeRows(sum, call.Input(2), shift, norm), dtype);
  if (call.output_count() == 1) {
    return result;
  }
  const Statistics statistics = StatisticsOf(sum, AxesFrom(sum.rank() - 1, sum.rank()), Center);
  return std::vector{result, Cast(statistics.mean, DType::kFloat32),
                     Cast(statistics.Gain(norm.epsilon), DType::kFloat32), Cast(sum, dtype)};
}

Results SimplifiedLayerNorm(Call& call) {
  const DType stash = ReadDType(call, "stash_type", DType::kFloat32);
  const Value x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", -1), x.rank());
  const prim::Norm norm = {call.Float("epsilon", 1e-5), false};
  const Value scale = call.Input(1);
  const Value wide = scale.dtype() == x.dtype() ? x : Widen(x);
  const Value result =
      Cast(Norm(wide, axis, Cast(scale, wide.dtype()), ScalarLike(wide, 0), norm), scale.dtype());
  if (!call.HasOutput(1)) {
    return result;
  }
  const Statistics statistics = StatisticsOf(Widen(x), AxesFrom(axis, x.rank()), false);
  return std::vector{result, Cast(statistics.Gain(norm.epsilon), stash)};
}

Results EmbedLayerNorm(Call& call) {
  call.Ignore("mask_index_type");
  const Value ids = WithRank(call.Input(0), 2);
  Value sum = Widen(LookUpRows(call.Input(2), ids));
  const std::optional<Value> positions = call.Optional(8);
  sum = sum + Widen(positions ? LookUpRows(call.Input(3), *positions)
                              : Slice(WithRank(call.Input(3), 2), 0, 0, ids.shape()[1]));
  if (call.Optional(1) || call.Optional(4)) {
    sum = sum + Widen(LookUpRows(call.Input(4), call.Input(1)));
  }
  const Value result =
      NormalizeRows(sum, call.Input(5), call.Input(6), {call.Float("epsilon", kBertEpsilon), true});
  const DType dtype = call.Input(2).dtype();
  return std::vector{Cast(result, dtype), CountUnmaskedTokens(call.Optional(7), ids),
                     Cast(sum, dtype)};
}

// With a skip, the second result is the sum that was normalised.
Results GroupNorm(Call& call) {
  const Value x = WithRank(call.Input(0), 4);
  const size_t channel_axis = call.Flag("channels_last", true) ? 3 : 1;
  Value sum = Widen(x);
  if (const std::optional<Value> skip = call.Optional(3)) {
    Shape shape = skip->shape();
    if (shape.size() == 2) {
      shape.insert(channel_axis == 1 ? shape.end() : shape.begin() + 1, 2, 1);
    }
    sum = sum + BroadcastTo(Reshape(Widen(*skip), shape), x.shape());
  }
  if (const std::optional<Value> bias = call.Optional(4)) {
    sum = sum + BroadcastTo(AlongAxis(Widen(*bias), channel_axis, 4), x.shape());
  }
  Value result =
      NormalizeGroups(MoveAxis(sum, channel_axis, 1), call.Int("groups"), x.shape()[channel_axis],
                      call.Input(1), call.Input(2), call.Float("epsilon", 1e-5));
  const int64_t activation = call.Int("activation");
  if (activation != 0 && activation != 1) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its activation {}", activation);
  }
  result = MoveAxis(activation == 1 ? Swish(result, 1) : result, 1, channel_axis);
  return std::vector{Cast(result, x.dtype()), Cast(sum, x.dtype())};
}

}  // namespace

const RuleTable kFusedNormalizationRules = {
    {"EmbedLayerNormalization", EmbedLayerNorm},
    {"GroupNorm", GroupNorm},
    {"SkipGroupNorm", GroupNorm},
    {"SkipLayerNormalization", SkipLayerNorm<true>},
    {"SkipSimplifiedLayerNormalization", SkipLayerNorm<false>},
};

const RuleTable kUnofficialRules = {{"SimplifiedLayerNormalization", SimplifiedLayerNorm}};

}  // namespace gconv::trace
