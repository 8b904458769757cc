// A module's graph in Graphviz's DOT language. Text from the model appears only in quoted labels.

#include <string>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "ir/methods.h"
#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

constexpr size_t kLongestLabelLine = 120;

// Graphviz gives a meaning to backslashes and to HTML's entities, even between quotes.
std::string Label(const std::vector<std::string>& escaped_lines) {
  std::string label;
  for (const std::string& line : escaped_lines) {
    label += label.empty() || line.empty() ? "" : "\\n";
    for (const char letter : Shortened(line, kLongestLabelLine)) {
      label += letter == '"' || letter == '\\' ? "\\" : "";
      label += letter;
      label += letter == '&' ? "amp;" : "";
    }
  }
  return Format("label=\"{}\"", label);
}

std::string TypeText(const ir::Type& type) {
  return type.kind == ir::TypeKind::kUnknown ? "" : ToString(type);
}

class Drawing {
 public:
  // `prefix` sets this function's node ids apart from those of others.
  Drawing(const ir::Module& module, const ir::Function& function, std::string prefix)
      : module_(module),
        function_(function),
        prefix_(std::move(prefix)),
        definers_(function.values.size()),
        owners_(function.graphs.size()) {}

  std::string Text() && {
    for (size_t i = 0; i < function_.graphs.size(); ++i) {
      DrawNodes(static_cast<ir::GraphId>(i));
    }
    // Edges come last, so that none pulls a node into a region's cluster.
    for (const auto& [value, reader] : uses_) {
      text_ += Format("  {} -> {};\n", definers_[Index(value)], reader);
    }
    for (const auto& [result, region] : region_results_) {
      text_ += Format("  {} -> {} [style=dashed];\n", result, owners_[Index(region)]);
    }
    return std::move(text_);
  }

 private:
  std::string AddNode(std::string_view shape, const std::vector<std::string>& lines) {
    std::string id = Format("{}n{}", prefix_, node_count_++);
    text_ += Format("  {} [shape={}, {}];\n", id, shape, Label(lines));
    return id;
  }

  void DrawOperator(const ir::Node& node) {
    std::vector<std::string> lines = {
        ToString(node.op), Escape(node.module_path.empty() ? node.name : node.module_path)};
    for (const std::optional<ir::ValueId>& output : node.outputs) {
      if (output) {
        const ir::Value& value = function_.values[*output];
        const std::string type = TypeText(value.type);
        lines.push_back(Escape(value.name) + (type.empty() ? "" : ": " + type));
      }
    }
    const std::string id = AddNode("box", lines);
    for (const std::optional<ir::ValueId>& output : node.outputs) {
      if (output) {
        definers_[Index(*output)] = id;
      }
    }
    ir::ForEachArgument<ir::ValueId>(node,
                                     [&](ir::ValueId value) { uses_.emplace_back(value, id); });
    ir::ForEachArgument<ir::GraphId>(node,
                                     [&](ir::GraphId region) { owners_[Index(region)] = id; });
  }

  void DrawNodes(ir::GraphId id) {
    const ir::Graph& graph = function_.graphs[id];
    const bool body = id == ir::kBody;
    const bool framed = !body || &function_ != module_.main();
    if (framed) {
      text_ += Format("  subgraph cluster_{}g{} {{\n  {};\n", prefix_, Index(id),
                      Label({body ? ToString(function_.name) : Escape(graph.name)}));
    }
    for (const ir::ValueId input : graph.inputs) {
      const ir::Value& value = function_.values[input];
      definers_[Index(input)] = AddNode("ellipse", {Escape(value.name), TypeText(value.type)});
    }
    for (const auto& [value, entry] : graph.weights) {
      const ir::Entry& weight = module_.state.entries[entry];
      const ir::Tensor& tensor = module_.state.tensors[weight.tensor];
      if (definers_[Index(value)].empty()) {
        definers_[Index(value)] =
            AddNode("note", {Escape(weight.name), ToString(tensor.dtype, tensor.sizes)});
      }
    }
    for (const ir::Node& node : graph.nodes) {
      DrawOperator(node);
    }
    const std::vector<std::string> names =
        body ? ResultNames(function_) : std::vector<std::string>();
    for (size_t i = 0; i < graph.results.size(); ++i) {
      const ir::Result& result = graph.results[i];
      const std::string& name = body ? names[i] : function_.values[result.value].name;
      const std::string node = AddNode("ellipse", {Escape(name), TypeText(result.type)});
      uses_.emplace_back(result.value, node);
      if (!body) {
        region_results_.emplace_back(node, id);
      }
    }
    text_ += framed ? "  }\n" : "";
  }

  const ir::Module& module_;
  const ir::Function& function_;
  std::string prefix_;
  std::vector<std::string> definers_;  // By value, the id of the node that gives it.
  std::vector<std::string> owners_;    // By region, the id of the node that it belongs to.
  std::vector<std::pair<ir::ValueId, std::string>> uses_;
  std::vector<std::pair<std::string, ir::GraphId>> region_results_;
  size_t node_count_ = 0;
  std::string text_;
};

}  // namespace

std::string Draw(const ir::Module& module) {
  std::string text = "digraph model {\n  node [fontname=\"sans-serif\", fontsize=10];\n";
  for (const size_t i : ir::InSavedMode(module)) {
    text += Drawing(module, module.functions[i], Format("f{}", i)).Text();
  }
  return text + "}\n";
}

}  // namespace gconv::reports
