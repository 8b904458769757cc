#include "converters/readable/aten/assembler.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/syntax/names.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {

Assembler::Assembler(ir::State& state, ir::Function& function)
    : state_(state), function_(function) {
  function_.name.name = "forward";
  open_.push_back(function_.graphs.Add({}));
  for (size_t i = 0; i < state.entries.size(); ++i) {
    const auto id = static_cast<ir::EntryId>(i);
    entries_.emplace(state.entries[id].name, id);
  }
}

std::optional<NodeRef> Assembler::LastNode() const {
  const size_t count = function_.graphs[current()].nodes.size();
  return count == 0 ? std::nullopt : std::optional(NodeRef{current(), count - 1});
}

const ir::Type* Assembler::TrustedType(ir::ValueId id) const {
  return facts_[Index(id)].is_given ? &function_.values[id].type : nullptr;
}

ir::ValueId Assembler::AddValue(std::string name, ir::GraphId home, std::optional<bool> is_number) {
  facts_.push_back({home, is_number});
  return function_.values.Add({std::move(name)});
}

void Assembler::Declare(ir::ValueId id, const std::string& variable, const Record& record,
                        ir::Type type) {
  const std::string name = record.Get("name");
  Facts& facts = facts_[Index(id)];
  facts.is_number = facts.is_number.value_or(ir::IsNumber(type));
  function_.values[id] = {name.empty() ? variable : name, std::move(type), record.GetNotes()};
  facts.naming = name.empty() ? Naming::kVariable : Naming::kRecorded;
}

ir::ValueId Assembler::AddInput(bool is_number) {
  const ir::ValueId id = AddValue("input", current(), is_number);
  facts_.back().is_given = current() == ir::kBody;
  function_.graphs[current()].inputs.push_back(id);
  return id;
}

void Assembler::AddResult(ir::ValueId id) {
  const ir::ValueId visible = Visible(id);
  function_.graphs[current()].results.push_back({visible});
}

NodeRef Assembler::Append(ir::Node added) {
  ir::ForEachArgument<ir::ValueId>(added, [&](ir::ValueId& id) { id = Visible(id); });
  function_.graphs[current()].nodes.push_back(std::move(added));
  return *LastNode();
}

ir::ValueId Assembler::Output(NodeRef at, size_t position, std::optional<bool> is_number) {
  std::vector<std::optional<ir::ValueId>>& outputs = node(at).outputs;
  outputs.resize(std::max(outputs.size(), position + 1));
  if (!outputs[position]) {
    outputs[position] = AddValue(CleanName(node(at).op.name, "value"), at.graph, is_number);
  }
  return *outputs[position];
}

std::optional<ir::ValueId> Assembler::FindWeight(const std::string& name) {
  const auto found = weights_.find(name);
  return found != weights_.end() ? found->second : AddWeight(name);
}

std::optional<ir::ValueId> Assembler::AddWeight(const std::string& name) {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) {
    return std::nullopt;
  }
  const ir::ValueId id = AddValue("", ir::kBody, false);
  facts_.back().is_given = true;
  Declare(id, CleanName(name, "weight"), {},
          TypeOfTensor(state_.tensors[state_.entries[entry->second].tensor]));
  function_.body().weights.push_back({id, entry->second});
  weights_.emplace(name, id);
  return id;
}

ir::ValueId Assembler::AddConstant(Array array) {
  std::string name = "_constant";
  while (entries_.contains(name)) {
    name = Format("_constant_{}", ++constants_);
  }
  const ir::TensorId tensor = AddTensor(state_, std::move(array));
  state_.tensors[tensor].device = {"cpu"};
  entries_[name] = state_.entries.Add({name, tensor, ir::EntryKind::kAttribute});
  return *AddWeight(name);
}

ir::GraphId Assembler::OpenRegion() {
  return open_.emplace_back(function_.graphs.Add({}));
}

NodeRef Assembler::OpenMode(ir::Node mode) {
  const NodeRef at = Append(std::move(mode));
  const ir::GraphId body = OpenRegion();
  node(at).attributes = {{"body", body}};
  return modes_[body] = at;
}

void Assembler::Close() {
  open_.pop_back();
}

ir::ValueId Assembler::Export(NodeRef mode, ir::ValueId id) {
  const ir::GraphId body = *node(mode).attributes[0].value.As<ir::GraphId>();
  const ir::ValueId inner = Visible(id, body);
  function_.graphs[body].results.push_back({inner});
  const ir::ValueId outer = AddValue(function_.values[inner].name, mode.graph, IsNumber(inner));
  facts_.back().naming = Naming::kVariable;
  node(mode).outputs.emplace_back(outer);
  if (Facts& facts = facts_[Index(inner)]; facts.home == body && !facts.exported) {
    facts.exported = outer;
  }
  function_.values[outer].type = function_.values[inner].type;
  return outer;
}

ir::ValueId Assembler::Visible(ir::ValueId id, std::optional<ir::GraphId> graph) {
  for (;;) {
    const Facts facts = facts_[Index(id)];
    const auto mode = modes_.find(facts.home);
    if (mode == modes_.end() || facts.home == graph || std::ranges::count(open_, facts.home) > 0) {
      return id;
    }
    id = facts.exported ? *facts.exported : Export(mode->second, id);
  }
}

void Assembler::Finish(bool edited) {
  std::vector<ir::ValueId> unsure;
  for (size_t i = 0; i < facts_.size(); ++i) {
    const auto id = static_cast<ir::ValueId>(i);
    ir::Type& type = function_.values[id].type;
    if (edited && IsNumber(id) != ir::IsNumber(type)) {
      type = {IsNumber(id) ? ir::TypeKind::kInt : ir::TypeKind::kUnknown};
    }
    const bool keeps_name =
        facts_[i].naming == Naming::kRecorded && (!edited || facts_[i].is_given);
    if (!keeps_name) {
      unsure.push_back(id);
    }
  }
  // A name that the code chose comes before one that is only an operator's.
  std::ranges::sort(unsure, {}, [&](ir::ValueId id) { return std::pair(IsAnonymous(id), id); });
  NameNewValues(function_, unsure);
  for (ir::Graph& graph : function_.graphs) {
    for (ir::Result& result : graph.results) {
      result.type = function_.values[result.value].type;
    }
  }
}

}  // namespace gconv::readable::aten
