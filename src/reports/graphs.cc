#include "reports/graphs.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <queue>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/ranges.h"
#include "converters/readable/onnx/scopes.h"
#include "ir/text.h"
#include "lower/lower.h"
#include "reports/diff/diff.h"
#include "reports/diff/facts.h"
#include "reports/rendering.h"
#include "type_inference/type_inference.h"

namespace gconv::reports {
namespace {

using Group = std::vector<std::string>;

constexpr size_t kDeepestGroup = 32;
constexpr size_t kLongestFact = 1000;

std::string NodeId(size_t graph, size_t position) {
  return Format("{}.{}", graph, position);
}

Group SplitModulePath(std::string_view path) {
  Group parts;
  for (const auto part : std::views::split(path, '.')) {
    if (!part.empty() && parts.size() < kDeepestGroup) {
      parts.push_back(Escape({part.begin(), part.end()}));
    }
  }
  return parts;
}

// Most ONNX files record no types but those of their inputs and outputs.
ir::Module WithInferredTypes(const ir::Module& module) {
  ir::Module typed = module;
  if (lower::NeedsLowering(module)) {
    return typed;
  }
  try {
    type_inference::InferOnnxTypes(typed);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an unsound graph is worth seeing too.
  }
  for (size_t i = 0; i < module.functions.size(); ++i) {
    for (size_t index = 0; index < module.functions[i].values.size(); ++index) {
      const auto id = static_cast<ir::ValueId>(index);
      const ir::Type& recorded = module.functions[i].values[id].type;
      ir::Type& inferred = typed.functions[i].values[id].type;
      if (recorded.shape || inferred.kind == ir::TypeKind::kUnknown) {
        inferred = recorded;
      }
    }
  }
  return typed;
}

class NodeLister {
 public:
  NodeLister(const ir::State& state, const ir::Function& function)
      : state_(state),
        function_(function),
        onnx_paths_(function.signature ? Group()
                                       : readable::onnx::FindScopes(function, state).paths) {
    for (const ir::Graph& graph : function.graphs) {
      for (const auto& [value, entry] : graph.weights) {
        unread_weights_.emplace(value, entry);
      }
    }
  }

  Json List(const std::string& name) && {
    pending_.push({.id = ir::kBody, .place = name});
    for (; !pending_.empty(); pending_.pop()) {
      AddGraph(pending_.front());
    }
    const std::vector<std::string> names = ResultNames(function_);
    for (size_t i = 0; i < names.size(); ++i) {
      Json inputs = Read({function_.body().results[i].value}, {});
      AddRow(Format("output {}", i), "output", Escape(names[i]), {})["inputs"] = std::move(inputs);
    }
    return std::move(rows_);
  }

 private:
  struct PendingGraph {
    ir::GraphId id;
    std::string place;  // As Diff gives it.
    Group group;
    Group owner;  // The module that the graph is a region in.
  };

  Json& AddRow(const std::string& id, std::string_view kind, const std::string& label,
               const Group& group) {
    rows_.push_back({{"id", id},
                     {"kind", kind},
                     {"label", label},
                     {"group", group},
                     {"place", ""},
                     {"location", ""},
                     {"facts", Json::object()},
                     {"inputs", Json::array()},
                     {"outputs", Json::array()}});
    return rows_.back();
  }

  void AddOutput(Json& row, ir::ValueId id, const ir::Type& type) const {
    row["outputs"].push_back({{"value", Index(id)},
                              {"name", Escape(function_.values[id].name)},
                              {"type", type.kind == ir::TypeKind::kUnknown ? "" : ToString(type)}});
  }

  void AddGraph(const PendingGraph& pending) {
    const ir::Graph& graph = function_.graphs[pending.id];
    for (const ir::ValueId id : graph.inputs) {
      const ir::Value& value = function_.values[id];
      AddOutput(AddRow(Format("input {}", Index(id)), "input", Escape(value.name), pending.group),
                id, value.type);
    }
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      AddOperator(pending, position);
    }
  }

