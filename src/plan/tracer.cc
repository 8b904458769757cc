#include "plan/tracer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "plan/host/steps.h"
#include "plan/rules/rules.h"

namespace gconv::plan {

Tracer::Tracer(const Scope& scope, prim::expr::Builder& builder, Source source)
    : scope_(scope), builder_(builder), source_(std::move(source)) {}

void Tracer::Trace(const ir::Node& node) {
  const std::string label = Describe(scope_.function(), node);
  builder_.SetLabel(label_.empty() ? label : label_);
  WithContext(label, [&] {
    Inputs inputs;
    for (const std::optional<ir::ValueId> id : InputIds(node)) {
      inputs.push_back(id ? Find(*id) : std::nullopt);
    }
    const std::vector<Value> results = Translate(node, std::move(inputs));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] && i >= results.size()) {
        Fail(ErrorCode::kUnsupported, "gconv does not support its output {}", i);
      }
      if (node.outputs[i]) {
        Bind(*node.outputs[i], results[i]);
      }
    }
  });
}

std::optional<Value> Tracer::Find(ir::ValueId id) {
  if (const auto found = values_.find(id); found != values_.end()) {
    return found->second;
  }
  std::optional<Value> value = source_(id);
  if (std::optional<Array> weight = value ? std::nullopt : scope_.FindWeight(id)) {
    value = builder_.Constant(*std::move(weight));
  }
  if (value) {
    Bind(id, *value);
  }
  return value;
}

std::vector<Value> Tracer::Translate(const ir::Node& node, Inputs inputs) {
  if (const Rule rule = FindRule(node.op)) {
    Call call(scope_, node, std::move(inputs), builder_);
    const Results results = rule(call);
    call.RequireAllRead();
    return results.values();
  }
  if (FindHostStep(node.op) == nullptr) {
    return DissolveCall(node, inputs);
  }
  if (node.op.name == "If" && inputs.size() == 1 && inputs[0] && builder_.IsConstant(*inputs[0])) {
    return Dissolve(scope_.function().graphs[ChooseBranch(node, builder_.Fold(*inputs[0]))]);
  }
  throw NeedsHost{};
}

std::vector<Value> Tracer::Dissolve(const ir::Graph& graph) {
  try {
    for (const ir::Node& node : graph.nodes) {
      Trace(node);
    }
  } catch (const NeedsElements&) {
    // A segment cannot end inside a node, so the graph has to run as segments of its own.
    throw NeedsHost{};
  }
  std::vector<Value> results;
  results.reserve(graph.results.size());
  for (const ir::Result& result : graph.results) {
    results.push_back(Required(Find(result.value), "result"));
  }
  return results;
}

std::vector<Value> Tracer::DissolveCall(const ir::Node& node, const Inputs& inputs) {
  std::vector<ir::Type> types;
  types.reserve(inputs.size());
  for (const std::optional<Value>& input : inputs) {
    types.push_back(input ? ir::TensorType(input->dtype(), input->shape()) : ir::Type());
  }
  const Scope callee = scope_.Enter(node, types);
  const ir::Graph& body = callee.function().body();
  Tracer inner(callee, builder_, [](ir::ValueId) { return std::nullopt; });
  inner.label_ = label_.empty() ? Describe(scope_.function(), node) : label_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      inner.Bind(body.inputs[i], *inputs[i]);
    }
  }
  return inner.Dissolve(body);
}

std::vector<std::optional<ir::ValueId>> InputIds(const ir::Node& node) {
  std::vector<std::optional<ir::ValueId>> ids;
  for (const ir::Datum& input : node.inputs) {
    if (!input.Is<ir::ValueId>() && !input.Is<ir::None>()) {
      Fail(ErrorCode::kBadFile, "its input {} is not a value", ids.size());
    }
    ids.push_back(input.Is<ir::None>() ? std::nullopt : std::optional(*input.As<ir::ValueId>()));
  }
  return ids;
}

}  // namespace gconv::plan
