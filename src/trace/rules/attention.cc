#include "trace/rules/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

constexpr size_t kHeadAxis = 1;
constexpr size_t kLengthAxis = 2;
constexpr size_t kLastAxis = 3;

// A mask that is too short masks out the keys past its end. Before opset 24, one of length 1
// repeats.
void ApplyMask(Call& call, Value mask, int64_t keys, AttentionBuilder& attention) {
  if (mask.dtype() == DType::kBool) {
    const Value zero = Scalar(call.builder(), DType::kFloat32, 0);
    mask = Select(mask, zero, ScalarLike(zero, -kInfinity));
  }
  mask = IsFloat(mask.dtype()) ? mask : Cast(mask, DType::kFloat32);
  const int64_t length = mask.rank() > 0 ? mask.shape().back() : keys;
  if (length < keys && (length != 1 || call.opset() >= 24)) {
    mask = Pad(mask, mask.rank() - 1, 0, keys - length, ScalarLike(mask, -kInfinity));
  }
  attention.Add(mask);
}

Value Stage(const AttentionBuilder& attention, int64_t mode) {
  constexpr std::array kStages = {&AttentionBuilder::Scores, &AttentionBuilder::CappedScores,
                                  &AttentionBuilder::BiasedScores, &AttentionBuilder::Weights};
  if (mode < 0 || mode >= std::ssize(kStages)) {
    Fail(ErrorCode::kUnsupported, "gconv does not know its output mode {}", mode);
  }
  return (attention.*kStages[mode])();
}

Results Attention(Call& call) {
  call.Ignore("softmax_precision");  // It is never less than f32.
  const Value query = SplitHeads(call.Input(0), call.Int("q_num_heads", 0));
  Value key = SplitHeads(call.Input(1), call.Int("kv_num_heads", 0));
  Value value = SplitHeads(call.Input(2), call.Int("kv_num_heads", 0));
  Value earlier = Integer(call.builder(), 0);  // How many keys come before the first query.
  if (call.Optional(4) || call.Optional(5)) {
    key = Append(WithRank(call.Input(4), 4), key, kLengthAxis);
    value = Append(WithRank(call.Input(5), 4), value, kLengthAxis);
    earlier = IntegerLike(earlier, call.Input(4).shape()[kLengthAxis]);
  }
  const auto scale = call.Has("scale") ? std::optional(call.Float("scale", 0)) : std::nullopt;
  AttentionBuilder attention(query, key, value, scale, call.Float("softcap", 0));

  const int64_t keys = key.shape()[kLengthAxis];
  if (const std::optional<Value> mask = call.Optional(3)) {
    ApplyMask(call, *mask, keys, attention);
  }
  if (const std::optional<Value> given = call.Optional(6)) {
    // With a KV cache that is kept outside, the queries are the last of the keys that count.
    const Value counts = AlongAxis(CheckPositions(*given, keys + 1), 0, 4);
    attention.Limit(counts);
    earlier = counts - IntegerLike(counts, query.shape()[kLengthAxis]);
  }
  if (call.Flag("is_causal") && call.Optional(6)) {
    attention.Limit(attention.QueryPositions() + earlier + 1);
  } else if (call.Flag("is_causal")) {
    attention.Mask(Less(attention.QueryPositions() + earlier, attention.KeyPositions()),
                   -kInfinity);
  }

  const Value result = attention.Result();
  std::vector results = {call.Input(0).rank() == 4 ? result : JoinHeads(result), key, value};
  const int64_t mode = call.Int("qk_matmul_output_mode", 0);
  if (call.HasOutput(3)) {
    results.push_back(Cast(Stage(attention, mode), query.dtype()));
  }
  return results;
}

Results RotaryEmbedding(Call& call) {
  const Value x = SplitHeads(call.Input(0), call.Int("num_heads", 0));
  const int64_t size = call.Int("rotary_embedding_dim", 0);
  const auto angles = [&](size_t input) {
    const std::optional<Value> positions = call.Optional(3);
    const Value table = positions ? LookUpRows(call.Input(input), *positions) : call.Input(input);
    return Slice(WithRank(table, 3), 2, 0, (size != 0 ? size : x.shape()[kLastAxis]) / 2);
  };
  const Value cosines = angles(1);
  const Value result = ApplyRotaryEmbedding(x, cosines, angles(2), call.Flag("interleaved"));
  return call.Input(0).rank() == 4 ? result : JoinHeads(result);
}

}  // namespace

