#include <optional>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/method_printer.h"
#include "converters/readable/onnx/support.h"
#include "converters/readable/syntax/literals.h"

namespace gconv::readable::onnx {
namespace {

[[noreturn]] void FailOnArgument() {
  Fail(ErrorCode::kUnsupported, "readable code cannot yet hold an attribute that ONNX could not");
}

// The dtype that an integer attribute stands for, as in Cast's `to=torch.int64`.
std::optional<std::string> DTypeArgument(const ir::Node& node, const ir::Attribute& attribute) {
  const auto* code = attribute.value.As<int64_t>();
  const bool names_dtype = attribute.name == "to" || attribute.name.ends_with("dtype");
  if (code == nullptr || !names_dtype || node.op.domain != ir::kOnnxDomain) {
    return std::nullopt;
  }
  return DTypeLiteral(DTypeFromCode(*code).value_or(DType::kUndefined));
}

}  // namespace

void MethodPrinter::PrintNode(const ir::Node& node, const std::string& graph, size_t& nameless,
                              size_t indent) {
  const auto found = context_.methods.find(node.op);
  const PrintedMethod* method = found == context_.methods.end() ? nullptr : &found->second;
  std::vector<Target> targets;
  std::string first;
  for (const std::optional<ir::ValueId> output : node.outputs) {
    if (!output) {
      targets.push_back({"_"});
      continue;
    }
    targets.push_back(Declare(*output, graph, node.op.name, used_[Index(*output)]));
    first = first.empty() ? targets.back().variable : first;
  }
  if (method != nullptr && !node.outputs.empty() && node.outputs.size() < method->results) {
    targets.push_back({"*_"});
  }
  const std::string place =
      Format("{}.{}", graph, first.empty() ? std::to_string(nameless++) : first);
  weights_.Put(subject::kNode, place,
               Record().AddUnlessEmpty("name", node.name).AddNotes(node.notes));
  Code call = Call(node, method, {indent, place, first});
  context_.code += AssignmentLines(targets, false, std::move(call), indent);
}

Code MethodPrinter::Call(const ir::Node& node, const PrintedMethod* method, const Site& site) {
  Code call{(method != nullptr ? "self." + method->identifier : Callee(node.op)) + "(", {}, ")"};
  for (const ir::Datum& input : node.inputs) {
    const auto* id = input.As<ir::ValueId>();
    call.items.push_back({id != nullptr ? expressions_[Index(*id)] : "None"});
  }
  for (const ir::Attribute& attribute : node.attributes) {
    const std::string keyword = EncodeName(attribute.name);
    const std::string place = Format("{}.{}", site.place, keyword);
    const std::string hint = keyword == "value" ? site.hint : site.hint + "_" + keyword;
    const std::optional<std::string> dtype = DTypeArgument(node, attribute);
    Code value = dtype ? Code{*dtype} : Argument(attribute.value, {site.indent, place, hint});
    call.items.push_back(std::move(value).Between(keyword + "="));
    weights_.Put(subject::kAttribute, place, Record().AddNotes(attribute.notes));
  }
  if (method == nullptr && node.outputs.size() != 1) {
    call.items.push_back({Format("outputs={}", node.outputs.size())});
  }
  return call;
}

std::string MethodPrinter::Callee(const ir::OpName& op) {
  context_.operators.insert(HelperName(op));
  const std::string overload = op.overload.empty() ? "" : "." + EncodeName(op.overload);
  return Format("{}.{}{}", opset_variables_.at(op.domain), EncodeName(op.name), overload);
}

Code MethodPrinter::Argument(const ir::Datum& datum, const Site& site) {
  return std::visit(
      Overloaded{[](int64_t value) { return Code{std::to_string(value)}; },
                 [](double value) { return Code{FloatLiteral(value)}; },
                 [](const std::string& text) { return Code{StringLiteral(text)}; },
                 [](const ir::Type& type) { return Code{"onnx_type(", {{Annotation(type)}}, ")"}; },
                 [](const ir::AttributeRef& use) { return Code{EncodeName(use.name)}; },
                 [&](ir::TensorId id) { return TensorArgument(id, site); },
                 [&](ir::GraphId id) { return RegionArgument(id, site); },
                 [&](const ir::Collection& list) { return ListArgument(list, site); },
                 [](const auto&) -> Code { FailOnArgument(); }},
      datum.variant());
}

Code MethodPrinter::TensorArgument(ir::TensorId id, const Site& site) {
  const ir::Tensor& tensor = context_.state.tensors[id];
  if (!tensor.sparse && !tensor.requires_grad) {
    if (std::optional<Code> literal = TensorLiteral(ToArray(context_.state, id))) {
      weights_.Put(subject::kTensor, "=" + site.place, Record().AddNotes(tensor.notes));
      return *std::move(literal);
    }
  }
  const std::string path = context_.paths.ClaimConstant(site.hint);
  weights_.PutTensor(path, id);
  return {PathExpression(path)};
}

Code MethodPrinter::RegionArgument(ir::GraphId id, const Site& site) {
  const std::string name = namer_.Claim(CleanName(site.hint, "graph"));
  EmitBlankLine();
  PrintGraph(id, name, site.indent);
  EmitBlankLine();
  return {name};
}

Code MethodPrinter::ListArgument(const ir::Collection& list, const Site& site) {
  if (list.kind != ir::CollectionKind::kList) {
    FailOnArgument();
  }
  Code code{"[", {}, "]"};
  for (const ir::Datum& item : list.items) {
    if (item.index() != list.items[0].index()) {
      FailOnArgument();
    }
    const std::string place = Format("{}.{}", site.place, code.items.size());
    code.items.push_back(Argument(item, {site.indent, place, site.hint}));
  }
  return code;
}

}  // namespace gconv::readable::onnx
