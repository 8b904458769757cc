#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/driver/device.h"

namespace gconv::cuda {

// A stream's work, recorded so that one call queues it all again, at the same addresses.
class Graph {
 public:
  // Records what `enqueue` puts on the device's stream, and runs none of it. `enqueue` must not
  // allocate, load or wait. Null if anything fails, which leaves the stream fit for use.
  static std::unique_ptr<Graph> Capture(const Device& device, const std::function<void()>& enqueue);

  Graph(const Device& device, CUgraphExec instance) : device_(device), instance_(instance) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void Launch() const;

 private:
  const Device& device_;
  CUgraphExec instance_;
};

}  // namespace gconv::cuda