Value SplitHeads(Value x, int64_t heads) {
  return x.rank() == 4 ? x : Permute(SplitAxis(WithRank(x, 3), 2, heads), {0, 2, 1, 3});
}

Value JoinHeads(Value x) {
  return MergeAxes(Permute(x, {0, 2, 1, 3}), 2);
}

Value ApplyRotaryEmbedding(Value x, Value cosines, Value sines, bool interleaved) {
  const int64_t pairs = WithRank(cosines, 3).shape()[2];
  const int64_t step = interleaved ? 2 : 1;
  const Value real = Widen(Slice(x, kLastAxis, 0, pairs, step));
  const Value imaginary = Widen(Slice(x, kLastAxis, interleaved ? 1 : pairs, pairs, step));
  const auto in_heads = [&](Value table) {
    return BroadcastTo(InsertAxis(Cast(WithRank(table, 3), real.dtype()), kHeadAxis), real.shape());
  };
  const Value cosine = in_heads(cosines);
  const Value sine = in_heads(sines);
  const Value first = Cast(real * cosine - imaginary * sine, x.dtype());
  const Value second = Cast(real * sine + imaginary * cosine, x.dtype());
  const Value rest = Slice(x, kLastAxis, 2 * pairs, x.shape()[kLastAxis] - 2 * pairs);
  if (!interleaved) {
    return prim::expr::Concat(std::array{first, second, rest}, kLastAxis);
  }
  const Value woven = Append(InsertAxis(first, 4), InsertAxis(second, 4), 4);
  return Append(MergeAxes(woven, kLastAxis), rest, kLastAxis);
}

AttentionBuilder::AttentionBuilder(Value query, Value key, Value value, std::optional<double> scale,
                                   double cap)
    : query_(WithRank(query, 4)),
      key_(WithRank(key, 4)),
      value_(WithRank(value, 4)),
      scale_(scale.value_or(1 / std::sqrt(std::max<int64_t>(query.shape()[kLastAxis], 1)))),
      cap_(cap) {
  const Shape& keys = key.shape();
  if (!IsFloat(query.dtype()) || keys[0] != query.shape()[0] || keys[kHeadAxis] == 0 ||
      query.shape()[kHeadAxis] % keys[kHeadAxis] != 0 ||
      keys[kLastAxis] != query.shape()[kLastAxis] ||
      !std::equal(keys.begin(), keys.end() - 1, value.shape().begin())) {
    Fail(ErrorCode::kInvalidInput, "its query {}, key {} and value {} do not fit", ToString(query),
         ToString(key), ToString(value));
  }
}

Value AttentionBuilder::QueryPositions() const {
  return Positions(query_.builder(), ScoresShape(), kLengthAxis);
}

Value AttentionBuilder::KeyPositions() const {
  return Positions(query_.builder(), ScoresShape(), kLastAxis);
}

void AttentionBuilder::Add(Value bias) {
  bias_ = Plus(Cast(AgainstScores(bias), ScoresDType()), bias_);
}

void AttentionBuilder::Mask(Value where, double bias) {
  const Value zero = Scalar(where.builder(), ScoresDType(), 0);
  bias_ = Select(AgainstScores(where), ScalarLike(zero, bias), bias_.value_or(zero));
}

void AttentionBuilder::Limit(Value lengths) {
  lengths = AgainstScores(lengths);
  lengths_ = lengths_ ? Min(*lengths_, lengths) : lengths;
}

void AttentionBuilder::AddSinks(Value scores) {
  bias_ = LimitedBias();
  lengths_.reset();
  Shape shape = ScoresShape();
  const Value sinks = AlongAxis(Cast(scores, ScoresDType()), kHeadAxis, 4);
  const Value bias = BroadcastTo(bias_.value_or(ScalarLike(sinks, 0)), shape);
  shape[kLastAxis] = 1;
  bias_ = Append(bias, BroadcastTo(sinks, shape), kLastAxis);
  key_ = PadWithZeros(key_, kLengthAxis, 0, 1);
  value_ = PadWithZeros(value_, kLengthAxis, 0, 1);
}

