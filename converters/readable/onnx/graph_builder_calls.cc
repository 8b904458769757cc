#include <algorithm>
#include <utility>

#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/onnx/patterns.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::onnx {

ir::Node GraphBuilder::ReadCall(const Expression& call, size_t targets, bool starred,
                                const std::string& place) {
  if (IsOperation(call)) {
    if (targets != 1 || starred) {
      FailAt(call.offset, "this gives one result, for one variable");
    }
    return ReadOperation(call);
  }
  const DeclaredMethod* method = FindMethod(call.items[0]);
  ir::Node node{.op = method != nullptr ? method->name : ReadOperator(call.items[0])};
  auto results = static_cast<int64_t>(method != nullptr ? method->results : 1);
  std::unordered_set<std::string_view> keywords;
  for (const Expression& argument : std::span(call.items).subspan(1)) {
    if (argument.form != Form::kKeyword) {
      node.inputs.push_back(argument.IsName("None") ? ir::Datum() : ir::Datum(Operand(argument)));
    } else if (!keywords.insert(argument.text).second) {
      FailAt(argument.offset, "`{}` is given twice", argument.text);
    } else if (argument.text == "outputs" && method == nullptr) {
      results = ReadInteger(argument.items[0]).value_or(-1);
    } else {
      const std::string at = Format("{}.{}", place, argument.text);
      node.attributes.push_back({Decoded(argument), Argument(argument.items[0], at),
                                 module_.weights.Take(subject::kAttribute, at).GetNotes()});
    }
  }
  const bool takes_fewer = method != nullptr && (targets == 0 || (starred && results > 1));
  if (takes_fewer ? std::cmp_less(results, targets)
                  : starred || std::cmp_not_equal(results, targets)) {
    FailAt(call.offset, "this call gives {} results for {} variables{}", results, targets,
           method == nullptr ? "; outputs=N sets their number" : "");
  }
  return node;
}

const DeclaredMethod* GraphBuilder::FindMethod(const Expression& callee) {
  if (callee.form != Form::kMember || !callee.items[0].IsName("self")) {
    return nullptr;
  }
  const auto found = module_.methods.find(callee.text);
  if (found == module_.methods.end()) {
    FailAt(callee.offset, "`{}` is not a method that may be called", callee.text);
  }
  if (!found->second.recorded && method_.versions.emplace(kLocalDomain, 1).second) {
    function_.opsets.push_back({std::string(kLocalDomain), 1});
  }
  return &found->second;
}

ir::OpName GraphBuilder::ReadOperator(const Expression& callee) {
  const bool overloaded = callee.form == Form::kMember && callee.items[0].form == Form::kMember;
  const Expression& member = overloaded ? callee.items[0] : callee;
  const bool plausible = member.form == Form::kMember && member.items[0].form == Form::kName &&
                         !IsReservedGlobal(member.items[0].text);
  const auto* opset = plausible ? std::get_if<OpsetHandle>(&scope_.Find(member.items[0])) : nullptr;
  if (opset == nullptr) {
    FailAt(callee.offset, "expected an operator such as onnx.Add, or a method of the model");
  }
  const auto imported = method_.versions.find(opset->domain);
  if (imported != method_.versions.end() && imported->second != opset->version) {
    FailAt(callee.offset, "a method has one version of a domain, and here that is {}",
           imported->second);
  }
  ir::OpName op{opset->domain, Decoded(member), overloaded ? Decoded(callee) : ""};
  if (const auto method = module_.identifiers.find(op); method != module_.identifiers.end()) {
    FailAt(callee.offset, "the model defines this operator; call it as self.{}", method->second);
  }
  return op;
}

ir::ValueId GraphBuilder::AddUnnamed(ir::Node node) {
  const ir::ValueId id = AddValue({}, node.op.name, {});
  node.outputs = {id};
  graph_.nodes.push_back(std::move(node));
  return id;
}

ir::ValueId GraphBuilder::Operand(const Expression& expression) {
  if (const std::optional<std::string> path = ReadPath(expression)) {
    return WeightAt(*path, expression.offset);
  }
  if (expression.form == Form::kCall || IsOperation(expression)) {
    return AddUnnamed(ReadCall(expression, 1, false, ""));
  }
  const auto* id =
      expression.form == Form::kName ? std::get_if<ir::ValueId>(&scope_.Find(expression)) : nullptr;
  if (id == nullptr) {
    FailAt(expression.offset, "expected a value: a variable, a weight or an operator's call");
  }
  return *id;
}

ir::Datum GraphBuilder::Argument(const Expression& expression, const std::string& place) {
  if (const std::optional<int64_t> integer = ReadInteger(expression)) {
    return *integer;
  }
  if (const std::optional<double> real = ReadFloat(expression)) {
    return *real;
  }
  if (const std::optional<DType> dtype = ReadDType(expression)) {
    return static_cast<int64_t>(*dtype);
  }
  if (const std::optional<std::string> path = ReadPath(expression)) {
    return TensorAt(*path, expression.offset);
  }
  if (std::optional<Array> array = ReadTensorLiteral(expression)) {
    const ir::TensorId id = AddTensor(module_.state, *std::move(array));
    module_.state.tensors[id].notes =
        module_.weights.Take(subject::kTensor, "=" + place).GetNotes();
    return id;
  }
  if (expression.IsCallOf("onnx_type") && expression.items.size() == 2) {
    return ReadAnnotation(expression.items[1]);
  }
  switch (expression.form) {
    case Form::kString:
      return expression.text;
    case Form::kList:
      return ListArgument(expression, place);
    case Form::kName:
      return NamedArgument(expression);
    default:
      FailAt(expression.offset,
             "expected an attribute: a number, string, tensor or function, or a list in square "
             "brackets");
  }
}

ir::Datum GraphBuilder::NamedArgument(const Expression& name) {
  if (const auto* attribute = std::get_if<ir::AttributeRef>(&scope_.Find(name))) {
    return *attribute;
  }
  Binding* own = scope_.FindOwn(name.text);
  const auto* nested = std::get_if<UnusedFunction>(own);
  if (nested == nullptr) {
    FailAt(name.offset,
           "a variable that is passed by keyword must be an attribute of this "
           "method, or a function defined just here and used once");
  }
  const Definition& definition = *nested->definition;
  *own = {};
  return GraphBuilder(method_, definition, this).Build();
}

ir::Datum GraphBuilder::ListArgument(const Expression& list, const std::string& place) {
  std::vector<ir::Datum> items;
  items.reserve(list.items.size());
  for (const Expression& item : list.items) {
    items.push_back(Argument(item, Format("{}.{}", place, items.size())));
  }
  const bool floats = std::ranges::any_of(items, &ir::Datum::Is<double>);
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* integer = items[i].As<int64_t>(); integer != nullptr && floats) {
      items[i] = double{static_cast<float>(*integer)};
    }
    if (items[i].index() != items[0].index() || items[i].Is<ir::Collection>() ||
        items[i].Is<ir::AttributeRef>()) {
      FailAt(list.items[i].offset, "a list must hold literals of one kind, and no list");
    }
  }
  return ir::MakeList(std::move(items));
}

}  // namespace gconv::readable::onnx
