#include "ir/function.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"

namespace gconv::ir {

namespace {

// Appends a name for each value in `tree`: the keys that lead to it, or nothing if there are none.
void NameLeaves(const Datum& tree, const std::string& path, std::vector<std::string>& names) {
  if (tree.Is<ValueId>()) {
    names.push_back(path);
  }
  const auto* collection = tree.As<Collection>();
  for (size_t i = 0; collection != nullptr && i < collection->items.size(); ++i) {
    const auto* key = collection->keys.empty() ? nullptr : collection->keys[i].As<std::string>();
    std::string step = key != nullptr ? *key : "";
    if (!path.empty()) {
      step = Format("{}_{}", path, key != nullptr ? *key : std::to_string(i));
    }
    NameLeaves(collection->items[i], step, names);
  }
}

}  // namespace

bool Function::operator==(const Function&) const = default;

std::vector<std::string> ResultNames(const Function& function) {
  const std::vector<Result>& results = function.body().results;
  std::vector<std::string> names;
  if (function.signature) {
    NameLeaves(function.signature->result, "", names);
  }
  names.resize(results.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) {
      names[i] =
          function.signature ? Format("output_{}", i) : function.values[results[i].value].name;
    }
  }
  return names;
}

std::optional<int64_t> OpsetVersion(const Function& function, std::string_view domain) {
  // A file may import a domain twice, and then the later import holds.
  std::optional<int64_t> version;
  for (const Opset& opset : function.opsets) {
    if (opset.domain == domain) {
      version = opset.version;
    }
  }
  return version;
}

void ForEachUse(const Function& function, const Node& node,
                const std::function<void(ValueId)>& visit) {
  std::vector<GraphId> regions;
  const auto visit_node = [&](const Node& current) {
    ForEachArgument<ValueId>(current, visit);
    ForEachArgument<GraphId>(current, [&](GraphId region) { regions.push_back(region); });
  };
  visit_node(node);
  while (!regions.empty()) {
    const Graph& graph = function.graphs[regions.back()];
    regions.pop_back();
    std::ranges::for_each(graph.nodes, visit_node);
    std::ranges::for_each(graph.results, visit, &Result::value);
  }
}

const Weight* FindWeight(const Graph& graph, ValueId value) {
  const auto weight = std::ranges::find(graph.weights, value, &Weight::value);
  return weight == graph.weights.end() ? nullptr : &*weight;
}

const Datum* FindAttribute(const Node& node, std::string_view name) {
  const auto attribute = std::ranges::find(node.attributes, name, &Attribute::name);
  return attribute == node.attributes.end() ? nullptr : &attribute->value;
}

const Datum* FindArgument(const Node& node, size_t position, std::string_view name) {
  return position < node.inputs.size() ? &node.inputs[position] : FindAttribute(node, name);
}

const ValueId* FirstOperand(const Node& node) {
  return node.inputs.empty() ? nullptr : node.inputs[0].As<ValueId>();
}

std::string ToString(Mode mode) {
  constexpr auto kNames = std::to_array({"any", "train", "eval"});
  return kNames.at(static_cast<size_t>(mode));
}

std::string ToString(const OpName& op) {
  const auto dot = [](const std::string& part) { return part.empty() ? "" : "."; };
  return Escape(
      Format("{}{}{}{}{}", op.domain, dot(op.domain), op.name, dot(op.overload), op.overload));
}

std::string Describe(const Function& function, const Node& node) {
  std::string_view name = node.name;
  for (const std::optional<ValueId> output : node.outputs) {
    if (name.empty() && output && function.values.Contains(*output)) {
      name = function.values[*output].name;
    }
  }
  return name.empty() ? ToString(node.op) : Format("{} {}", ToString(node.op), Quote(name));
}

}  // namespace gconv::ir
