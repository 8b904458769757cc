#include "converters/readable/onnx/method_printer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/buffers.h"
#include "converters/readable/syntax/literals.h"

namespace gconv::readable::onnx {

MethodPrinter::MethodPrinter(PrintContext& context, const ir::Function& function,
                             std::string identifier)
    : context_(context),
      weights_(context.weights),
      function_(function),
      identifier_(std::move(identifier)),
      expressions_(function.values.size()),
      used_(function.values.size()) {}

void MethodPrinter::Print() {
  FindUses();
  // Linters take the first three for digits.
  for (const char* word : {"I", "O", "l", "_"}) {
    namer_.Reserve(word);
  }
  for (const ir::Attribute& attribute : function_.attributes) {
    namer_.Reserve(EncodeName(attribute.name));
  }
  NameOpsets();
  Record record;
  if (function_.role == ir::Role::kOperator) {
    const ir::OpName& name = function_.name;
    record.Add("domain", name.domain).Add("name", name.name).Add("overload", name.overload);
  }
  weights_.Put(subject::kFunction, identifier_, record.AddNotes(function_.notes));
  PrintGraph(ir::kBody, identifier_, kIndentWidth);
}

void MethodPrinter::Emit(const Code& code, size_t indent) {
  context_.code += Lines(code, indent);
}

void MethodPrinter::EmitBlankLine() {
  std::string& code = context_.code;
  code += code.ends_with("\n\n") ? "" : "\n";
}

void MethodPrinter::FindUses() {
  for (const ir::Graph& graph : function_.graphs) {
    for (const ir::Node& node : graph.nodes) {
      ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) { used_[Index(id)] = true; });
      ForEachArgument<ir::AttributeRef>(node,
                                        [&](auto& use) { used_attributes_.insert(use.name); });
      if (!context_.methods.contains(node.op)) {
        opset_variables_.emplace(node.op.domain, "");
      }
    }
    for (const ir::Result& result : graph.results) {
      used_[Index(result.value)] = true;
    }
  }
}

void MethodPrinter::NameOpset(const std::string& domain, const std::string& version, bool used) {
  const std::string variable = namer_.ClaimValue(CleanName(domain, "domain"), "", used);
  if (used) {
    opset_variables_[domain] = variable;
  }
  opset_statements_.push_back({variable + " = Opset(", {{StringLiteral(domain)}, {version}}, ")"});
}

void MethodPrinter::NameOpsets() {
  std::unordered_map<std::string_view, const ir::Opset*> in_force;
  for (const ir::Opset& opset : function_.opsets) {
    in_force[opset.domain] = &opset;
  }
  for (const ir::Opset& opset : function_.opsets) {
    const bool used = in_force[opset.domain] == &opset && opset_variables_.contains(opset.domain);
    NameOpset(opset.domain, std::to_string(opset.version), used);
  }
  for (const auto& [domain, variable] : opset_variables_) {
    if (variable.empty()) {
      NameOpset(domain, "None", true);
    }
  }
}

Target MethodPrinter::Declare(ir::ValueId id, const std::string& graph, std::string_view fallback,
                              bool used, Record record) {
  const ir::Value& value = function_.values[id];
  std::string& variable = expressions_[Index(id)];
  variable = namer_.ClaimValue(value.name, fallback, used);
  weights_.Put(subject::kValue, Format("{}.{}", graph, variable),
               AddType(record.Add("name", value.name), value.type).AddNotes(value.notes));
  return {variable, IsKnown(value.type) ? Annotation(value.type) : ""};
}

std::vector<Code> MethodPrinter::Parameters(const ir::Graph& graph, const std::string& place) {
  const bool is_method = &graph == &function_.body();
  const auto method = context_.methods.find(function_.name);
  const size_t required = is_method && method != context_.methods.end()
                              ? method->second.fewest_operands
                              : graph.inputs.size();
  std::unordered_set<ir::ValueId> defaulted;
  for (const ir::Weight& weight : graph.weights) {
    defaulted.insert(weight.value);
  }
  std::vector<Code> positional(is_method ? 1 : 0, {"self"});
  std::vector<Code> keywords;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ir::ValueId id = graph.inputs[i];
    const ir::Type& type = function_.values[id].type;
    const bool keyword = defaulted.contains(id);
    Record record;
    record.AddUnlessEmpty("position", keyword ? std::to_string(i) : "");
    std::string text = Declare(id, place, "input", true, record).Text();
    if (keyword || i >= required) {
      text += IsKnown(type) ? " = None" : "=None";
    }
    (keyword ? keywords : positional).push_back({text});
  }
  for (size_t i = 0; is_method && i < function_.attributes.size(); ++i) {
    keywords.push_back({EncodeName(function_.attributes[i].name) + "=None"});
  }
  if (!keywords.empty()) {
    positional.push_back({"*"});
    positional.insert(positional.end(), keywords.begin(), keywords.end());
  }
  return positional;
}

