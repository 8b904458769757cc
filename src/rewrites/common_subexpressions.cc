#include <string>
#include <unordered_map>
#include <utility>

#include "base/dtype.h"
#include "base/format.h"
#include "prim/text.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

// Returns bytes that are equal for two nodes only if their results are. Ops that no exporter is
// known to repeat get no key.
std::optional<std::string> KeyOf(const prim::Node& node) {
  if (!prim::IsAnyOf<prim::Constant, prim::Elementwise, prim::Reshape, prim::Permute,
                     prim::Broadcast, prim::Slice, prim::Concat, prim::Gather, prim::Reduce>(
          node.op)) {
    return std::nullopt;
  }
  const auto& [dtype, shape] = node.type;
  std::string key = Format("{} {} {} ", DTypeName(dtype), shape.size(), node.operands.size());
  key += AsText(std::as_bytes(std::span(shape)));
  key += AsText(std::as_bytes(std::span(node.operands)));
  const auto* constant = std::get_if<prim::Constant>(&node.op);
  if (constant == nullptr) {
    key += prim::FormatCall(node.op, {});
  } else if (ElementCount(shape) <= (IsFloat(dtype) ? 1 : prim::expr::Builder::kFoldLimit)) {
    // Scalars and indices are made anew for each operator, so they are compared by value.
    key += AsText(constant->value.data.bytes());
  } else {
    key += Format("{}", constant->value.data.id());  // A weight stays unread.
  }
  return key;
}

}  // namespace

prim::Graph EliminateCommonSubexpressions(prim::Graph graph) {
  prim::Graph merged;
  std::vector<prim::NodeId> renumbered;
  std::unordered_map<std::string, prim::NodeId> known(graph.nodes.size());
  merged.nodes.reserve(graph.nodes.size());
  for (prim::Node& node : graph.nodes) {
    for (prim::NodeId& operand : node.operands) {
      operand = renumbered[operand];
    }
    const auto next = static_cast<prim::NodeId>(merged.nodes.size());
    const std::optional<std::string> key = KeyOf(node);
    renumbered.push_back(key ? known.try_emplace(*key, next).first->second : next);
    if (renumbered.back() == next) {
      merged.nodes.push_back(std::move(node));
    }
  }
  for (const prim::NodeId output : graph.outputs) {
    merged.outputs.push_back(renumbered[output]);
  }
  return merged;
}

}  // namespace gconv::rewrites
