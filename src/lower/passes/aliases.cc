#include "lower/passes/aliases.h"

namespace gconv::lower::passes {
namespace {

// `to` returns its operand unless something about it changes or a copy is asked for.
Aliasing AliasingOfConversion(const ir::Function& function, const ir::Node& node) {
  const auto* operand = FirstOperand(node);
  if (operand == nullptr || node.outputs.empty() || !node.outputs[0]) {
    return Aliasing::kNone;
  }
  const ir::Type& from = function.values[*operand].type;
  const ir::Type& to = function.values[*node.outputs[0]].type;
  if (from.dtype != to.dtype || from.device != to.device) {
    return Aliasing::kNone;
  }
  // Positionally, `copy` is the flag that follows `non_blocking`.
  const ir::Datum* copy = FindAttribute(node, "copy");
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.inputs[i - 1].Is<bool>() && node.inputs[i].Is<bool>()) {
      copy = &node.inputs[i];
    }
  }
  if (copy != nullptr && *copy == ir::Datum(true)) {
    return Aliasing::kNone;
  }
  return RequestedMemoryFormat(node).empty() ? Aliasing::kIdentity : Aliasing::kMayAlias;
}

}  // namespace

Aliasing AliasingOf(const ir::Function& function, const ir::Node& node) {
  const Aliasing aliasing = TraitsOf(node.op).aliasing;
  if (aliasing == Aliasing::kMayAliasIfUnary) {
    // With one operand, einsum may only reorder axes or take a diagonal.
    const auto* operands = node.inputs.size() > 1 ? node.inputs[1].As<ir::Collection>() : nullptr;
    const bool is_unary = operands != nullptr && operands->items.size() == 1;
    return is_unary ? Aliasing::kMayAlias : Aliasing::kNone;
  }
  return aliasing == Aliasing::kConversion ? AliasingOfConversion(function, node) : aliasing;
}

std::string_view RequestedMemoryFormat(const ir::Node& node) {
  std::string_view format;
  ir::ForEachArgument<ir::Symbol>(node, [&](const ir::Symbol& symbol) {
    if (symbol.name != "torch.strided" && symbol.name != "torch.preserve_format") {
      format = symbol.name;
    }
  });
  return format;
}

}  // namespace gconv::lower::passes
