#include "converters/readable/onnx/graph_builder.h"

#include <utility>

#include "base/dtype.h"
#include "base/text.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/onnx/patterns.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::onnx {

GraphBuilder::GraphBuilder(MethodContext& method, const Definition& definition,
                           const GraphBuilder* outer)
    : method_(method),
      module_(method.module),
      function_(method.function),
      definition_(definition),
      outer_(outer),
      scope_(definition, outer != nullptr ? &outer->scope_ : nullptr),
      place_(outer != nullptr ? Format("{}/{}", method.identifier, definition.name)
                              : method.identifier) {}

ir::GraphId GraphBuilder::Build() {
  const ir::GraphId id = function_.graphs.Add({});
  const Record record = module_.weights.Take(subject::kGraph, place_);
  graph_.name = record.GetAll("name").empty() ? definition_.name : record.Get("name");
  graph_.notes = record.GetNotes();
  AddParameters();
  AddWeights(record.GetAll("weight"));
  for (const Statement& statement : definition_.body) {
    AddStatement(statement);
  }
  AddResults();
  CheckNothingIsLeft();
  function_.graphs[id] = std::move(graph_);
  return id;
}

bool GraphBuilder::IsOperatorBody() const {
  return outer_ == nullptr && function_.role == ir::Role::kOperator;
}

std::string GraphBuilder::PlaceOf(std::string_view part) const {
  return Format("{}.{}", place_, part);
}

ir::ValueId GraphBuilder::AddValue(const Record& record, const std::string& fallback,
                                   ir::Type type) {
  const std::string name = record.Get("name");
  const bool recorded = !name.empty() && recorded_names_.insert(name).second;
  const ir::ValueId id =
      function_.values.Add({recorded ? name : fallback, std::move(type), record.GetNotes()});
  if (!recorded) {
    method_.unrecorded.push_back(id);
  }
  return id;
}

void GraphBuilder::AddAttributeParameter(const Parameter& parameter) {
  if (parameter.annotation) {
    FailAt(parameter.annotation->offset, "an attribute takes no annotation");
  }
  const std::string name = Decoded({.offset = parameter.offset, .text = parameter.name});
  const Record record = module_.weights.Take(subject::kAttribute, PlaceOf(parameter.name));
  attribute_positions_[parameter.name] = function_.attributes.size();
  function_.attributes.push_back({.name = name, .notes = record.GetNotes()});
  scope_.Bind(parameter.name, parameter.offset, ir::AttributeRef{name});
}

void GraphBuilder::AddParameters() {
  std::vector<ir::ValueId> required;
  std::multimap<size_t, ir::ValueId> optional;
  for (const Parameter& parameter :
       std::span(definition_.parameters).subspan(outer_ == nullptr ? 1 : 0)) {
    if (parameter.default_value ? !parameter.default_value->IsName("None")
                                : parameter.keyword_only) {
      FailAt(parameter.offset, "this parameter's default must be None");
    }
    if (parameter.keyword_only && IsOperatorBody()) {
      AddAttributeParameter(parameter);
      continue;
    }
    if (parameter.default_value && !parameter.keyword_only && !IsOperatorBody()) {
      FailAt(parameter.offset, "an input with a default must come after `*`");
    }
    const Record record = module_.weights.Take(subject::kValue, PlaceOf(parameter.name));
    const ir::ValueId id = AddValue(
        record, parameter.name,
        parameter.annotation ? ReadAnnotation(*parameter.annotation) : RecordedType(record));
    if (parameter.keyword_only) {
      optional.emplace(record.GetNumber("position").value_or(-1), id);
      scope_.Bind(parameter.name, parameter.offset, OptionalInput{id});
    } else {
      required.push_back(id);
      scope_.Bind(parameter.name, parameter.offset, id);
    }
  }
  auto next = required.begin();
  for (const auto& [position, id] : optional) {
    while (graph_.inputs.size() < position && next != required.end()) {
      graph_.inputs.push_back(*next++);
    }
    graph_.inputs.push_back(id);
  }
  graph_.inputs.insert(graph_.inputs.end(), next, required.end());
}

