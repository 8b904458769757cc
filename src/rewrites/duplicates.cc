#include <string>
#include <unordered_map>
#include <utility>

#include "base/dtype.h"
#include "base/overloaded.h"
#include "rewrites/passes.h"

namespace gconv::rewrites {
namespace {

// Bytes that are equal for two nodes only if their results are.
class Key {
 public:
  template <typename T>
  void Add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  template <typename T>
  void Add(const std::vector<T>& values) {
    Add(values.size());
    bytes_ += AsText(std::as_bytes(std::span(values)));
  }

  // Scalars and positions are made afresh for each operator. Weights are not, and stay unread.
  void Add(const Array& array) {
    const int64_t count = ElementCount(array.shape);
    if (count <= (IsFloat(array.dtype) ? 1 : prim::expr::Builder::kFoldLimit)) {
      bytes_ += AsText(array.data.bytes());
    } else {
      Add(array.data.id());
    }
  }

  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Nothing for a node that no exporter is known to repeat.
std::optional<std::string> KeyOf(const prim::Node& node) {
  Key key;
  const auto with = [&](const auto&... parameters) {
    key.Add(node.op.index());
    key.Add(node.type.dtype);
    key.Add(node.type.shape);
    key.Add(node.operands);
    (key.Add(parameters), ...);
    return std::optional(key.Take());
  };
  return std::visit(Overloaded{[&](const prim::Constant& op) { return with(op.value); },
                               [&](const prim::Elementwise& op) { return with(op.op); },
                               [&](const prim::Reshape&) { return with(); },
                               [&](const prim::Permute& op) { return with(op.order); },
                               [&](const prim::Broadcast&) { return with(); },
                               [&](const prim::Slice& op) { return with(op.starts, op.steps); },
                               [&](const prim::Concat& op) { return with(op.axis); },
                               [&](const prim::Gather&) { return with(); },
                               [&](const prim::Reduce& op) { return with(op.kind); },
                               [](const auto&) { return std::optional<std::string>(); }},
                    node.op);
}

}  // namespace

prim::Graph MergeDuplicates(prim::Graph graph) {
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
