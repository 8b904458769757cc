// FlexAttention, which passes the scores, and the weights, through graphs of its own.

#include "trace/rules/arguments.h"
#include "trace/rules/attention.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"
#include "trace/tracer.h"

namespace gconv::trace {
namespace {

Value Modify(Call& call, std::string_view attribute, Value x) {
  const ir::Graph* graph = call.Graph(attribute);
  if (graph == nullptr) {
    return x;
  }
  if (graph->inputs.size() != 1 || graph->results.size() != 1) {
    Fail(ErrorCode::kBadFile, "its {} must have one input and one output", attribute);
  }
  const auto refuse = [&](std::string_view what) {
    Fail(ErrorCode::kUnsupported, "gconv does not support a {} that {}", attribute, what);
  };
  Tracer tracer(call.scope(), call.builder(), [&](ir::ValueId id) -> std::optional<Traced> {
    if (!call.scope().FindWeight(id)) {
      refuse("reads a value from outside");
    }
    return std::nullopt;
  });
  tracer.Bind(graph->inputs[0], x);
  try {
    for (const ir::Node& node : graph->nodes) {
      tracer.Trace(node);
    }
  } catch (const NeedsElements&) {
    refuse("has shapes that depend on data");
  } catch (const NeedsHost&) {
    refuse("has control flow");
  }
  const Traced result = Required(tracer.Find(graph->results[0].value), "result");
  if (!std::holds_alternative<Value>(result)) {
    refuse("gives no tensor");
  }
  return WithShape(std::get<Value>(result), x.shape());
}

Results FlexAttention(Call& call) {
  const auto scale = call.Has("scale") ? std::optional(call.Float("scale", 0)) : std::nullopt;
  const AttentionBuilder attention(call.Input(0), call.Input(1), call.Input(2), scale);
  const DType precision = ReadDType(call, "softmax_precision", Widen(call.Input(0)).dtype());
  const Value scores = Modify(call, "score_mod", Cast(attention.Scores(), precision));
  return attention.ApplyWeights(Modify(call, "prob_mod", Softmax(scores, 3, false)));
}

}  // namespace

const RuleTable kFlexAttentionRules = {{"FlexAttention", FlexAttention}};

}  // namespace gconv::trace
