// Graphs are compared as texts are: nodes are aligned by what they call, and then each aligned pair
// must read values that stand for each other.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/methods.h"
#include "ir/text.h"
#include "reports/diff/align.h"
#include "reports/diff/facts.h"

namespace gconv::reports::diff {
namespace {

constexpr std::string_view kPart = "graph";

template <typename T>
std::vector<T> ArgumentsOf(const ir::Node& node) {
  std::vector<T> found;
  ForEachArgument<T>(node, [&](T leaf) { found.push_back(leaf); });
  return found;
}

// Keywords mean the same in any order.
ir::Node WithSortedAttributes(ir::Node node) {
  std::ranges::sort(node.attributes, {}, &ir::Attribute::name);
  return node;
}

// One of the two functions.
class Side {
 public:
  Side(const ir::State& state, const ir::Function& function) : state_(state), function_(function) {
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Weight& weight : graph.weights) {
        weights_.emplace(weight.value, state.entries[weight.entry].name);
      }
    }
  }

  const ir::Graph& graph(ir::GraphId id) const { return function_.graphs[id]; }

  std::optional<std::string_view> WeightName(ir::ValueId id) const {
    const auto found = weights_.find(id);
    return found == weights_.end() ? std::nullopt : std::optional(found->second);
  }

  std::string Name(ir::ValueId id) const {
    return Escape(WeightName(id).value_or(function_.values[id].name));
  }

  // What the node calls, on which weights and literals.
  std::string Key(const ir::Node& node) const {
    return Text(node, [&](ir::ValueId id) { return WeightName(id) ? "$" + Name(id) : "$"; });
  }

  std::string Text(const ir::Node& node) const {
    return Text(node, [&](ir::ValueId id) { return Name(id); });
  }

  // How the function is called, and what it asks of its arguments.
  Facts Interface(const std::string& name) const;

 private:
  using Namer = std::function<std::string(ir::ValueId)>;

  ir::References Refer(Namer value) const {
    return {std::move(value), [this](ir::TensorId id) { return LiteralText(state_, id); }};
  }

  std::string Text(const ir::Node& node, const Namer& name) const {
    const ir::References references = Refer(name);
    const auto outputs = MapTo<std::string>(
        node.outputs, [&](std::optional<ir::ValueId> id) { return id ? name(*id) : "_"; });
    auto arguments = MapTo<std::string>(
        node.inputs, [&](const ir::Datum& input) { return ToString(input, references); });
    for (const ir::Attribute& attribute : WithSortedAttributes(node).attributes) {
      arguments.push_back(Escape(attribute.name) + "=" + ToString(attribute.value, references));
    }
    return Format("{}{}{}({})", Join(outputs, ", "), outputs.empty() ? "" : " = ",
                  ToString(node.op), Join(arguments, ", "));
  }

  const ir::State& state_;
  const ir::Function& function_;
  std::unordered_map<ir::ValueId, std::string_view> weights_;
};

Facts Side::Interface(const std::string& name) const {
  Facts facts;
  const auto put = [&](const std::string& what, std::string text) {
    facts[Format("{}, {}", name, what)] = std::move(text);
  };
  // Callers know values by their positions among the inputs and results.
  std::unordered_map<ir::ValueId, std::string> known_as;
  const ir::Graph& body = function_.body();
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    const ir::Value& input = function_.values[body.inputs[i]];
    known_as.emplace(body.inputs[i], Escape(input.name));
    put(Format("input {}", i), Format("{}: {}{}", Escape(input.name), ToString(input.type),
                                      WeightName(body.inputs[i]) ? ", with a default" : ""));
  }
  const std::vector<std::string> results = ResultNames(function_);
  for (size_t i = 0; i < results.size(); ++i) {
    known_as.emplace(body.results[i].value, Escape(results[i]));
    put(Format("output {}", i), Escape(results[i]));
  }
  const ir::References references =
      Refer([&](ir::ValueId id) { return known_as.contains(id) ? known_as.at(id) : Name(id); });
  if (function_.signature) {
    put("signature", ToString(*function_.signature, references));
  }
  if (function_.mode != ir::Mode::kAny) {
    put("mode", ToString(function_.mode));
  }
  for (const ir::Opset& opset : function_.opsets) {
    put("opset " + Escape(opset.domain), std::to_string(opset.version));
  }
  for (const ir::Attribute& attribute : function_.attributes) {
    put("attribute " + Escape(attribute.name), ToString(attribute.value, references));
  }
  for (const ir::SizeSymbol& symbol : function_.symbols) {
    put("size " + Escape(symbol.name), ToString(symbol));
  }
  for (const std::string& guard : function_.guards) {
    put("guard " + Escape(guard), "required");
  }
  return facts;
}

class Comparison {
 public:
  Comparison(Side a, Side b, std::vector<Difference>& differences)
      : a_(std::move(a)), b_(std::move(b)), differences_(differences) {}

  void CompareGraphs(const std::string& where, ir::GraphId in_a, ir::GraphId in_b) {
    const ir::Graph& a = a_.graph(in_a);
    const ir::Graph& b = b_.graph(in_b);
    // A body's own inputs and results are counted with its interface.
    if (in_a != ir::kBody) {
      CompareFacts(kPart, {{where, Arity(a)}}, {{where, Arity(b)}}, differences_);
    }
    for (size_t i = 0; i < std::min(a.inputs.size(), b.inputs.size()); ++i) {
      Pair(a.inputs[i], b.inputs[i]);
    }
    Match next;
    for (const Match& match : Align(Keys(a_, a), Keys(b_, b))) {
      CompareGap(where, a, b, next, match);
      CompareNodes(where, match.first, a.nodes[match.first], b.nodes[match.second], true);
      next = {match.first + 1, match.second + 1};
    }
    CompareGap(where, a, b, next, {a.nodes.size(), b.nodes.size()});
    for (size_t i = 0; i < std::min(a.results.size(), b.results.size()); ++i) {
      if (Conflict(a.results[i].value, b.results[i].value)) {
        differences_.push_back({kPart, Format("{}, the value of output {}", where, i),
                                a_.Name(a.results[i].value), b_.Name(b.results[i].value)});
      }
    }
  }