  // A weight is listed just before its first reader, and in that node's group.
  Json Read(const std::vector<ir::ValueId>& values, const Group& group) {
    Json inputs = Json::array();
    for (const ir::ValueId id : values) {
      inputs.push_back(Index(id));
      if (const auto unread = unread_weights_.extract(id)) {
        const ir::Entry& weight = state_.entries[unread.mapped()];
        const ir::Tensor& tensor = state_.tensors[weight.tensor];
        Json& row = AddRow(Format("weight {}", Index(id)), "weight", Escape(weight.name), group);
        AddOutput(row, id, ir::TensorType(tensor.dtype, tensor.sizes));
      }
    }
    return inputs;
  }

  // Its arguments, and then its regions' results.
  std::vector<ir::ValueId> ValuesReadBy(const ir::Node& node) const {
    std::vector<ir::ValueId> values;
    ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) { values.push_back(id); });
    ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId region) {
      for (const ir::Result& result : function_.graphs[region].results) {
        values.push_back(result.value);
      }
    });
    return values;
  }

  void AddOperator(const PendingGraph& graph, size_t position) {
    const ir::Node& node = function_.graphs[graph.id].nodes[position];
    const bool has_scope = graph.id == ir::kBody && position < onnx_paths_.size();
    const Group path = SplitModulePath(has_scope ? onnx_paths_[position] : node.module_path);
    Group group = graph.group;
    group.insert(group.end(), std::ranges::mismatch(path, graph.owner).in1, path.end());

    Json inputs = Read(ValuesReadBy(node), group);
    Json& row = AddRow(NodeId(Index(graph.id), position), "operator", ToString(node.op), group);
    const std::string place = Format("{}, node {}", graph.place, position);
    const std::string provenance = Provenance(node);
    row["place"] = provenance.empty() ? place : Format("{} ({})", place, provenance);
    row["location"] = provenance.empty() ? Describe(function_, node) : provenance;
    row["facts"] = FactsOf(node);
    row["inputs"] = std::move(inputs);
    for (const std::optional<ir::ValueId>& output : node.outputs) {
      if (output) {
        AddOutput(row, *output, function_.values[*output].type);
      }
    }
    const std::vector<ir::GraphId> regions = diff::RegionsOf(node);
    for (size_t i = 0; i < regions.size(); ++i) {
      Group inner = group;
      inner.push_back(
          Format("{} {}: {}", Escape(node.op.name), position, RegionName(node, regions[i], i)));
      pending_.push({regions[i], Format("{}, region {}", place, i), std::move(inner), path});
    }
  }

  static std::string RegionName(const ir::Node& node, ir::GraphId region, size_t position) {
    const auto named = std::ranges::find(node.attributes, ir::Datum(region), &ir::Attribute::value);
    return named == node.attributes.end() ? Format("region {}", position) : Escape(named->name);
  }

  Json FactsOf(const ir::Node& node) const {
    const ir::References references = {
        .value = [&](ir::ValueId id) { return Escape(function_.values[id].name); },
        .tensor = [&](ir::TensorId id) { return diff::LiteralText(state_, id); }};
    Json facts = Json::object();
    const auto put = [&](const std::string& key, const std::string& text) {
      if (!text.empty()) {
        facts[key] = Shortened(text, kLongestFact);
      }
    };
    put("node", Escape(node.name));
    put("source", Escape(node.source));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i].Is<ir::ValueId>()) {
        put(Format("argument {}", i), ToString(node.inputs[i], references));
      }
    }
    for (const ir::Attribute& attribute : node.attributes) {
      put("argument " + Escape(attribute.name), ToString(attribute.value, references));
    }
    return facts;
  }

  const ir::State& state_;
  const ir::Function& function_;
  Group onnx_paths_;  // By the position of a node in the body.
  std::map<ir::ValueId, ir::EntryId> unread_weights_;
  std::queue<PendingGraph> pending_;
  Json rows_ = Json::array();
};

