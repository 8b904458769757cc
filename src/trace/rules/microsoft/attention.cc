#include "trace/rules/microsoft/attention.h"

#include <array>
#include <limits>

#include "trace/rules/arguments.h"
#include "trace/rules/attention.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// The query, key and value, in heads.
using Operands = std::array<Value, 3>;

// A mask has a flag for each key, or else each row's end and then perhaps each row's start.
Value MaskedKeys(Value mask, int64_t batch, Value keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Value flags = InsertAxis(mask.rank() == 2 ? InsertAxis(mask, 1) : mask, 1);
    return Not(Less(ScalarLike(flags, 0), flags));
  }
  if (mask.rank() != 1 || (mask.count() != batch && mask.count() != 2 * batch)) {
    Fail(ErrorCode::kUnsupported, "gconv does not support the mask {} for a batch of {}",
         ToString(mask), batch);
  }
  const auto limits = [&](int64_t first) {
    return AlongAxis(Cast(Slice(mask, 0, first, batch), DType::kInt64), 0, 4);
  };
  const Value is_late = Not(Less(keys, limits(0)));
  return mask.count() == batch ? is_late
                               : Apply(ElementwiseOp::kOr, {is_late, Less(keys, limits(batch))});
}

// The first `past` keys come before the first query.
AttentionBuilder Prepare(Call& call, const Operands& operands, int64_t past,
                         std::optional<Value> mask, std::optional<Value> bias) {
  const auto& [query, key, value] = operands;
  AttentionBuilder attention(query, key, value, ReadAttentionScale(call));
  const double filter = call.Float("mask_filter_value", -10000);
  if (mask) {
    attention.Mask(MaskedKeys(*mask, query.shape()[0], attention.KeyPositions()), filter);
  }
  if (call.Flag("unidirectional") && query.shape()[2] > 1) {
    const Value rows = attention.QueryPositions();
    attention.Mask(Less(rows + IntegerLike(rows, past), attention.KeyPositions()),
                   std::numeric_limits<float>::lowest());
  }
  if (bias) {
    attention.Add(*bias);
  }
  return attention;
}

Results Attention(Call& call) {
  RequireOff(call, "past_present_share_buffer");
  RequireOff(call, "do_rotary");
  call.Ignore("rotary_embedding_dim");
  const Value projected = Plus(MatMul(call.Input(0), call.Input(1)), call.Optional(2));
  return AttendProjected(call, projected, call.Optional(3), call.Optional(4), call.Optional(5));
}

// Operands may come packed as [batch, length, heads, 2 or 3, size]. Keys and values that come in
// heads have their bias already.
Operands ReadOperands(Call& call) {
  const int64_t heads = call.Int("num_heads");
  const bool all_packed = call.Input(0).rank() == 5;
  const bool pair_packed = !all_packed && call.Input(1).rank() == 5;
  const std::optional<Value> bias = call.Optional(3);
  int64_t bias_start = 0;
  const auto operand = [&](int64_t index) {
    const bool packed = all_packed || (pair_packed && index > 0);
    const int64_t source = all_packed ? 0 : 1;
    Value x =
        packed ? MergeAxes(Pick(call.Input(source), 3, index - source), 2) : call.Input(index);
    if (bias && x.rank() == 3) {
      x = x + Slice(WithRank(*bias, 1), 0, bias_start, x.shape()[2]);
      bias_start += x.shape()[2];
    }
    return SplitHeads(x, heads);
  };
  return {operand(0), operand(1), operand(2)};
}

Results MultiHeadAttention(Call& call) {
  Operands operands = ReadOperands(call);
  auto& [query, key, value] = operands;
  int64_t past = 0;
  if (call.Optional(6) || call.Optional(7)) {
    key = Append(WithRank(call.Input(6), 4), key, 2);
    value = Append(WithRank(call.Input(7), 4), value, 2);
    past = call.Input(6).shape()[2];
  }
  const AttentionBuilder attention =
      Prepare(call, operands, past, call.Optional(4), call.Optional(5));
  std::vector results = {JoinHeads(attention.Result()), key, value};
  if (call.HasOutput(3)) {
    results.push_back(Cast(attention.BiasedScores(), query.dtype()));
  }
  return results;
}

// If only one position is given, it is that of the first token.
Results RotaryEmbedding(Call& call) {
  RequireOff(call, "is_packed_batching");
  if (call.Float("scale", 1) != 1) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its scale");
  }
  const Value given = call.Input(0);
  const Shape& table = WithRank(call.Input(2), 2).shape();
  const int64_t size = call.Int("rotary_embedding_dim", 0);
  const int64_t pairs = Positive(size != 0 ? size / 2 : table[1], "number of angles");
  const int64_t heads = call.Int("num_heads", 0);
  const Value x =
      SplitHeads(given, heads != 0 ? heads : given.shape()[Axis(-1, given.rank())] / (2 * pairs));

  Value positions = call.Input(1);
  if (positions.rank() < 2) {
    positions = Reshape(positions, {1, 1}) + Iota(call.builder(), x.shape()[2]);
  }
  positions = CheckPositions(positions, table[0]);
  const auto angles = [&](size_t input) {
    return Slice(Take(WithShape(call.Input(input), table), positions, 0), 2, 0, pairs);
  };
  const Value cosines = angles(2);
  const Value result = ApplyRotaryEmbedding(x, cosines, angles(3), call.Flag("interleaved"));
  return given.rank() == 4 ? result : JoinHeads(result);
}

}  // namespace

std::optional<double> ReadAttentionScale(Call& call) {
  const double scale = call.Float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value CountUnmaskedTokens(std::optional<Value> mask, Value ids) {
  const Value flags = WithShape(mask.value_or(ZerosLike(ids, ids.shape())), ids.shape());
  const Value kept = Cast(Equal(flags, ScalarLike(flags, 1)), DType::kFloat32);
  return Cast(Pick(ReduceAlong(kept, Reduction::kSum, 1), 1, 0), DType::kInt32);
}

Results AttendProjected(Call& call, Value projected, std::optional<Value> mask,
                        std::optional<Value> past, std::optional<Value> bias) {
  const int64_t total = WithRank(projected, 3).shape()[2];
  const Shape sizes = call.Ints("qkv_hidden_sizes").value_or(Shape(3, total / 3));
  int64_t start = 0;
  const auto next = [&](size_t index) {
    const Value part = Slice(projected, 2, start, index < sizes.size() ? sizes[index] : -1);
    start += sizes[index];
    return SplitHeads(part, call.Int("num_heads"));
  };
  Operands operands = {next(0), next(1), next(2)};
  auto& [query, key, value] = operands;
  if (start != total) {
    Fail(ErrorCode::kInvalidInput, "{} does not hold a query, key and value", ToString(projected));
  }

  // The keys and the values of the past, and of the present, are stacked.
  std::optional<Value> present;
  if (past || call.HasOutput(1)) {
    present = Append(InsertAxis(key, 0), InsertAxis(value, 0), 0);
  }
  if (past) {
    present = Append(WithRank(*past, 5), *present, 3);
    key = Pick(*present, 0, 0);
    value = Pick(*present, 0, 1);
  }
  const int64_t past_length = key.shape()[2] - query.shape()[2];
  const Value result = JoinHeads(Prepare(call, operands, past_length, mask, bias).Result());
  return present ? std::vector{result, *present} : std::vector{result};
}

const RuleTable kFusedAttentionRules = {
    {"Attention", Attention},
    {"MultiHeadAttention", MultiHeadAttention},
    {"RotaryEmbedding", RotaryEmbedding},
};

}  // namespace gconv::trace
