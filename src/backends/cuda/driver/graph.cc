#include "backends/cuda/driver/graph.h"

#include <exception>

namespace gconv::cuda {

std::unique_ptr<Graph> Graph::Capture(const Device& device, const std::function<void()>& enqueue) {
  const std::scoped_lock lock(device.capture_mutex());
  // The default mode would forbid every other thread to allocate meanwhile.
  if (Driver().begin_capture.Unchecked(device.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) !=
      CUDA_SUCCESS) {
    return nullptr;
  }
  bool whole = true;
  try {
    enqueue();
  } catch (const std::exception&) {
    whole = false;  // If capturing was not the cause, plain launches will meet it again.
  }
  CUgraph graph = nullptr;
  if (Driver().end_capture.Unchecked(device.stream(), &graph) != CUDA_SUCCESS) {
    return nullptr;
  }
  CUgraphExec instance = nullptr;
  whole = whole && Driver().instantiate_graph.Unchecked(&instance, graph, 0) == CUDA_SUCCESS;
  Driver().destroy_graph.Unchecked(graph);
  return whole ? std::make_unique<Graph>(device, instance) : nullptr;
}

Graph::~Graph() {
  const Device::Scope scope(device_);
  Driver().destroy_graph_instance.Unchecked(instance_);  // A launch that is under way completes.
}

void Graph::Launch() const {
  Driver().launch_graph(instance_, device_.stream());
}

}  // namespace gconv::cuda
