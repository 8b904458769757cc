// Computes dequantised weights once, instead of in every call.

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/format.h"
#include "base/profiler.h"
#include "prim/text.h"
#include "rewrites/graph_rewriter.h"
#include "rewrites/rewrites.h"

namespace gconv::rewrites {
namespace {

using prim::NodeId;

constexpr int64_t kBudgetBytes = int64_t{4} << 30;
// A byte packs up to four numbers. A result that grows more than that is a broadcast, not a weight.
constexpr int64_t kMaxGrowth = 4;

int64_t CountOf(const prim::Node& node) {
  return ElementCount(node.type.shape);
}

bool IsPackedWeight(const prim::Node& node) {
  return std::holds_alternative<prim::Constant>(node.op) && IsInteger(node.type.dtype) &&
         BitWidth(node.type.dtype) <= 16;
}

// Unpacking consists of the ops that take a step to compute, and of constants and views.
bool IsComputed(const prim::Op& op) {
  return prim::IsAnyOf<prim::Elementwise, prim::Concat, prim::Gather>(op);
}

bool IsConstantOrView(const prim::Op& op) {
  return prim::IsAnyOf<prim::Constant, prim::Reshape, prim::Reinterpret, prim::Permute, prim::Slice,
                       prim::Broadcast>(op);
}

// Finds the last node of each expression that unpacks a whole weight, in order. An expression that
// reads only a part is skipped, since which part it reads may depend on the inputs' shapes.
std::vector<NodeId> FindUnpacked(const prim::Graph& graph) {
  // For each node that depends only on constants, the size of the largest packed weight among them.
  std::vector<std::optional<int64_t>> packed;
  packed.reserve(graph.nodes.size());
  for (const prim::Node& node : graph.nodes) {
    std::optional<int64_t> largest = IsPackedWeight(node) ? CountOf(node) : 0;
    for (const NodeId operand : node.operands) {
      largest = largest && packed[operand] ? std::max(largest, packed[operand]) : std::nullopt;
    }
    packed.push_back(IsComputed(node.op) || IsConstantOrView(node.op) ? largest : std::nullopt);
  }

  std::vector<bool> needed(graph.nodes.size());
  for (const NodeId output : graph.outputs) {
    needed[output] = true;
  }
  std::vector<NodeId> found;
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const prim::Node& node = graph.nodes[id];
    const int64_t source = packed[id].value_or(0);
    if (needed[id] && IsComputed(node.op) && CountOf(node) >= source &&
        CountOf(node) <= kMaxGrowth * source) {
      found.push_back(id);
    } else if (needed[id]) {
      for (const NodeId operand : node.operands) {
        needed[operand] = true;
      }
    }
  }
  std::ranges::reverse(found);
  return found;
}

// Extracts the subgraph that `root` needs, in an order that does not depend on the rest of the
// graph.
prim::Graph Extract(const prim::Graph& graph, NodeId root) {
  prim::Graph part;
  std::unordered_map<NodeId, NodeId> renumbered;
  for (std::vector<NodeId> pending = {root}; !pending.empty();) {
    const prim::Node& node = graph.nodes[pending.back()];
    const auto missing = std::ranges::find_if(
        node.operands, [&](NodeId operand) { return !renumbered.contains(operand); });
    if (missing != node.operands.end()) {
      pending.push_back(*missing);
      continue;
    }
    renumbered.emplace(pending.back(), static_cast<NodeId>(part.nodes.size()));
    pending.pop_back();
    for (NodeId& operand : part.nodes.emplace_back(node).operands) {
      operand = renumbered.at(operand);
    }
  }
  part.outputs = {renumbered.at(root)};
  return part;
}

WeightCache::Lease Compute(const prim::Graph& part, schedule::Backend& backend,
                           WeightCache& cache) {
  std::string recipe = "unpacked";
  std::vector<Array> sources;
  for (const prim::Node& node : part.nodes) {
    recipe += Format(" {} {} {}", prim::FormatCall(node.op, {}),
                     ToString(node.type.dtype, node.type.shape),
                     ToString(Shape(node.operands.begin(), node.operands.end())));
    // Each plan folds small constants anew, so they are identified by value.
    const auto* constant = std::get_if<prim::Constant>(&node.op);
    if (constant != nullptr && CountOf(node) <= prim::expr::Builder::kFoldLimit) {
      recipe += AsText(constant->value.data.bytes());
    } else if (constant != nullptr) {
      sources.push_back(constant->value);
    }
  }
  return cache.FindOrInsert(std::move(recipe), sources, [&] {
    const ProfileSpan span("load", "unpack a weight");
    const auto& [dtype, shape] = part.nodes.back().type;
    const schedule::Memory memory = backend.Compile(schedule::MakeSchedule(part))->Run({})[0];
    return Array{dtype, shape, backend.AsConstant(memory, ByteCount(dtype, ElementCount(shape)))};
  });
}

}  // namespace

void UnpackWeights(Rewritten& rewritten, schedule::Backend& backend, WeightCache& cache) {
  prim::Graph& graph = rewritten.graph;
  const std::vector<NodeId> unpacked = FindUnpacked(graph);
  int64_t room = kBudgetBytes;
  for (const NodeId id : unpacked) {
    prim::Node& node = graph.nodes[id];
    if (const int64_t size = ByteCount(node.type.dtype, CountOf(node)); size <= room) {
      room -= size;
      const WeightCache::Lease weight = Compute(Extract(graph, id), backend, cache);
      rewritten.derived_weights.push_back(weight);
      node.op = prim::Constant{*weight};
      node.operands.clear();
    }
  }
  if (!unpacked.empty()) {
    // Copying the graph drops the nodes that are no longer used.
    graph = GraphRewriter(graph).Run([](Term) { return std::nullopt; });
  }
}

}  // namespace gconv::rewrites
