// Activations, with the bias that comes before them.

#include "trace/rules/activation.h"

#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

Value Biased(Call& call) {
  const std::optional<Value> bias = call.Optional(1);
  return bias ? Widen(call.Input(0)) + Widen(*bias) : Widen(call.Input(0));
}

template <Value (*Function)(Value)>
Results AfterBias(Call& call) {
  return Cast(Function(Biased(call)), call.Input(0).dtype());
}

// The second half of the last axis gates the first.
Value GateHalves(Value x) {
  const size_t last = Axis(-1, x.rank());
  const Value halves = SplitAxis(x, last, 2);
  return Pick(halves, last, 0) * ExactGelu(Pick(halves, last, 1));
}

Results QuickGelu(Call& call) {
  return Cast(Swish(Widen(call.Input(0)), call.Float("alpha", 1.702)), call.Input(0).dtype());
}

Results BiasAdd(Call& call) {
  return Cast(Biased(call) + Widen(call.Input(2)), call.Input(0).dtype());
}

}  // namespace

const RuleTable kFusedActivationRules = {
    {"BiasAdd", BiasAdd},
    {"BiasGelu", AfterBias<ExactGelu>},
    {"BiasSplitGelu", AfterBias<GateHalves>},
    {"FastGelu", AfterBias<TanhGelu>},
    {"Gelu", AfterBias<ExactGelu>},
    {"QuickGelu", QuickGelu},
};

}  // namespace gconv::trace
