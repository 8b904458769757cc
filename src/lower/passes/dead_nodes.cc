#include "lower/passes/dead_nodes.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

namespace gconv::lower::passes {
namespace {

void Sweep(ir::Function& function, ir::GraphId id, std::vector<bool>& live) {
  ir::Graph& graph = function.graphs[id];
  for (const ir::Result& result : graph.results) {
    live[Index(result.value)] = true;
  }
  const auto is_live = [&](std::optional<ir::ValueId> value) {
    return value && live[Index(*value)];
  };
  std::vector<ir::Node> kept;
  for (ir::Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::any_of(node.outputs, is_live)) {
      ir::ForEachArgument<ir::GraphId>(node,
                                       [&](ir::GraphId inner) { Sweep(function, inner, live); });
      ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId value) { live[Index(value)] = true; });
      kept.push_back(std::move(node));
    }
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace

void RemoveDeadNodes(ir::Function& function) {
  std::vector<bool> live(function.values.size());
  Sweep(function, ir::kBody, live);
}

}  // namespace gconv::lower::passes
