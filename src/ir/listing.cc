#include <string>
#include <vector>

#include "base/elements.h"
#include "base/format.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/text.h"

namespace gconv::ir {
namespace {

// The elements of a small i64 or f32 tensor, such as a shape or a scale, and otherwise nothing.
std::string ElementsText(const State& state, TensorId id) {
  constexpr int64_t kMaxElements = 8;
  const Tensor& tensor = state.tensors[id];
  if (!tensor.storage || ElementCount(tensor.sizes) > kMaxElements) {
    return "";
  }
  std::vector<std::string> parts;
  if (tensor.dtype == DType::kInt64) {
    for (const int64_t element : ToVector<int64_t>(ToArray(state, id))) {
      parts.push_back(std::to_string(element));
    }
  } else if (tensor.dtype == DType::kFloat32) {
    for (const double element : ToVector<double>(ToArray(state, id))) {
      parts.push_back(Format("{}", static_cast<float>(element)));
    }
  }
  return parts.empty() ? "" : Format(" = {{{}}}", Join(parts, ", "));
}

class FunctionPrinter {
 public:
  FunctionPrinter(const State& state, const Function& function, std::string& text)
      : state_(state), function_(function), text_(text) {}

  void Print() {
    const std::string name = ToString(function_.name);
    Line(0, Format("{} {}", function_.role == Role::kMethod ? "method" : "operator",
                   name.empty() ? "(unnamed)" : name));
    for (const Opset& opset : function_.opsets) {
      Line(1, Format("opset {} {}", Escape(opset.domain), opset.version));
    }
    for (const SizeSymbol& symbol : function_.symbols) {
      Line(1, "symbol " + ToString(symbol));
    }
    for (const std::string& guard : function_.guards) {
      Line(1, "guard " + Escape(guard));
    }
    PrintGraph(function_.body(), 1);
  }

 private:
  void Line(size_t depth, const std::string& line) {
    text_ += std::string(2 * depth, ' ') + line + "\n";
  }

  std::string Name(ValueId id) const { return Escape(function_.values[id].name); }

  std::string Declaration(ValueId id) const {
    const Type& type = function_.values[id].type;
    return type.kind == TypeKind::kUnknown ? Name(id) : Format("{}: {}", Name(id), ToString(type));
  }

  std::string TensorText(TensorId id) const {
    const Tensor& tensor = state_.tensors[id];
    return ToString(TensorType(tensor.dtype, tensor.sizes)) + ElementsText(state_, id);
  }

  void PrintGraph(const Graph& graph, size_t depth) {
    for (const ValueId input : graph.inputs) {
      Line(depth, "input " + Declaration(input));
    }
    for (const Weight& weight : graph.weights) {
      const TensorId tensor = state_.entries[weight.entry].tensor;
      Line(depth, Format("weight {}: {}", Name(weight.value), TensorText(tensor)));
    }
    for (const Node& node : graph.nodes) {
      PrintNode(node, depth);
    }
    const auto results =
        MapTo<std::string>(graph.results, [&](const Result& result) { return Name(result.value); });
    Line(depth, results.empty() ? "return" : "return " + Join(results, ", "));
  }

  void PrintNode(const Node& node, size_t depth) {
    const References references = {.value = [&](ValueId id) { return Name(id); },
                                   .tensor = [&](TensorId id) { return TensorText(id); }};
    const auto outputs = MapTo<std::string>(node.outputs, [&](std::optional<ValueId> output) {
      return output ? Declaration(*output) : "_";
    });
    auto arguments = MapTo<std::string>(
        node.inputs, [&](const Datum& input) { return ToString(input, references); });
    for (const Attribute& attribute : node.attributes) {
      arguments.push_back(Escape(attribute.name) + "=" + ToString(attribute.value, references));
    }
    const std::string provenance = Provenance(node);
    Line(depth,
         Format("{}{}({}){}", outputs.empty() ? "" : Join(outputs, ", ") + " = ", ToString(node.op),
                Join(arguments, ", "), provenance.empty() ? "" : "  # " + provenance));
    ForEachArgument<GraphId>(node, [&](GraphId region) {
      Line(depth + 1, "region");
      PrintGraph(function_.graphs[region], depth + 2);
    });
  }

  const State& state_;
  const Function& function_;
  std::string& text_;
};

}  // namespace

std::string ToText(const Module& module) {
  std::string text;
  for (const Function& function : module.functions) {
    FunctionPrinter(module.state, function, text).Print();
  }
  return text;
}

}  // namespace gconv::ir
