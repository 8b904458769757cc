#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "backends/cuda/resources.h"
#include "schedule/schedule.h"

namespace gconv::cuda {

// The addresses that may change from one run to the next.
struct Placement {
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address arena;
  Address workspace;
};

// Runs a schedule as one CUDA graph. A graph's addresses are fixed, so it works on copies of the
// inputs and outputs in the staging memory. State is used where it lies. The graph is captured
// again if that or any scratch memory has moved.
class GraphReplay {
 public:
  using Enqueue = std::function<void(const Placement&)>;

  GraphReplay(const schedule::Schedule& schedule, Resources& resources);

  // Queues what `enqueue(placement)` would. If there is no room for the copies, or the capture
  // fails, it queues nothing and returns false.
  bool Run(const Placement& placement, const Enqueue& enqueue);

 private:
  // An input or an output, in the staging memory.
  struct Copy {
    size_t offset = 0;
    size_t size = 0;  // 0 for state, and for an input that no step reads.
  };

  Copy Stage(size_t size);
  // Captures a graph unless the one at hand has the right addresses. Returns whether there is one.
  bool Refresh(const Placement& placement, const Enqueue& enqueue);

  Resources& resources_;
  std::vector<Copy> inputs_;
  std::vector<Copy> outputs_;
  std::vector<size_t> state_;  // The inputs that are state.
  size_t staging_size_ = 0;

  std::shared_ptr<CUgraphExec_st> graph_;
  Placement captured_ = {};
  Address captured_staging_ = 0;
  int failures_ = 0;
};

}  // namespace gconv::cuda
