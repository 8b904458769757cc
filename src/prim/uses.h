#pragma once

#include <cstddef>
#include <vector>

#include "prim/graph.h"

namespace gconv::prim {

// Counts how often each node is used, as an operand or as an output of the graph.
inline std::vector<size_t> CountUses(const Graph& graph) {
  std::vector<size_t> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) {
      ++uses[operand];
    }
  }
  for (const NodeId output : graph.outputs) {
    ++uses[output];
  }
  return uses;
}

}  // namespace gconv::prim