 private:
  static std::string Arity(const ir::Graph& graph) {
    return Format("{} inputs and {} outputs", graph.inputs.size(), graph.results.size());
  }

  static std::vector<std::string> Keys(const Side& side, const ir::Graph& graph) {
    return MapTo<std::string>(graph.nodes, [&](const ir::Node& node) { return side.Key(node); });
  }

  static std::string Place(const std::string& where, size_t position, const ir::Node& node) {
    const std::string origin = Provenance(node);
    return Format("{}, node {}{}", where, position, origin.empty() ? "" : " (" + origin + ")");
  }

  void Pair(ir::ValueId a, ir::ValueId b) {
    partner_in_b_.emplace(a, b);
    partner_in_a_.emplace(b, a);
  }

  // A value with no partner comes from a node that has been reported, so reading it is no news.
  bool Conflict(ir::ValueId a, ir::ValueId b) const {
    const auto partner = partner_in_b_.find(a);
    if (partner != partner_in_b_.end() && partner->second == b) {
      return false;
    }
    if (a_.WeightName(a) || b_.WeightName(b)) {
      return a_.WeightName(a) != b_.WeightName(b);
    }
    return partner != partner_in_b_.end() && partner_in_a_.contains(b);
  }

  // The nodes between two matches count as changed, one for one, and the rest as added or removed.
  void CompareGap(const std::string& where, const ir::Graph& a, const ir::Graph& b, Match begin,
                  Match end) {
    auto [i, j] = begin;
    while (i < end.first || j < end.second) {
      const size_t left = end.first - i;
      const size_t right = end.second - j;
      if (left == right || (left > 0 && right > 0 && a.nodes[i].op == b.nodes[j].op)) {
        CompareNodes(where, i, a.nodes[i], b.nodes[j], false);
        ++i;
        ++j;
      } else if (left > right) {
        differences_.push_back({kPart, Place(where, i, a.nodes[i]), a_.Text(a.nodes[i]), {}});
        ++i;
      } else {
        differences_.push_back({kPart, Place(where, j, b.nodes[j]), {}, b_.Text(b.nodes[j])});
        ++j;
      }
    }
  }

  void CompareNodes(const std::string& where, size_t position, const ir::Node& in_a,
                    const ir::Node& in_b, bool same_key) {
    const ir::Node a = WithSortedAttributes(in_a);
    const ir::Node b = WithSortedAttributes(in_b);
    const auto agree = [&](ir::ValueId x, ir::ValueId y) { return !Conflict(x, y); };
    if (!same_key ||
        !std::ranges::equal(ArgumentsOf<ir::ValueId>(a), ArgumentsOf<ir::ValueId>(b), agree)) {
      differences_.push_back({kPart, Place(where, position, a), a_.Text(a), b_.Text(b)});
    }
    const std::vector<ir::GraphId> regions_a = ArgumentsOf<ir::GraphId>(a);
    const std::vector<ir::GraphId> regions_b = ArgumentsOf<ir::GraphId>(b);
    for (size_t i = 0; i < std::min(regions_a.size(), regions_b.size()); ++i) {
      CompareGraphs(Format("{}, node {}, region {}", where, position, i), regions_a[i],
                    regions_b[i]);
    }
    for (size_t i = 0; i < std::min(a.outputs.size(), b.outputs.size()); ++i) {
      if (a.outputs[i] && b.outputs[i]) {
        Pair(*a.outputs[i], *b.outputs[i]);
      }
    }
  }

  Side a_;
  Side b_;
  std::vector<Difference>& differences_;
  std::unordered_map<ir::ValueId, ir::ValueId> partner_in_b_;
  std::unordered_map<ir::ValueId, ir::ValueId> partner_in_a_;
};

}  // namespace

std::vector<ir::GraphId> RegionsOf(const ir::Node& node) {
  return ArgumentsOf<ir::GraphId>(WithSortedAttributes(node));
}

std::map<std::string, const ir::Function*> FunctionsByName(const ir::Module& module) {
  std::map<std::string, const ir::Function*> functions;
  for (const ir::Function& function : module.functions) {
    const bool is_named = function.signature && function.name.name != ir::kForward;
    const bool is_main = function.signature ? !is_named : &function == module.main();
    std::string name =
        is_main ? "main"
                : Format("{} {}", is_named ? "method" : "function", ToString(function.name));
    while (functions.contains(name)) {
      name += "'";
    }
    functions.emplace(std::move(name), &function);
  }
  return functions;
}

void CompareFunctions(const ir::Module& a, const ir::Module& b,
                      std::vector<Difference>& differences) {
  const auto in_a = FunctionsByName(a);
  const auto in_b = FunctionsByName(b);
  for (const auto& [name, function] : in_a) {
    if (!in_b.contains(name)) {
      differences.push_back({kPart, name, "a graph", {}});
      continue;
    }
    Side left(a.state, *function);
    Side right(b.state, *in_b.at(name));
    CompareFacts(kPart, left.Interface(name), right.Interface(name), differences);
    Comparison(std::move(left), std::move(right), differences)
        .CompareGraphs(name, ir::kBody, ir::kBody);
  }
  for (const auto& [name, function] : in_b) {
    if (!in_a.contains(name)) {
      differences.push_back({kPart, name, {}, "a graph"});
    }
  }
}

}  // namespace gconv::reports::diff
