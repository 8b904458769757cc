#include "backends/cuda/driver/graph.h"

#include <mutex>

namespace gconv::cuda {
namespace {

thread_local GraphBuilder* current_builder = nullptr;

struct DestroyGraph {
  void operator()(CUgraph graph) const { Driver().destroy_graph.Unchecked(graph); }
};
using Nodes = std::unique_ptr<CUgraph_st, DestroyGraph>;

Graph Instantiate(const Device& device, const Nodes& nodes) {
  CUgraphExec instance = nullptr;
  Driver().instantiate_graph(&instance, nodes.get(), 0);
  return {instance, [&device](CUgraphExec owned) {
            const Device::Scope scope(device, std::nothrow);
            Driver().destroy_graph_instance.Unchecked(owned);  // A launch under way completes.
          }};
}

}  // namespace

Graph BuildGraph(const Device& device, const std::function<void()>& enqueue) {
  CUgraph graph = nullptr;
  Driver().create_graph(&graph, 0);
  const Nodes nodes(graph);
  GraphBuilder builder(graph);
  enqueue();
  return Instantiate(device, nodes);
}

Graph CaptureGraph(const Device& device, const std::function<void()>& enqueue) {
  const std::scoped_lock lock(device.capture_mutex());
  // The default mode would also forbid every other thread to allocate.
  Driver().begin_capture(device.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUgraph graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    Driver().end_capture.Unchecked(device.stream(), &graph);
    const Nodes abandoned(graph);
    throw;
  }
  Driver().end_capture(device.stream(), &graph);
  return Instantiate(device, Nodes(graph));
}

GraphBuilder::GraphBuilder(CUgraph graph) : graph_(graph) {
  current_builder = this;
}

GraphBuilder::~GraphBuilder() {
  current_builder = nullptr;
}

GraphBuilder* GraphBuilder::Current() {
  return current_builder;
}

void GraphBuilder::Append(CUfunction kernel, Grid grid, void** arguments) {
  const CUDA_KERNEL_NODE_PARAMS launch = {.func = kernel,
                                          .gridDimX = grid.blocks,
                                          .gridDimY = 1,
                                          .gridDimZ = 1,
                                          .blockDimX = grid.threads,
                                          .blockDimY = 1,
                                          .blockDimZ = 1,
                                          .extra = arguments};
  CUgraphNode before = last_;
  Driver().add_kernel_node(&last_, graph_, before ? &before : nullptr, before ? 1 : 0, &launch);
}

}  // namespace gconv::cuda
