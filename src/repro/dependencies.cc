#include "repro/dependencies.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/format.h"
#include "base/unique_names.h"
#include "ir/pytorch.h"
#include "repro/modes.h"

namespace gconv::repro {
namespace {

struct ControlFlow {
  std::string_view domain;
  std::string_view name;
  std::string_view test;  // The region whose first result decides whether a loop goes on.
  size_t counters = 0;    // How many inputs of the body no result of it replaces.
};

constexpr auto kControlFlow = std::to_array<ControlFlow>({
    {ir::kOnnxDomain, "If"},
    {ir::kOnnxDomain, "Loop", "body", 1},
    {ir::kOnnxDomain, "Scan"},
    {ir::kRegionDomain, "cond"},
    {ir::kRegionDomain, "while_loop", "condition"},
});

const ControlFlow* FindControlFlow(const ir::Node& node) {
  const auto* row = std::ranges::find_if(kControlFlow, [&](const ControlFlow& each) {
    return each.domain == node.op.domain && each.name == node.op.name;
  });
  return row == kControlFlow.end() ? nullptr : row;
}

const ir::Graph* FindRegion(const ir::Function& function, const ir::Node& node,
                            std::string_view name) {
  const ir::Datum* region = FindAttribute(node, name);
  return region != nullptr && region->Is<ir::GraphId>()
             ? &function.graphs[*region->As<ir::GraphId>()]
             : nullptr;
}

// Whether autocast may have made or may undo this type.
bool MayBeHalf(const ir::Type& type) {
  return type.kind == ir::TypeKind::kUnknown || type.dtype == DType::kFloat16 ||
         type.dtype == DType::kBFloat16;
}

// ONNX need not record a value's type, but its operators' names tell which make containers.
bool IsContainer(const ir::Type& type, const ir::Node& producer) {
  constexpr auto kMakers = std::to_array<std::string_view>(
      {"Optional", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert",
       "SequenceMap", "SplitToSequence", "ZipMap"});
  return !type.element.empty() || std::ranges::count(kMakers, producer.op.name) > 0;
}

}  // namespace

bool IsControlFlow(const ir::Node& node) {
  return FindControlFlow(node) != nullptr;
}

std::vector<ir::GraphId> RegionsOf(const ir::Node& node) {
  std::vector<ir::GraphId> regions;
  ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId id) { regions.push_back(id); });
  return regions;
}

DependencyGraph::DependencyGraph(const Case& original)
    : module_(original.module),
      function_(*original.module.main()),
      members_(function_.graphs.size()),
      values_(function_.values.size()) {
  function_.signature.reset();
  OpenModes(function_);
  AddParts(ir::kBody, std::nullopt);
  for (size_t part = 0; part < parts_.size(); ++part) {
    NeedModes(part);
    NeedRegionNodes(part);
  }

  std::unordered_map<std::string_view, const Input*> inputs;
  for (const Input& input : original.inputs) {
    inputs.emplace(input.name, &input);
  }
  UniqueNames names;
  for (const ir::ValueId id : function_.body().inputs) {
    names.Reserve(function_.values[id].name);
    if (const auto input = inputs.find(function_.values[id].name); input != inputs.end()) {
      SetPlaceholder(id, *input->second);
    }
  }
  for (const ir::Graph& graph : function_.graphs) {
    for (const ir::Weight& weight : graph.weights) {
      if (std::ranges::count(graph.inputs, weight.value) == 0) {
        function_.values[weight.value].name = names.Claim(function_.values[weight.value].name);
      }
    }
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i].producer) {
      std::string& name = function_.values[static_cast<ir::ValueId>(i)].name;
      name = names.Claim(name);
    }
  }
}

void DependencyGraph::AddParts(ir::GraphId graph, std::optional<size_t> parent) {
  for (const ir::ValueId input : function_.graphs[graph].inputs) {
    values_[Index(input)].producer = parent;
  }
  for (const ir::Node& node : function_.graphs[graph].nodes) {
    const size_t part = parts_.size();
    parts_.push_back({&node, parent});
    members_[Index(graph)].push_back(part);
    ir::ForEachArgument<ir::ValueId>(node,
                                     [&](ir::ValueId id) { parts_[part].reads.push_back(id); });
    for (const ir::GraphId region : RegionsOf(node)) {
      AddParts(region, part);
      for (const ir::Result& result : function_.graphs[region].results) {
        parts_[part].reads.push_back(result.value);
      }
    }
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (output) {
        values_[Index(*output)].producer = part;
      }
    }
    parts_[part].end = parts_.size();
  }
}

