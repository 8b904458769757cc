#include "converters/readable/aten/ir_builder.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/names.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {

IrBuilder::IrBuilder(ir::State& state, ir::Function& function)
    : state_(state), function_(function) {
  open_.push_back(function_.graphs.Add({}));
  for (size_t i = 0; i < state.entries.size(); ++i) {
    const auto id = static_cast<ir::EntryId>(i);
    entries_.emplace(state.entries[id].name, id);
  }
}

std::optional<NodeRef> IrBuilder::LastNode() const {
  const size_t count = function_.graphs[current()].nodes.size();
  return count == 0 ? std::nullopt : std::optional(NodeRef{current(), count - 1});
}

const ir::Type* IrBuilder::TrustedType(ir::ValueId id) const {
  return infos_[Index(id)].is_input_or_weight ? &function_.values[id].type : nullptr;
}

ir::ValueId IrBuilder::AddValue(std::string name, ir::GraphId defined_in,
                                std::optional<bool> is_number) {
  infos_.push_back({defined_in, is_number});
  return function_.values.Add({std::move(name)});
}

void IrBuilder::Declare(ir::ValueId id, const std::string& variable, const Record& record,
                        ir::Type type) {
  const std::string name = record.Get("name");
  ValueInfo& info = infos_[Index(id)];
  info.is_number = info.is_number.value_or(ir::IsNumber(type));
  function_.values[id] = {name.empty() ? variable : name, std::move(type), record.GetNotes()};
  info.naming = name.empty() ? Naming::kVariable : Naming::kRecorded;
}

ir::ValueId IrBuilder::AddInput(bool is_number) {
  const ir::ValueId id = AddValue("input", current(), is_number);
  infos_.back().is_input_or_weight = current() == ir::kBody;
  function_.graphs[current()].inputs.push_back(id);
  return id;
}

void IrBuilder::AddResult(ir::ValueId id) {
  const ir::ValueId visible = Visible(id);
  function_.graphs[current()].results.push_back({visible});
}

NodeRef IrBuilder::Append(ir::Node added) {
  ir::ForEachArgument<ir::ValueId>(added, [&](ir::ValueId& id) { id = Visible(id); });
  added.module_path = origin_;
  function_.graphs[current()].nodes.push_back(std::move(added));
  return *LastNode();
}

ir::ValueId IrBuilder::Output(NodeRef at, size_t position, std::optional<bool> is_number) {
  std::vector<std::optional<ir::ValueId>>& outputs = node(at).outputs;
  outputs.resize(std::max(outputs.size(), position + 1));
  if (!outputs[position]) {
    outputs[position] = AddValue(CleanName(node(at).op.name, "value"), at.graph, is_number);
  }
  return *outputs[position];
}

std::optional<ir::ValueId> IrBuilder::FindWeight(const std::string& name) {
  const auto found = weights_.find(name);
  return found != weights_.end() ? found->second : AddWeight(name);
}

std::optional<ir::ValueId> IrBuilder::AddWeight(const std::string& name) {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) {
    return std::nullopt;
  }
  const ir::ValueId id = AddValue("", ir::kBody, false);
  infos_.back().is_input_or_weight = true;
  Declare(id, CleanName(name, "weight"), {},
          TypeOfTensor(state_.tensors[state_.entries[entry->second].tensor]));
  function_.body().weights.push_back({id, entry->second});
  weights_.emplace(name, id);
  return id;
}

ir::ValueId IrBuilder::AddConstant(Array array) {
  std::string name = "_constant";
  while (entries_.contains(name)) {
    name = Format("_constant_{}", ++constants_);
  }
  const ir::TensorId tensor = AddTensor(state_, std::move(array));
  state_.tensors[tensor].device = {"cpu"};
  entries_[name] = state_.entries.Add({name, tensor, ir::EntryKind::kAttribute});
  return *AddWeight(name);
}

ir::GraphId IrBuilder::OpenRegion() {
  return open_.emplace_back(function_.graphs.Add({}));
}

NodeRef IrBuilder::OpenMode(ir::Node mode) {
  const NodeRef at = Append(std::move(mode));
  const ir::GraphId body = OpenRegion();
  node(at).attributes = {{"body", body}};
  return modes_[body] = at;
}

void IrBuilder::Close() {
  open_.pop_back();
}

ir::ValueId IrBuilder::Export(NodeRef mode, ir::ValueId id) {
  const ir::GraphId body = BlockOf(node(mode));
  const ir::ValueId inner = Visible(id, body);
  function_.graphs[body].results.push_back({inner});
  const ir::ValueId outer = AddValue(function_.values[inner].name, mode.graph, IsNumber(inner));
  infos_.back().naming = Naming::kVariable;
  node(mode).outputs.emplace_back(outer);
  if (ValueInfo& info = infos_[Index(inner)]; info.defined_in == body && !info.exported) {
    info.exported = outer;
  }
  function_.values[outer].type = function_.values[inner].type;
  return outer;
}

ir::ValueId IrBuilder::Visible(ir::ValueId id, std::optional<ir::GraphId> graph) {
  for (;;) {
    const ValueInfo info = infos_[Index(id)];
    const auto mode = modes_.find(info.defined_in);
    if (mode == modes_.end() || info.defined_in == graph ||
        std::ranges::count(open_, info.defined_in) > 0) {
      return id;
    }
    id = info.exported ? *info.exported : Export(mode->second, id);
  }
}

void IrBuilder::Finish(bool edited) {
  std::vector<ir::ValueId> to_rename;
  for (size_t i = 0; i < infos_.size(); ++i) {
    const auto id = static_cast<ir::ValueId>(i);
    ir::Type& type = function_.values[id].type;
    if (edited && IsNumber(id) != ir::IsNumber(type)) {
      type = {IsNumber(id) ? ir::TypeKind::kInt : ir::TypeKind::kUnknown};
    }
    const bool keeps_name =
        infos_[i].naming == Naming::kRecorded && (!edited || infos_[i].is_input_or_weight);
    if (!keeps_name) {
      to_rename.push_back(id);
    }
  }
  // A name that the code chose comes before one that is only an operator's.
  std::ranges::sort(to_rename, {}, [&](ir::ValueId id) { return std::pair(IsAnonymous(id), id); });
  NameNewValues(function_, to_rename);
  for (ir::Graph& graph : function_.graphs) {
    for (ir::Result& result : graph.results) {
      result.type = function_.values[result.value].type;
    }
  }
}

}  // namespace gconv::readable::aten
