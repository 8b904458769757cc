// The steps of optimisers. After the rate and the count of steps come all the tensors of one kind,
// then all of the next, and the results are in the same order.

#include <array>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// What updates one tensor.
struct Step {
  Value rate;
  Value count;  // A float, like the rest.
  Value x;
  Value gradient;  // With the weight decay in it.
  std::vector<Value> state;

  Value IfStarted(Value later, Value first) const {
    return Select(Less(ScalarLike(count, 0), count), later, first);
  }
};

// Each returns the new tensor, then its new state.
std::vector<Value> Momentum(Call& call, const Step& step) {
  constexpr auto kModes = std::to_array<Choice<bool>>({{"standard", false}, {"nesterov", true}});
  const double alpha = call.Float("alpha", 0);
  const Value push = step.IfStarted(step.gradient * call.Float("beta", 1), step.gradient);
  const Value momentum = step.state[0] * alpha + push;
  const bool looks_ahead = Choose(call, "mode", "standard", kModes);
  return {step.x - step.rate * (looks_ahead ? step.gradient + momentum * alpha : momentum),
          momentum};
}

std::vector<Value> Adagrad(Call& call, const Step& step) {
  const Value rate = step.rate / (step.count * call.Float("decay_factor", 0) + 1);
  const Value squares = step.state[0] + step.gradient * step.gradient;
  return {step.x - rate * step.gradient / (Sqrt(squares) + call.Float("epsilon", 1e-6)), squares};
}

std::vector<Value> Adam(Call& call, const Step& step) {
  const double alpha = call.Float("alpha", 0.9);
  const double beta = call.Float("beta", 0.999);
  const auto correction = [&](double decay) {
    const Value count = Cast(step.count, DType::kFloat64);
    return Cast(-Apply(ElementwiseOp::kPow, {ScalarLike(count, decay), count}) + 1, step.x.dtype());
  };
  const Value rate =
      step.IfStarted(step.rate * Sqrt(correction(beta)) / correction(alpha), step.rate);
  const Value mean = step.state[0] * alpha + step.gradient * (1 - alpha);
  const Value squares = step.state[1] * beta + step.gradient * step.gradient * (1 - beta);
  const Value x = step.x - rate * mean / (Sqrt(squares) + call.Float("epsilon", 1e-6));
  return {x * (1 - call.Float("norm_coefficient_post", 0)), mean, squares};
}

template <std::vector<Value> (*Update)(Call&, const Step&), size_t StateCount>
Results Optimizer(Call& call) {
  const std::vector<Value> inputs = call.Inputs();
  constexpr size_t kKinds = 2 + StateCount;
  if (inputs.size() <= 2 || (inputs.size() - 2) % kKinds != 0) {
    Fail(ErrorCode::kBadFile, "it needs {} inputs for each tensor", kKinds);
  }
  const size_t count = (inputs.size() - 2) / kKinds;
  std::vector<Value> results((kKinds - 1) * count, inputs[0]);
  for (size_t i = 0; i < count; ++i) {
    const auto input = [&](size_t kind) { return inputs[2 + kind * count + i]; };
    const auto scalar = [&](size_t index) {
      return Cast(Reshape(inputs[index], {}), input(0).dtype());
    };
    Step step = {scalar(0), scalar(1), input(0),
                 input(1) + input(0) * call.Float("norm_coefficient", 0)};
    for (size_t kind = 2; kind < kKinds; ++kind) {
      step.state.push_back(input(kind));
    }
    const std::vector<Value> updated = Update(call, step);
    for (size_t kind = 0; kind < updated.size(); ++kind) {
      results[kind * count + i] = updated[kind];
    }
  }
  return results;
}

}  // namespace

const RuleTable kOptimizerRules = {
    {"Adagrad", Optimizer<Adagrad, 1>},
    {"Adam", Optimizer<Adam, 2>},
    {"Momentum", Optimizer<Momentum, 1>},
};

}  // namespace gconv::trace
