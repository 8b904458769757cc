#include "trace/scope.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/inlining.h"
#include "ir/verify.h"

namespace gconv::trace {

Scope::Scope(const std::shared_ptr<const ir::Module>& module, Fallbacks fallbacks)
    : Scope(module, *module->main(), fallbacks, 0) {
  ir::CheckInlining(*module);
}

Scope::Scope(std::shared_ptr<const ir::Module> module, const ir::Function& function,
             Fallbacks fallbacks, int64_t inherited_opset)
    : module_(std::move(module)),
      function_(&function),
      fallbacks_(fallbacks),
      opset_(OpsetVersion(function, ir::kOnnxDomain).value_or(inherited_opset)) {
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Weight& weight : graph.weights) {
      weights_.emplace(weight.value, module_->state.entries[weight.entry].tensor);
    }
  }
  for (const ir::Attribute& attribute : function.attributes) {
    if (!attribute.value.Is<ir::None>()) {
      arguments_.emplace(attribute.name, Argument{&attribute.value, &module_->state});
    }
  }
}

std::optional<Argument> Scope::FindArgument(const ir::Node& node, std::string_view name) const {
  const ir::Datum* value = FindAttribute(node, name);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (const auto* reference = value->As<ir::AttributeRef>()) {
    const auto found = arguments_.find(reference->name);
    return found == arguments_.end() ? std::nullopt : std::optional(found->second);
  }
  return Argument{value, &module_->state};
}

std::optional<Array> Scope::FindWeight(ir::ValueId value) const {
  const auto found = weights_.find(value);
  if (found == weights_.end()) {
    return std::nullopt;
  }
  if (!arrays_.contains(found->second)) {
    arrays_.emplace(found->second, ToArray(module_->state, found->second));
  }
  return arrays_.at(found->second);
}

const ir::Function* Scope::FindLocal(const ir::OpName& op) const {
  const auto found = std::ranges::find_if(module_->functions, [&](const ir::Function& function) {
    return function.role == ir::Role::kOperator && function.name == op;
  });
  return found == module_->functions.end() ? nullptr : &*found;
}

Scope Scope::Enter(const ir::Node& node, std::span<const ir::Type> input_types) const {
  if (depth_ >= ir::kMaxNesting) {
    Fail(ErrorCode::kUnsupported, "functions call each other more than {} deep", ir::kMaxNesting);
  }
  std::shared_ptr<const ir::Module> module = module_;
  const ir::Function* function = FindLocal(node.op);
  if (function == nullptr) {
    std::optional<ir::Module> standard =
        fallbacks_.definitions.build(WithArguments(node), opset_, input_types);
    if (!standard) {
      Fail(ErrorCode::kUnsupported, "gconv cannot run this operator");
    }
    module = std::make_shared<const ir::Module>(*std::move(standard));
    function = module->functions.data();
  }
  const ir::Graph& body = function->body();
  if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.results.size()) {
    Fail(ErrorCode::kBadFile, "it has more inputs or outputs than its definition");
  }

  Scope callee(std::move(module), *function, fallbacks_, opset_);
  callee.depth_ = depth_ + 1;
  for (const ir::Attribute& attribute : node.attributes) {
    if (const std::optional<Argument> argument = FindArgument(node, attribute.name)) {
      callee.arguments_.insert_or_assign(attribute.name, *argument);
    }
  }
  return callee;
}

ir::Node Scope::WithArguments(const ir::Node& node) const {
  ir::Node resolved = node;
  resolved.attributes.clear();
  for (const ir::Attribute& attribute : node.attributes) {
    if (const std::optional<Argument> argument = FindArgument(node, attribute.name)) {
      resolved.attributes.push_back({attribute.name, *argument->value, attribute.notes});
    }
  }
  return resolved;
}

}  // namespace gconv::trace
