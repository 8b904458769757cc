// LinearAttention. Each head keeps a matrix that maps keys to values, and the steps that update it
// are unrolled.

#include <array>
#include <cmath>

#include "trace/rules/arguments.h"
#include "trace/rules/attention.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

struct Update {
  bool decays;
  bool corrects;  // Whether it writes only the difference from what the key recalls already.
};

constexpr auto kUpdates = std::to_array<Choice<Update>>({
    {"linear", {false, false}},
    {"gated", {true, false}},
    {"delta", {false, true}},
    {"gated_delta", {true, true}},
});

Value MatrixTranspose(Value x) {
  return Permute(x, {0, 1, 3, 2});
}

Results LinearAttention(Call& call) {
  call.Ignore("chunk_size");  // A hint.
  const Update update = Choose(call, "update_rule", "gated_delta", kUpdates);
  const int64_t groups = call.Int("kv_num_heads");
  const auto in_heads = [&](size_t input, int64_t heads) {
    return SplitHeads(Widen(WithRank(call.Input(input), 3)), heads);
  };
  // [batch, groups, heads per group, length, size]
  const Value query = SplitAxis(in_heads(0, call.Int("q_num_heads")), 1, groups);
  const int64_t batch = query.shape()[0];
  const int64_t length = query.shape()[3];
  const int64_t size = query.shape()[4];
  const Value key = WithShape(in_heads(1, groups), {batch, groups, length, size});
  const int64_t width = in_heads(2, groups).shape()[3];
  const Value value = WithShape(in_heads(2, groups), {batch, groups, length, width});
  std::optional<Value> decay;
  std::optional<Value> rate;
  if (update.decays) {
    decay = BroadcastTo(Apply(ElementwiseOp::kExp, {in_heads(4, groups)}), key.shape());
  }
  if (update.corrects) {
    rate = BroadcastTo(in_heads(5, WithRank(call.Input(5), 3).shape()[2]), value.shape());
  }

  const Shape shape = {batch, groups, size, width};
  const Value past = call.Optional(3).value_or(ZerosLike(call.Input(0), shape));
  Value state = Cast(WithShape(past, shape), key.dtype());
  std::vector rows = {ZerosLike(state, {batch, groups, query.shape()[2], 0, width})};
  for (int64_t time = 0; time < length; ++time) {
    const auto now = [&](Value x) { return Slice(x, 2, time, 1); };
    state = decay ? state * MatrixTranspose(now(*decay)) : state;
    const Value written = rate ? now(*rate) * (now(value) - MatMul(now(key), state)) : now(value);
    state = state + MatrixTranspose(now(key)) * written;
    rows.push_back(InsertAxis(MatMul(Pick(query, 3, time), state), 3));
  }
  const double scale = call.Float("scale", 0);
  const Value result = prim::expr::Concat(rows, 3) * (scale != 0 ? scale : 1 / std::sqrt(size));
  return std::vector{Cast(JoinHeads(MergeAxes(result, 1)), call.Input(0).dtype()),
                     Cast(state, past.dtype())};
}

}  // namespace

const RuleTable kLinearAttentionRules = {{"LinearAttention", LinearAttention}};

}  // namespace gconv::trace