Value AttentionBuilder::Scores() const {
  return MatMul(Widen(query_), Permute(ForEachQueryHead(key_), {0, 1, 3, 2})) * scale_;
}

Value AttentionBuilder::CappedScores() const {
  return cap_ > 0 ? Apply(ElementwiseOp::kTanh, {Scores() / cap_}) * cap_ : Scores();
}

Value AttentionBuilder::BiasedScores() const {
  return Plus(CappedScores(), LimitedBias());
}

Value AttentionBuilder::Weights() const {
  const Value weights = Softmax(BiasedScores(), kLastAxis, false);
  const std::optional<Value> bias = LimitedBias();
  if (!bias) {
    return weights;
  }
  const Value peak = ReduceAlong(*bias, Reduction::kMax, kLastAxis);
  return Select(Equal(peak, ScalarLike(peak, -kInfinity)), ScalarLike(weights, 0), weights);
}

Value AttentionBuilder::ApplyWeights(Value weights) const {
  return Cast(
      MatMul(Cast(WithShape(weights, ScoresShape()), ScoresDType()), ForEachQueryHead(value_)),
      query_.dtype());
}

Value AttentionBuilder::Result() const {
  const bool fusable = ScoresDType() == DType::kFloat32 && key_.dtype() == query_.dtype() &&
                       value_.dtype() == query_.dtype() && query_.count() > 0 && value_.count() > 0;
  return fusable ? Fused() : ApplyWeights(Weights());
}

Shape AttentionBuilder::ScoresShape() const {
  Shape shape = query_.shape();
  shape[kLastAxis] = key_.shape()[kLengthAxis];
  return shape;
}

DType AttentionBuilder::ScoresDType() const {
  return query_.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Value AttentionBuilder::AgainstScores(Value x) const {
  if (prim::expr::BroadcastShapes(x.shape(), ScoresShape()) != ScoresShape()) {
    Fail(ErrorCode::kInvalidInput, "{} is no mask for scores of shape {}", ToString(x),
         gconv::ToString(ScoresShape()));
  }
  return Reshape(x, prim::expr::BroadcastShapes(x.shape(), {1, 1, 1, 1}));
}

Value AttentionBuilder::ForEachQueryHead(Value x) const {
  const int64_t heads_per_group = query_.shape()[kHeadAxis] / x.shape()[kHeadAxis];
  return RepeatEach(Cast(x, ScoresDType()), kHeadAxis, heads_per_group);
}

std::optional<Value> AttentionBuilder::LimitedBias() const {
  if (!lengths_) {
    return bias_;
  }
  const Value zero = Scalar(query_.builder(), ScoresDType(), 0);
  return Select(Less(KeyPositions(), *lengths_), bias_.value_or(zero),
                ScalarLike(zero, -kInfinity));
}

Value AttentionBuilder::Fused() const {
  using Kind = prim::ScoreMod::Kind;
  prim::Attention attention = {{{Kind::kScale, cap_ > 0 ? scale_ / cap_ : scale_}}};
  if (cap_ > 0) {
    attention.score_mods.push_back({Kind::kTanh});
    attention.score_mods.push_back({Kind::kScale, cap_});
  }
  if (bias_ || lengths_) {
    attention.guard = prim::MaskedRowGuard::kZeroMaskedRows;
  }
  std::vector operands = {query_, key_, value_};
  Shape shape = ScoresShape();
  if (bias_) {
    attention.score_mods.push_back({Kind::kAdd});
    operands.push_back(BroadcastTo(*bias_, shape));
  }
  if (lengths_) {
    attention.has_lengths = true;
    operands.push_back(
        BroadcastTo(Pick(*lengths_, kLastAxis, 0), {shape.begin(), shape.end() - 1}));
  }
  shape[kLastAxis] = value_.shape()[kLastAxis];
  return query_.builder().Add(std::move(attention), operands, {query_.dtype(), shape});
}

const RuleTable kAttentionRules = {
    {"Attention", Attention},
    {"RotaryEmbedding", RotaryEmbedding},
};

}  // namespace gconv::trace
