#pragma once

#include <cstddef>
#include <vector>

#include "prim/graph.h"

namespace gconv::plan {

// How many operands and outputs of the graph each node is.
inline std::vector<size_t> CountReads(const prim::Graph& graph) {
  std::vector<size_t> reads(graph.nodes.size());
  for (const prim::Node& node : graph.nodes) {
    for (const prim::NodeId operand : node.operands) {
      ++reads[operand];
    }
  }
  for (const prim::NodeId output : graph.outputs) {
    ++reads[output];
  }
  return reads;
}

}  // namespace gconv::plan