// A node needs an autocast around it that may change its dtypes, and a grad mode if it works in
// place.
void DependencyGraph::NeedModes(size_t part) {
  const ir::Node& node = *parts_[part].node;
  std::vector<size_t> autocasts;
  for (auto outer = parts_[part].parent; outer; outer = parts_[*outer].parent) {
    const ir::Node& mode = *parts_[*outer].node;
    if (IsMode(mode) && mode.op.name == "autocast") {
      autocasts.push_back(*outer);
    } else if (IsMode(mode) && node.op.name.ends_with('_')) {
      AddNeed(part, *outer);
    }
  }
  const auto may_be_half = [&](std::optional<ir::ValueId> id) {
    return id && MayBeHalf(function_.values[*id].type);
  };
  const bool is_cast = std::ranges::any_of(parts_[part].reads, may_be_half) ||
                       std::ranges::any_of(node.outputs, may_be_half);
  for (size_t i = 0; i < autocasts.size(); ++i) {
    // An inner autocast may be what shields the node from an outer one.
    if (is_cast || i + 1 < autocasts.size()) {
      AddNeed(part, autocasts[i]);
    }
  }
}

// A branch or a loop needs the nodes that compute its regions' results. A region of any other kind
// is kept whole.
void DependencyGraph::NeedRegionNodes(size_t part) {
  const ir::Node& node = *parts_[part].node;
  if (IsControlFlow(node)) {
    for (const ir::ValueId id : parts_[part].reads) {
      if (const std::optional<size_t> producer = values_[Index(id)].producer;
          producer && IsInside(*producer, part)) {
        AddNeed(part, *producer);
      }
    }
    NeedLoopCondition(part);
  } else if (!IsMode(node)) {
    for (size_t inner = part + 1; inner < parts_[part].end; ++inner) {
      AddNeed(part, inner);
      AddNeed(inner, part);
    }
  }
}

// A loop needs all that its condition depends on, in this iteration and in earlier ones.
void DependencyGraph::NeedLoopCondition(size_t loop) {
  const ir::Node& node = *parts_[loop].node;
  const ControlFlow& kind = *FindControlFlow(node);
  const ir::Graph* test = FindRegion(function_, node, kind.test);
  const ir::Graph* body = FindRegion(function_, node, "body");
  if (test == nullptr || body == nullptr || test->results.empty()) {
    return;
  }
  std::unordered_map<ir::ValueId, ir::ValueId> carried_from;
  for (const ir::Graph* graph : {test, body}) {
    const size_t count = std::min(graph->inputs.size(), body->results.size() + kind.counters);
    for (size_t i = kind.counters; i < count; ++i) {
      carried_from[graph->inputs[i]] = body->results[i - kind.counters].value;
    }
  }
  std::unordered_set<ir::ValueId> seen;
  for (std::vector<ir::ValueId> pending = {test->results[0].value}; !pending.empty();) {
    const ir::ValueId id = pending.back();
    pending.pop_back();
    const std::optional<size_t> producer = values_[Index(id)].producer;
    if (!seen.insert(id).second) {
      continue;
    }
    if (carried_from.contains(id)) {
      pending.push_back(carried_from[id]);
    } else if (producer && IsInside(*producer, loop)) {
      AddNeed(loop, *producer);
      ForEachUse(function_, *parts_[*producer].node,
                 [&](ir::ValueId use) { pending.push_back(use); });
    }
  }
}

Selection DependencyGraph::WithDependencies(Selection selection) const {
  std::vector<bool> kept(parts_.size());
  for (Selection pending = std::exchange(selection, {}); !pending.empty();) {
    const size_t part = pending.back();
    pending.pop_back();
    if (kept[part]) {
      continue;
    }
    kept[part] = true;
    selection.push_back(part);
    pending.insert(pending.end(), parts_[part].needs.begin(), parts_[part].needs.end());
    for (const ir::ValueId id : parts_[part].reads) {
      if (const ValueInfo& info = values_[Index(id)]; info.producer && !info.placeholder) {
        pending.push_back(*info.producer);
      }
    }
  }
  std::ranges::sort(selection);
  return selection;
}

std::vector<ir::ValueId> DependencyGraph::Returnable(const Selection& selection) const {
  std::vector<ir::ValueId> values;
  size_t hidden_until = 0;
  for (const size_t part : selection) {
    const ir::Node& node = *parts_[part].node;
    if (part < hidden_until || IsMode(node)) {
      continue;
    }
    hidden_until = parts_[part].end;
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (output && !IsContainer(function_.values[*output].type, node)) {
        values.push_back(*output);
      }
    }
  }
  return values;
}

}  // namespace gconv::repro
