#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "backends/cuda/driver/graph.h"
#include "backends/cuda/resources.h"
#include "schedule/schedule.h"

namespace gconv::cuda {

// The addresses that may change from one run to the next.
struct Placement {
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address arena;
  Address workspace;

  bool operator==(const Placement&) const = default;
};

// Runs a schedule as one CUDA graph, whose addresses are fixed. An input or output that stays where
// it was, as a weight does, is used there. One that moves is copied through the staging memory. The
// graph is made again when any address that it holds has changed.
class GraphReplay {
 public:
  using Enqueue = std::function<void(const Placement&)>;
  using MakeGraph = Graph (*)(const Device&, const std::function<void()>&);

  GraphReplay(const schedule::Schedule& schedule, Resources& resources);

  // Notes what has moved. Call it once for each run, replayed or not.
  void Observe(const Placement& placement);

  // Queues what `enqueue(placement)` would. If the copies are too many or have no room, or if
  // making the graph fails, it queues nothing and returns false.
  bool Run(const Placement& placement, MakeGraph make, const Enqueue& enqueue);

  // For when `enqueue` has changed.
  void DropGraph() { graph_.reset(); }

 private:
  // An input or an output.
  struct Port {
    size_t size = 0;  // 0 for state, which is never staged, and for an input that no step reads.
    Address address = 0;
    // After a move it is staged for `patience` runs. That grows whenever it proves too little.
    int64_t staged_runs = 0;
    int64_t patience = 2;

    void MoveTo(Address target);
  };

  bool IsWorthStaging() const;
  Placement Staged(Placement placement) const;

  Resources& resources_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<bool> is_read_;  // For each input.

  Graph graph_;
  Placement fixed_ = {};  // That of the graph.
  int failures_ = 0;
};

}  // namespace gconv::cuda
