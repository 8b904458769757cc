// Branches and loops.

#include <algorithm>

#include "base/error.h"
#include "lower/rules/rules.h"
#include "lower/translator.h"

namespace gconv::lower {
namespace {

Value ToPredicate(Value x) {
  return Cast(Reshape(x, Shape()), DType::kBool);
}

Results Cond(Call& call) {
  const Value predicate = ToPredicate(call.Tensor(0, "predicate"));
  const auto branch = [&](std::string_view name) {
    return call.emitter().AddRegion(
        {}, [&](const auto&) { return call.translator().Translate(call.Region(name)); });
  };
  const Region then = branch("then");
  const Region otherwise = branch("otherwise");
  return If(predicate, then, otherwise);
}

// ONNX's Loop is given its first condition and computes each later one in its body, so the
// condition is written twice.
Results WhileLoop(Call& call) {
  Translator& translator = call.translator();
  const ir::GraphId condition = call.Region("condition");
  for (const ir::Node& node : translator.function().graphs[condition].nodes) {
    ir::ForEachArgument<ir::GraphId>(node, [](ir::GraphId) {
      Fail(ErrorCode::kUnsupported, "its condition has a branch or a loop in it");
    });
  }
  const auto goes_on = [&](const std::vector<Value>& carried) {
    const std::vector<Value> results = translator.Translate(condition, carried);
    if (results.size() != 1) {
      Fail(ErrorCode::kBadFile, "its condition has {} results", results.size());
    }
    return ToPredicate(results[0]);
  };
  std::vector<Value> initial;
  std::vector<infer::TensorInfo> carried;
  for (size_t i = 0; i < call.result_count(); ++i) {
    initial.push_back(call.Tensor(i, "carried value"));
    carried.push_back({initial.back().dtype(), initial.back().dims()});
  }
  Inputs inputs = {std::nullopt, goes_on(initial)};
  inputs.insert(inputs.end(), initial.begin(), initial.end());

  std::vector<infer::TensorInfo> parameters = {{DType::kInt64}, {DType::kBool}};
  parameters.insert(parameters.end(), carried.begin(), carried.end());
  const Region body = call.emitter().AddRegion(parameters, [&](const std::vector<Value>& values) {
    std::vector<Value> next =
        translator.Translate(call.Region("body"), {values.begin() + 2, values.end()});
    const auto keeps_type = [](Value value, const infer::TensorInfo& info) {
      return value.dtype() == info.dtype && value.dims() == info.dims;
    };
    if (!std::ranges::equal(next, carried, keeps_type)) {
      Fail(ErrorCode::kUnsupported, "its body may change the type of a carried value");
    }
    next.insert(next.begin(), goes_on(next));
    return next;
  });
  return Op(carried, "Loop", inputs, {{"body", body.id}});
}

}  // namespace

std::vector<RuleRow> RegionRules() {
  return {
      {"torch::cond", Cond},
      {"torch::while_loop", WhileLoop},
  };
}

}  // namespace gconv::lower