void GraphBuilder::AddResults() {
  CheckDeclarationsAreUsed();
  const std::span<const Expression> values = Items(definition_.result);
  if (values.size() == 1 && definition_.result.form == Form::kTuple) {
    FailAt(definition_.result.offset, "one result is not a tuple; return it alone");
  }
  std::span<const Expression> types;
  if (const std::optional<Expression>& annotation = definition_.annotation) {
    const bool tuple = annotation->form == Form::kSubscript && annotation->items[0].IsName("tuple");
    types = tuple ? std::span(annotation->items).subspan(1) : std::span(&*annotation, 1);
    if (types.size() != values.size() || types.empty()) {
      FailAt(annotation->offset, "this gives {} types for {} results", types.size(), values.size());
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const Record record = module_.weights.Take(subject::kResult, PlaceOf(std::to_string(i)));
    graph_.results.push_back({Operand(values[i]),
                              types.empty() ? RecordedType(record) : ReadAnnotation(types[i]),
                              record.GetNotes()});
  }
}

void GraphBuilder::CheckNothingIsLeft() {
  for (const Parameter& parameter : definition_.parameters) {
    if (std::get_if<OptionalInput>(scope_.FindOwn(parameter.name)) != nullptr) {
      FailAt(parameter.offset, "this input needs a line `{0} = default({0}, ...)`", parameter.name);
    }
  }
  for (const Statement& statement : definition_.body) {
    for (const Definition& nested : statement.definition) {
      if (std::get_if<UnusedFunction>(scope_.FindOwn(nested.name)) != nullptr) {
        FailAt(nested.offset, "no operator takes this function; use it or remove it");
      }
    }
  }
}

ir::TensorId GraphBuilder::TensorAt(const std::string& path, size_t offset) {
  if (!module_.weights.HasTensor(path)) {
    FailAt(offset, "the weights file has no tensor called {}", Quote(path));
  }
  return module_.weights.GetTensor(path, module_.state);
}

ir::EntryId GraphBuilder::EntryAt(const std::string& path, size_t offset) {
  if (const auto found = module_.entries.find(path); found != module_.entries.end()) {
    return found->second;
  }
  const Record record = module_.weights.Take(subject::kEntry, path);
  const ir::TensorId tensor = TensorAt(path, offset);
  ir::Entry entry{path, tensor, ir::EntryKind::kBuffer};
  if (const std::optional<int64_t> kind = record.GetNumber("kind")) {
    entry = {record.Get("name"), tensor, static_cast<ir::EntryKind>(*kind)};
  } else if (IsFloat(module_.state.tensors[tensor].dtype)) {
    entry.kind = ir::EntryKind::kParameter;
  }
  return module_.entries[path] = module_.state.entries.Add(std::move(entry));
}

std::multimap<std::string, ir::Weight> GraphBuilder::FindDefaults() {
  std::multimap<std::string, ir::Weight> defaults;
  for (const Statement& statement : definition_.body) {
    const Expression* fallback = ReadDefault(statement);
    const auto* input = fallback != nullptr
                            ? std::get_if<OptionalInput>(scope_.FindOwn(statement.target->text))
                            : nullptr;
    if (input != nullptr) {
      const std::optional<std::string> path = ReadPath(*fallback);
      if (!path) {
        FailAt(fallback->offset, "an input's default must be a weight, such as self.gain");
      }
      defaults.emplace(*path, ir::Weight{input->value, EntryAt(*path, fallback->offset)});
    }
  }
  return defaults;
}

ir::ValueId GraphBuilder::AddWeight(const std::string& path, const Record& record, size_t offset) {
  const ir::ValueId id = AddValue(record, path, RecordedType(record));
  graph_.weights.push_back({id, EntryAt(path, offset)});
  return weights_[path] = id;
}

void GraphBuilder::AddWeights(const std::vector<std::string>& paths) {
  std::multimap<std::string, ir::Weight> defaults = FindDefaults();
  for (const std::string& path : paths) {
    if (const auto found = defaults.find(path); found != defaults.end()) {
      graph_.weights.push_back(defaults.extract(found).mapped());
    } else if (!weights_.contains(path) &&
               (!module_.declared || module_.declared->contains(path))) {
      AddWeight(path, module_.weights.Take(subject::kWeight, path), definition_.offset);
    }
  }
  for (const auto& [path, weight] : defaults) {
    graph_.weights.push_back(weight);
  }
}

ir::ValueId GraphBuilder::WeightAt(const std::string& path, size_t offset) {
  for (const GraphBuilder* graph = this; graph != nullptr; graph = graph->outer_) {
    if (const auto found = graph->weights_.find(path); found != graph->weights_.end()) {
      return found->second;
    }
  }
  if (IsOperatorBody()) {
    FailAt(offset, "only forward has weights; pass this one as an operand");
  }
  return AddWeight(path, {}, offset);
}

}  // namespace gconv::readable::onnx