void MethodPrinter::PrintHeader(const ir::Graph& graph, const std::string& name,
                                const std::string& place, size_t indent) {
  Code header{Format("def {}(", name), Parameters(graph, place), ")"};
  Code results{"tuple[", {}, "]"};
  for (const ir::Result& result : graph.results) {
    results.items.push_back({Annotation(result.type)});
  }
  if (std::ranges::none_of(graph.results, IsKnown, &ir::Result::type)) {
    Emit(std::move(header).Between("", ":"), indent);
    return;
  }
  if (results.items.size() == 1) {
    results = Code(results.items[0]);
  }
  if (indent + OneLine(results).size() + std::string_view(") -> :").size() <= kLineWidth) {
    Emit(std::move(header).Between("", Format(" -> {}:", OneLine(results))), indent);
    return;
  }
  Emit(std::move(header).Between("", " -> " + results.head + (results.items.empty() ? ":" : "")),
       indent);
  for (const Code& item : results.items) {
    Emit({item.head + ","}, indent + kIndentWidth);
  }
  if (!results.items.empty()) {
    Emit({"]:"}, indent);
  }
}

void MethodPrinter::PrintDefault(const std::string& variable, Code value, bool used,
                                 size_t indent) {
  Code call{variable + " = default(", {{variable}, std::move(value)}, ")"};
  Emit(std::move(call).Between("", used ? "" : "  # noqa: F841"), indent);
}

void MethodPrinter::PrintPrologue(size_t indent) {
  for (const Code& statement : opset_statements_) {
    Emit(statement, indent);
  }
  for (const ir::Attribute& attribute : function_.attributes) {
    const std::string keyword = EncodeName(attribute.name);
    const Site site{indent, Format("{}.{}", identifier_, keyword), keyword};
    weights_.Put(subject::kAttribute, site.place, Record().AddNotes(attribute.notes));
    if (!attribute.value.Is<ir::None>()) {
      PrintDefault(keyword, Argument(attribute.value, site),
                   used_attributes_.contains(attribute.name), indent);
    }
  }
}

std::string MethodPrinter::StoreWeight(const ir::Weight& weight) {
  const ir::Value& value = function_.values[weight.value];
  const ir::Entry& entry = context_.state.entries[weight.entry];
  const auto given = context_.given_paths.find(weight.entry);
  const std::string path =
      given != context_.given_paths.end() ? given->second : context_.paths.ClaimWeight(entry.name);
  Record record;
  AddType(record.Add("name", value.name), value.type);
  weights_.Put(subject::kWeight, path, record.AddNotes(value.notes));
  const std::string kind = std::to_string(static_cast<int>(entry.kind));
  weights_.Put(subject::kEntry, path, Record().Add("name", entry.name).Add("kind", kind));
  weights_.PutText(kBufferSubject, path, context_.buffers.contains(weight.entry) ? "1" : "");
  weights_.PutTensor(path, entry.tensor);
  return path;
}

void MethodPrinter::PrintGraph(ir::GraphId id, const std::string& name, size_t indent) {
  const ir::Graph& graph = function_.graphs[id];
  const std::string place = id == ir::kBody ? name : Format("{}/{}", identifier_, name);
  const size_t inner = indent + kIndentWidth;
  PrintHeader(graph, name, place, indent);
  if (id == ir::kBody) {
    PrintPrologue(inner);
  }
  Record record;
  for (const ir::Weight& weight : graph.weights) {
    const std::string path = StoreWeight(weight);
    record.Add("weight", path);
    if (std::string& expression = expressions_[Index(weight.value)]; expression.empty()) {
      expression = PathExpression(path);
    } else {
      PrintDefault(expression, {PathExpression(path)}, used_[Index(weight.value)], inner);
    }
  }
  weights_.Put(subject::kGraph, place, record.Add("name", graph.name).AddNotes(graph.notes));
  size_t nameless = 0;
  for (const ir::Node& node : graph.nodes) {
    PrintNode(node, place, nameless, inner);
  }
  Code results{"return (", {}, ")"};
  for (const ir::Result& result : graph.results) {
    weights_.Put(subject::kResult, Format("{}.{}", place, results.items.size()),
                 AddType(Record().AddNotes(result.notes), result.type));
    results.items.push_back({expressions_[Index(result.value)]});
  }
  Emit(results.items.size() == 1 ? Code{"return " + results.items[0].head} : results, inner);
}

}  // namespace gconv::readable::onnx
