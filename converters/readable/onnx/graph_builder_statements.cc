#include <algorithm>
#include <utility>

#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/onnx/patterns.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::onnx {
namespace {

const std::string& SoleTarget(const Statement& statement) {
  if (!statement.target || statement.target->form != Form::kName || statement.target->text == "_") {
    FailAt(statement.offset, "expected an assignment to one variable, or an operator's call");
  }
  return statement.target->text;
}

}  // namespace

void GraphBuilder::AddStatement(const Statement& statement) {
  if (statement.kind != Statement::Kind::kSimple && statement.definition.empty()) {
    FailAt(statement.offset,
           "a graph of ONNX's operators has no `with` or `del`, and flat code no `for` or `if`");
  }
  if (statement.annotation &&
      !declared_.emplace(SoleTarget(statement), &*statement.annotation).second) {
    FailAt(statement.offset, "this variable's type is given twice");
  }
  const bool is_opset = IsOpset(statement);
  const size_t first_node = graph_.nodes.size();
  if (!statement.definition.empty()) {
    const Definition& nested = statement.definition[0];
    scope_.Bind(nested.name, nested.offset, UnusedFunction{&nested});
  } else if (!statement.value) {
    return;
  } else if (is_opset) {
    AddOpset(statement);
  } else if (const Expression* fallback = ReadDefault(statement)) {
    AddDefault(statement, *fallback);
  } else if (statement.value->form == Form::kCall || IsOperation(*statement.value)) {
    AddNode(statement);
  } else {
    const std::string& alias = SoleTarget(statement);
    scope_.Bind(alias, statement.offset, Operand(*statement.value));
  }
  for (ir::Node& node : std::span(graph_.nodes).subspan(first_node)) {
    node.module_path = statement.origin;
  }
  past_opsets_ = !is_opset;
  CheckDeclarationsAreUsed();
}

void GraphBuilder::AddOpset(const Statement& statement) {
  const std::vector<Expression>& items = statement.value->items;
  if (outer_ != nullptr || past_opsets_) {
    FailAt(statement.offset, "opsets must be the first statements of a method");
  }
  if (items.size() != 3 || items[1].form != Form::kString ||
      items[1].text.size() > kLongestIdentifier ||
      !(items[2].IsName("None") || ReadInteger(items[2]))) {
    FailAt(statement.offset, "write an opset like `onnx = Opset(\"onnx\", 18)`");
  }
  const OpsetHandle opset{items[1].text, ReadInteger(items[2])};
  if (opset.version) {
    function_.opsets.push_back({opset.domain, *opset.version});
    method_.versions[opset.domain] = *opset.version;
  }
  scope_.Bind(SoleTarget(statement), statement.offset, opset);
}

void GraphBuilder::AddDefault(const Statement& statement, const Expression& fallback) {
  const std::string& name = statement.target->text;
  Binding* binding = scope_.FindOwn(name);
  if (const auto* input = std::get_if<OptionalInput>(binding)) {
    const ir::ValueId id = input->value;
    *binding = {};
    scope_.Bind(name, statement.offset, id);
    return;
  }
  const auto attribute = attribute_positions_.extract(name);
  if (!attribute || !graph_.nodes.empty()) {
    FailAt(statement.offset, "only a keyword parameter has a default: one, before any operator");
  }
  ir::Datum value = Argument(fallback, PlaceOf(name));
  if (value.Is<ir::AttributeRef>()) {
    FailAt(fallback.offset, "a default cannot be another attribute");
  }
  function_.attributes[attribute.mapped()].value = std::move(value);
}

void GraphBuilder::AddNode(const Statement& statement) {
  std::span<const Expression> targets;
  if (statement.target) {
    targets = Items(*statement.target);
    if (statement.target->form == Form::kTuple && targets.size() < 2) {
      FailAt(statement.offset, "one result is not a tuple; write its variable alone");
    }
  }
  const bool starred = targets.size() > 1 && targets.back().form == Form::kStarred &&
                       targets.back().items[0].IsName("_");
  targets = targets.first(targets.size() - (starred ? 1 : 0));
  for (const Expression& target : targets) {
    if (target.form != Form::kName) {
      FailAt(target.offset, "only a variable may be assigned to");
    }
  }
  const auto first = std::ranges::find_if(targets, [](auto& target) { return target.text != "_"; });
  const std::string place =
      PlaceOf(first == targets.end() ? std::to_string(nameless_++) : first->text);
  ir::Node node = ReadCall(*statement.value, targets.size(), starred, place);
  const Record record = TakeIfFlat(subject::kNode, place);
  node.name = record.Get("name");
  node.notes = record.GetNotes();
  for (const Expression& target : targets) {
    node.outputs.push_back(target.IsName("_") ? std::nullopt : std::optional(Assign(target)));
  }
  graph_.nodes.push_back(std::move(node));
}

Record GraphBuilder::TakeIfFlat(std::string_view subject, const std::string& place) {
  return module_.declared ? Record() : module_.weights.Take(subject, place);
}

ir::ValueId GraphBuilder::Assign(const Expression& target) {
  const bool last = scope_.BindsOnceMore(target.text);
  auto declared = declared_.extract(target.text);
  const Record record = last ? TakeIfFlat(subject::kValue, PlaceOf(target.text)) : Record();
  const ir::ValueId id = AddValue(
      record, target.text, declared ? ReadAnnotation(*declared.mapped()) : RecordedType(record));
  scope_.Bind(target.text, target.offset, id);
  return id;
}

void GraphBuilder::CheckDeclarationsAreUsed() const {
  if (!declared_.empty()) {
    const auto& [name, annotation] = *declared_.begin();
    FailAt(annotation->offset, "`{}` has a type, but no operator assigns to it here", name);
  }
}

}  // namespace gconv::readable::onnx
