// onnxruntime's quantised LSTM, attention and embedding.

#include <vector>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/microsoft/attention.h"
#include "trace/rules/quantized/exact.h"
#include "trace/rules/recurrent.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// The whole input is quantised once, and the hidden state of the whole batch at each step.
Results DynamicQuantizeLstm(Call& call) {
  const int64_t columns = 4 * Positive(call.Int("hidden_size"), "width");
  const int64_t directions = call.String("direction", "forward") == "bidirectional" ? 2 : 1;
  // Each direction's part of the input's weight, and then of the recurrence's.
  std::vector<QuantizedTensor> parts;
  for (const size_t input : {1, 2}) {
    const Value levels = WithRank(call.Input(input), 3);
    WithShape(levels, {directions, levels.shape()[1], columns});
    const QuantParams params = ReadOperand(call, input, 6 + 2 * input, 7 + 2 * input).params;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const auto part = [&](Value x) { return x.rank() == 0 ? x : Pick(x, 0, direction); };
      parts.push_back({part(levels), params.Arranged(part)});
    }
  }
  return LstmWith(call, [&](Value x, size_t input, int64_t direction) {
    return ExactMatMul(QuantizeDynamically(x), parts[(input - 1) * directions + direction]).Real();
  });
}

Results QAttention(Call& call) {
  RequireOff(call, "past_present_share_buffer");
  RequireOff(call, "do_rotary");
  const Value bias = call.Input(2);
  const Value product = ExactMatMul(ReadOperand(call, 0, 3, 6), ReadOperand(call, 1, 4, 7)).Real();
  const Value projected = Cast(PlusBias(product, bias), bias.dtype());
  return AttendProjected(call, projected, call.Optional(5), call.Optional(8), std::nullopt);
}

Results QEmbedLayerNorm(Call& call) {
  // Inputs 2 to 6 are levels. All their scales come later, and then all their zero points.
  const auto real = [&](size_t input, std::optional<Value> indices = std::nullopt) {
    const auto [table, params] = ReadOperand(call, input, input + 6, input + 11);
    return Dequantize(indices ? LookUpRows(table, *indices) : table, params);
  };
  const Value ids = WithRank(call.Input(0), 2);
  Value sum = real(2, ids) + real(3, Iota(call.builder(), ids.shape()[1]));
  if (call.Optional(1) || call.Optional(4)) {
    sum = sum + real(4, WithShape(call.Input(1), ids.shape()));
  }
  const Value result = Norm(sum, 2, real(5), real(6), {call.Float("epsilon", 1e-12), true});
  return std::vector{result, CountUnmaskedTokens(call.Optional(7), ids)};
}

}  // namespace

const RuleTable kMicrosoftQuantizedLayerRules = {
    {"DynamicQuantizeLSTM", DynamicQuantizeLstm},
    {"QAttention", QAttention},
    {"QEmbedLayerNormalization", QEmbedLayerNorm},
};

}  // namespace gconv::trace
