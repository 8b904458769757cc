#include "converters/readable/aten/call_table.h"

#include "base/format.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/names.h"

namespace gconv::readable::aten {
namespace {

// The positions in a call's row. docs/internals/gmod-format.md has them all.
constexpr size_t kPathField = 0;
constexpr size_t kStartField = 4;
constexpr size_t kParametersField = 6;

// Nodes and values, as the table numbers them.
struct Numbering {
  std::vector<const ir::Node*> nodes;
  std::vector<ir::ValueId> values;

  void Add(const ir::Function& function, const ir::Graph& graph) {
    for (const ir::Node& node : graph.nodes) {
      nodes.push_back(&node);
      for (const std::optional<ir::ValueId> output : node.outputs) {
        if (output) {
          values.push_back(*output);
        }
      }
      if (IsWithBlock(node)) {
        Add(function, function.graphs[BlockOf(node)]);
      }
    }
  }
};

std::span<const ir::Datum> FieldsOf(const ir::Datum& datum) {
  const auto* collection = datum.As<ir::Collection>();
  return collection != nullptr ? collection->items : std::span<const ir::Datum>();
}

void AddArguments(const std::string& name, const ir::Datum& tree, const Numbering& numbering,
                  tree::CallStart& start) {
  size_t count = 0;
  ir::ForEachLeaf<ir::Symbol>(tree, [&](const ir::Symbol& leaf) {
    const bool is_value = leaf.name.starts_with('%') && IsIndex(leaf.name.substr(1));
    const size_t number = is_value ? std::stoul(leaf.name.substr(1)) : SIZE_MAX;
    if (number < numbering.values.size()) {
      start.arguments.push_back({Index(numbering.values[number]),
                                 tree.Is<ir::Symbol>() ? name : Format("{}_{}", name, count++)});
    }
  });
}

}  // namespace

std::unordered_map<const ir::Node*, std::vector<tree::CallStart>> CallStarts(
    const ir::Function& function) {
  const std::optional<ir::Datum>& table = function.signature->module_calls;
  if (!table || FieldsOf(*table).size() < 2) {
    return {};
  }
  Numbering numbering{.values = function.body().inputs};
  for (const ir::Weight& weight : function.body().weights) {
    numbering.values.push_back(weight.value);
  }
  numbering.Add(function, function.body());

  std::unordered_map<const ir::Node*, std::vector<tree::CallStart>> starts;
  for (const ir::Datum& call : FieldsOf(FieldsOf(*table)[1])) {
    const std::span<const ir::Datum> row = FieldsOf(call);
    const auto* first = row.size() > kParametersField ? row[kStartField].As<int64_t>() : nullptr;
    if (first == nullptr || *first < 0 || *first >= std::ssize(numbering.nodes) ||
        !row[kPathField].Is<std::string>()) {
      continue;
    }
    tree::CallStart start{*row[kPathField].As<std::string>()};
    for (const ir::Datum& parameter : FieldsOf(row[kParametersField])) {
      const std::span<const ir::Datum> fields = FieldsOf(parameter);
      if (fields.size() >= 2 && fields[0].Is<std::string>()) {
        AddArguments(*fields[0].As<std::string>(), fields[1], numbering, start);
      }
    }
    starts[numbering.nodes[*first]].push_back(std::move(start));
  }
  return starts;
}

}  // namespace gconv::readable::aten
