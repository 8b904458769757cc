#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/driver/device.h"

// CUDA graphs of what a function would put on a device's stream. None of that is run, and the
// function must not allocate, load or wait.

namespace gconv::cuda {

// It may not outlive its device.
using Graph = std::shared_ptr<CUgraphExec_st>;

// Builds it node by node, which no other thread can notice. `enqueue` may only call Device::Launch.
Graph BuildGraph(const Device& device, const std::function<void()>& enqueue);

// Captures the stream, which is the only way to take a library's calls. Meanwhile, synchronising
// the device fails in every thread, and spoils the capture. A failure leaves the stream usable.
Graph CaptureGraph(const Device& device, const std::function<void()>& enqueue);

// Takes this thread's launches while it lives, and has each follow the one before.
class GraphBuilder {
 public:
  explicit GraphBuilder(CUgraph graph);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder();

  static GraphBuilder* Current();

  // `arguments` is as cuLaunchKernel's `extra`.
  void Append(CUfunction kernel, Grid grid, void** arguments);

 private:
  CUgraph graph_;
  CUgraphNode last_ = nullptr;
};

}  // namespace gconv::cuda
