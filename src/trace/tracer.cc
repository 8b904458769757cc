#include "trace/tracer.h"

#include <algorithm>
#include <utility>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/ranges.h"
#include "trace/branches.h"
#include "trace/containers.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

bool HasRule(const ir::OpName& op) {
  return FindRule(op) != nullptr || FindContainerRule(op) != nullptr;
}

const Value* TensorIn(const std::optional<Traced>& input) {
  return input ? std::get_if<Value>(&*input) : nullptr;
}

bool IsContainer(const std::optional<Traced>& input) {
  return input && TensorIn(input) == nullptr;
}

bool IsStrings(const std::optional<Traced>& input) {
  return TensorIn(input) != nullptr && TensorIn(input)->dtype() == DType::kString;
}

// The inputs as a Call takes them. Only the first may be a container, and only if that is allowed.
std::vector<std::optional<Value>> Tensors(const TracedInputs& inputs, bool allow_container) {
  std::vector<std::optional<Value>> tensors;
  tensors.reserve(inputs.size());
  for (const std::optional<Traced>& input : inputs) {
    const bool hidden = !input || (allow_container && tensors.empty() && IsContainer(input));
    tensors.push_back(hidden ? std::nullopt : std::optional(AsTensor(*input)));
  }
  return tensors;
}

}  // namespace

Tracer::Tracer(const Scope& scope, prim::expr::Builder& builder, Source source,
               PaddingTracker* padding)
    : scope_(scope), builder_(builder), source_(std::move(source)), padding_(padding) {}

void Tracer::Trace(const ir::Node& node) {
  ThrowIfCancelled();
  const std::string label = Describe(scope_.function(), node);
  builder_.SetLabel(label_.empty() ? label : label_);
  WithContext(label, [&] {
    const std::vector<Traced> results = Translate(node, InputsOf(node));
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

std::optional<Traced> Tracer::Find(ir::ValueId id) {
  if (const auto found = values_.find(id); found != values_.end()) {
    return found->second;
  }
  std::optional<Traced> value = source_ ? source_(id) : std::nullopt;
  if (std::optional<Array> weight = value ? std::nullopt : scope_.FindWeight(id)) {
    value = builder_.Constant(*std::move(weight));
  }
  if (value) {
    Bind(id, *value);
  }
  return value;
}

TracedInputs Tracer::InputsOf(const ir::Node& node) {
  TracedInputs inputs;
  inputs.reserve(node.inputs.size());
  for (const std::optional<ir::ValueId> id : InputIds(node)) {
    inputs.push_back(id ? Find(*id) : std::nullopt);
  }
  return inputs;
}

std::optional<ir::GraphId> Tracer::KnownBranch(const ir::Node& node, const TracedInputs& inputs) {
  const Value* condition = IsBranch(node.op) && inputs.size() == 1 ? TensorIn(inputs[0]) : nullptr;
  if (condition == nullptr || !builder_.IsConstant(*condition)) {
    return std::nullopt;
  }
  return ChooseBranch(node, builder_.Fold(*condition));
}

std::vector<Traced> Tracer::Translate(const ir::Node& node, const TracedInputs& inputs) {
  if (std::ranges::any_of(inputs, IsStrings) && scope_.fallbacks().host.exists(node.op)) {
    throw NeedsHost{};
  }
  const Rule rule = FindRule(node.op);
  const bool plain = rule != nullptr && std::ranges::none_of(inputs, IsContainer);
  const auto is_tracked = [&](const std::optional<Traced>& input) {
    return TensorIn(input) != nullptr && padding_->Tracks(*TensorIn(input));
  };
  if (padding_ != nullptr && HasRule(node.op) && std::ranges::any_of(inputs, is_tracked)) {
    if (!plain) {
      throw Unpaddable{};
    }
    const std::vector<Value> results =
        padding_->Trace(scope_, node, Tensors(inputs, /*allow_container=*/false));
    return {results.begin(), results.end()};
  }
  if (const ContainerRule container_rule = plain ? nullptr : FindContainerRule(node.op)) {
    Call call(scope_, node, Tensors(inputs, /*allow_container=*/true), builder_);
    Traced result = container_rule(call, inputs);
    call.RequireAllRead();
    return {std::move(result)};
  }
  if (rule != nullptr) {
    Call call(scope_, node, Tensors(inputs, /*allow_container=*/false), builder_);
    const Results results = rule(call);
    call.RequireAllRead();
    return {results.values().begin(), results.values().end()};
  }
  if (!scope_.fallbacks().host.exists(node.op)) {
    return InlineCall(node, inputs);
  }
  if (const std::optional<ir::GraphId> branch = KnownBranch(node, inputs)) {
    return InlineGraph(scope_.function().graphs[*branch]);
  }
  throw NeedsHost{};
}

std::vector<Traced> Tracer::InlineGraph(const ir::Graph& graph) {
  try {
    for (const ir::Node& node : graph.nodes) {
      Trace(node);
    }
  } catch (const NeedsElements&) {
    // A segment cannot end inside a node, so the graph has to run as segments of its own.
    throw NeedsHost{};
  }
  return MapTo<Traced>(graph.results, [&](const ir::Result& result) {
    return Required(Find(result.value), "result");
  });
}

std::vector<Traced> Tracer::InlineCall(const ir::Node& node, const TracedInputs& inputs) {
  const Scope callee = scope_.Enter(node, TypesOf(inputs));
  const ir::Graph& body = callee.function().body();
  Tracer inner(callee, builder_, nullptr, padding_);
  inner.label_ = label_.empty() ? Describe(scope_.function(), node) : label_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      inner.Bind(body.inputs[i], *inputs[i]);
    }
  }
  return inner.InlineGraph(body);
}

std::vector<std::optional<ir::ValueId>> InputIds(const ir::Node& node) {
  std::vector<std::optional<ir::ValueId>> ids;
  ids.reserve(node.inputs.size());
  for (const ir::Datum& input : node.inputs) {
    if (!input.Is<ir::ValueId>() && !input.Is<ir::None>()) {
      Fail(ErrorCode::kBadFile, "its input {} is not a value", ids.size());
    }
    ids.push_back(input.Is<ir::None>() ? std::nullopt : std::optional(*input.As<ir::ValueId>()));
  }
  return ids;
}

std::vector<ir::Type> TypesOf(const TracedInputs& inputs) {
  std::vector<ir::Type> types;
  types.reserve(inputs.size());
  for (const std::optional<Traced>& input : inputs) {
    const Value* tensor = TensorIn(input);
    types.push_back(tensor ? ir::TensorType(tensor->dtype(), tensor->shape()) : ir::Type());
  }
  return types;
}

bool IsBuiltIn(const Scope& scope, const ir::OpName& op) {
  return HasRule(op) || scope.fallbacks().host.exists(op);
}

bool IsHostDriven(const Scope& scope, const ir::OpName& op) {
  return !HasRule(op) && scope.fallbacks().host.exists(op);
}

}  // namespace gconv::trace