Json ListSubmodules(const ir::Module& module) {
  std::map<Group, Json> facts;
  for (const ir::Submodule& submodule : module.state.submodules) {
    facts[SplitModulePath(submodule.path)]["class"] = Escape(submodule.type_name);
  }
  const ir::References references = {
      .tensor = [&](ir::TensorId id) { return diff::LiteralText(module.state, id); }};
  for (const ir::CompileSettings& settings : module.compile_settings) {
    const auto put = [&](const std::string& what, const ir::Datum& value, bool is_set) {
      if (is_set) {
        facts[SplitModulePath(settings.module_path)]["compile " + what] =
            Shortened(ToString(value, references), kLongestFact);
      }
    };
    put("backend", settings.backend, !settings.backend.empty());
    put("mode", settings.mode, !settings.mode.empty());
    put("options", settings.options, !settings.options.Is<ir::None>());
    put("fullgraph", true, settings.fullgraph);
    put("dynamic", settings.dynamic.value_or(false), settings.dynamic.has_value());
    put("disabled", true, settings.disabled);
    const auto chain =
        MapTo<std::string>(settings.chain, [](const ir::Wrapper& each) { return each.name; });
    put("chain", Join(chain, ", "), !chain.empty());
  }
  Json rows = Json::array();
  for (const auto& [group, of_group] : facts) {
    rows.push_back({{"group", group}, {"facts", of_group}});
  }
  return rows;
}

// Gives `visit` each node of a function, with its id.
template <typename AnyFunction, typename Visit>
void ForEachIdentifiedNode(AnyFunction& function, const Visit& visit) {
  size_t graph_index = 0;
  for (auto& graph : function.graphs) {
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      visit(graph.nodes[position], NodeId(graph_index, position));
    }
    ++graph_index;
  }
}

// All that a lowered node keeps of its origin is the module's path, in its name. So a second copy
// is lowered, in which each node is alone in a module, and the two results are laid side by side.
std::map<std::string, std::string> LoweredOrigins(const ir::Module& module,
                                                  const lower::Target& target) {
  ir::Module numbered = module;
  std::vector<std::string> ids;
  ForEachIdentifiedNode(numbered.functions[0], [&](ir::Node& node, std::string id) {
    node.module_path = std::to_string(ids.size());
    ids.push_back(std::move(id));
  });
  const ir::Module lowered = lower::Lower(module, target).module;
  const ir::Module twin = lower::Lower(numbered, target).module;
  std::map<std::string, std::string> names;
  ForEachIdentifiedNode(lowered.functions[0], [&](const ir::Node& node, const std::string& id) {
    names[id] = Describe(lowered.functions[0], node);
  });
  std::map<std::string, std::string> origins;
  ForEachIdentifiedNode(twin.functions[0], [&](const ir::Node& node, const std::string& id) {
    size_t number = ids.size();
    if (node.name.starts_with('/')) {
      std::from_chars(&node.name[1], node.name.data() + node.name.size(), number);
    }
    if (number < ids.size()) {
      origins[names.at(id)] = ids[number];
    }
  });
  return origins;
}

}  // namespace

std::string ListGraphs(const ir::Module& module) {
  if (module.main() == nullptr) {
    Fail(ErrorCode::kUnsupported, "the model has no graph to show. gconv inspect describes it.");
  }
  const ir::Module typed = WithInferredTypes(module);
  std::map<const ir::Function*, std::string> names;
  for (const auto& [name, function] : diff::FunctionsByName(typed)) {
    names[function] = name;
  }
  Json functions = Json::array();
  for (const ir::Function& function : typed.functions) {
    const std::string& name = names.at(&function);
    functions.push_back({{"name", name}, {"nodes", NodeLister(typed.state, function).List(name)}});
  }
  return JsonText({{"functions", std::move(functions)}, {"modules", ListSubmodules(module)}});
}

std::string ListGraphsAsCompared(const ir::Module& module, const ir::Module& other) {
  const std::optional<ir::Module> exported = diff::ExportedLike(module, other);
  return ListGraphs(exported ? *exported : module);
}

std::string ListOrigins(const ir::Module& module, bool in_session) {
  std::map<std::string, std::string> origins;
  if (lower::NeedsLowering(module)) {
    try {
      origins = LoweredOrigins(module, {.has_f16 = !in_session, .asserts_guards = !in_session});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
    }
  } else if (const ir::Function* main = module.main()) {
    ForEachIdentifiedNode(*main, [&](const ir::Node& node, std::string id) {
      origins.emplace(Describe(*main, node), std::move(id));
    });
  }
  return JsonText(origins);
}

}  // namespace gconv::reports
