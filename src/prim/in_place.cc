#include "prim/in_place.h"

#include <optional>
#include <utility>

#include "prim/uses.h"

namespace gconv::prim {
namespace {

// Follows `id` back through scatters and reshapes. Only the last scatter's result may be shared.
std::optional<NodeId> ScatteredSource(const Graph& graph, std::span<const size_t> uses, NodeId id) {
  bool scattered = false;
  while (IsAnyOf<Scatter, Reshape>(graph.nodes[id].op)) {
    scattered = scattered || IsAnyOf<Scatter>(graph.nodes[id].op);
    id = graph.nodes[id].operands[0];
    if (scattered && uses[id] > 1) {
      return std::nullopt;
    }
  }
  return scattered ? std::optional(id) : std::nullopt;
}

}  // namespace

std::vector<Donation> WriteInPlace(Graph& graph, std::span<const Donation> donations) {
  const std::vector<size_t> uses = CountUses(graph);
  std::vector<Donation> taken;
  std::vector<bool> dropped(graph.outputs.size());
  for (const Donation& donation : donations) {
    const NodeId output = graph.outputs[donation.output];
    const std::optional<NodeId> source = ScatteredSource(graph, uses, output);
    auto* input = source ? std::get_if<Input>(&graph.nodes[*source].op) : nullptr;
    if (input != nullptr && input->index == donation.input &&
        graph.nodes[*source].type == graph.nodes[output].type) {
      input->is_state = true;
      for (NodeId id = output; id != *source; id = graph.nodes[id].operands[0]) {
        if (auto* scatter = std::get_if<Scatter>(&graph.nodes[id].op)) {
          scatter->in_place = true;
        }
      }
      dropped[donation.output] = true;
      taken.push_back(donation);
    }
  }
  const std::vector<NodeId> outputs = std::exchange(graph.outputs, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!dropped[i]) {
      graph.outputs.push_back(outputs[i]);
    }
  }
  return taken;
}

}  // namespace gconv::prim
