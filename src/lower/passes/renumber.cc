#include "lower/passes/renumber.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace gconv::lower::passes {
namespace {

// Moves what the body reaches into new tables.
class Renumberer {
 public:
  explicit Renumberer(ir::Function& function)
      : function_(function),
        values_(std::exchange(function.values, {})),
        graphs_(std::exchange(function.graphs, {})),
        numbers_(values_.size()) {}

  ir::GraphId Move(ir::GraphId old_id) {
    const ir::GraphId id = function_.graphs.Add({});
    ir::Graph graph = std::move(graphs_[old_id]);
    const auto renumber = [&](ir::ValueId& value) { Renumber(value); };
    std::ranges::for_each(graph.inputs, renumber);
    std::ranges::for_each(graph.weights, renumber, &ir::Weight::value);
    for (ir::Node& node : graph.nodes) {
      ir::ForEachArgument<ir::ValueId>(node, renumber);
      ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId& region) { region = Move(region); });
      for (std::optional<ir::ValueId>& output : node.outputs) {
        if (output) {
          Renumber(*output);
        }
      }
    }
    std::ranges::for_each(graph.results, renumber, &ir::Result::value);
    function_.graphs[id] = std::move(graph);
    return id;
  }

 private:
  void Renumber(ir::ValueId& value) {
    std::optional<ir::ValueId>& number = numbers_[Index(value)];
    if (!number) {
      number = function_.values.Add(std::move(values_[value]));
    }
    value = *number;
  }

  ir::Function& function_;
  ir::Table<ir::ValueId, ir::Value> values_;
  ir::Table<ir::GraphId, ir::Graph> graphs_;
  std::vector<std::optional<ir::ValueId>> numbers_;
};

}  // namespace

void Renumber(ir::Function& function) {
  Renumberer(function).Move(ir::kBody);
}

}  // namespace gconv::lower::passes
