#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/module.h"
#include "repro/input.h"

namespace gconv::repro {

// Positions in DependencyGraph::parts, in order. A node that is kept without the node around it
// moves out of its region.
using Selection = std::vector<size_t>;

// One node, at any depth. The parts inside it follow it, up to `end`.
struct Part {
  const ir::Node* node;
  std::optional<size_t> parent;
  size_t end = 0;
  std::vector<ir::ValueId> reads;  // Its operands, and the results of its regions.
  std::vector<size_t> needs;       // The parts without which it would fail, or never end.
};

// What is known about a value.
struct ValueInfo {
  std::optional<size_t> producer;    // For a region's input, the node that has the region.
  std::optional<Input> placeholder;  // Without one, it cannot be cut from its producer.
};

// The nodes of a main graph and what each depends on, so that any subset can be made a graph again.
class DependencyGraph {
 public:
  // `original` must outlive this. Only its inputs have placeholders so far.
  explicit DependencyGraph(const Case& original);
  DependencyGraph(const DependencyGraph&) = delete;
  DependencyGraph& operator=(const DependencyGraph&) = delete;

  const ir::Module& module() const { return module_; }
  // Its modes are open, its values' names are unique, and it has no signature.
  const ir::Function& function() const { return function_; }
  const std::vector<Part>& parts() const { return parts_; }
  const std::vector<size_t>& PartsOf(ir::GraphId graph) const { return members_[Index(graph)]; }
  const ValueInfo& operator[](ir::ValueId value) const { return values_[Index(value)]; }

  void SetPlaceholder(ir::ValueId value, Input input) {
    values_[Index(value)].placeholder = std::move(input);
  }
  void AddNeed(size_t part, size_t needed) { parts_[part].needs.push_back(needed); }

  // The selection, and every part that it depends on.
  Selection WithDependencies(Selection selection) const;

  // The tensors and numbers that the selection defines, except those inside its branches and loops.
  std::vector<ir::ValueId> Returnable(const Selection& selection) const;

 private:
  void AddParts(ir::GraphId graph, std::optional<size_t> parent);
  void NeedModes(size_t part);
  void NeedRegionNodes(size_t part);
  void NeedLoopCondition(size_t loop);
  bool IsInside(size_t part, size_t outer) const {
    return outer < part && part < parts_[outer].end;
  }

  const ir::Module& module_;
  ir::Function function_;
  std::vector<Part> parts_;
  std::vector<std::vector<size_t>> members_;  // By graph.
  std::vector<ValueInfo> values_;             // By value.
};

// Whether the node is a branch or a loop, whose regions are ordinary parts of the graph.
bool IsControlFlow(const ir::Node& node);

std::vector<ir::GraphId> RegionsOf(const ir::Node& node);

}  // namespace gconv::repro
