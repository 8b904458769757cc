#include "backends/cuda/replay.h"

#include <algorithm>
#include <exception>

#include "gconv/error.h"

namespace gconv::cuda {
namespace {

// A failure may be temporary, as when another thread synchronises the device during the capture.
constexpr int kMaxFailures = 3;

// Records what `enqueue` puts on the device's stream, and runs none of it. `enqueue` must not
// allocate, load or wait. Returns null if anything fails, which leaves the stream usable.
std::shared_ptr<CUgraphExec_st> CaptureGraph(const Device& device,
                                             const std::function<void()>& enqueue) {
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
  const auto destroy = [&device](CUgraphExec owned) {
    const Device::Scope scope(device);
    Driver().destroy_graph_instance.Unchecked(owned);  // A launch that is under way completes.
  };
  return whole ? std::shared_ptr<CUgraphExec_st>(instance, destroy) : nullptr;
}

}  // namespace

GraphReplay::GraphReplay(const schedule::Schedule& schedule, Resources& resources)
    : resources_(resources) {
  for (const schedule::Buffer& buffer : schedule.buffers) {
    if (buffer.space == schedule::Space::kInput) {
      inputs_.resize(std::max(inputs_.size(), buffer.place + 1));
      inputs_[buffer.place] = Stage(buffer.size);
    } else if (buffer.space == schedule::Space::kState) {
      inputs_.resize(std::max(inputs_.size(), buffer.place + 1));
      state_.push_back(buffer.place);
    }
  }
  for (const size_t size : schedule.output_sizes) {
    outputs_.push_back(Stage(size));
  }
}

GraphReplay::Copy GraphReplay::Stage(size_t size) {
  const Copy copy = {staging_size_, size};
  staging_size_ += Aligned(size);
  return copy;
}

bool GraphReplay::Run(const Placement& placement, const Enqueue& enqueue) {
  if (failures_ == kMaxFailures) {
    return false;
  }
  failures_ = Refresh(placement, enqueue) ? 0 : failures_ + 1;
  if (failures_ > 0) {
    return false;
  }
  CUstream stream = resources_.device->stream();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].size > 0) {
      Driver().copy_on_device(captured_.inputs[i], placement.inputs[i], inputs_[i].size, stream);
    }
  }
  Driver().launch_graph(graph_.get(), stream);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Driver().copy_on_device(placement.outputs[i], captured_.outputs[i], outputs_[i].size, stream);
  }
  return true;
}

bool GraphReplay::Refresh(const Placement& placement, const Enqueue& enqueue) {
  Address staging = 0;
  try {
    staging = AddressOf(resources_.staging.Reserve(staging_size_));
  } catch (const Error&) {
    return false;
  }
  const auto stayed = [&](size_t i) { return captured_.inputs[i] == placement.inputs[i]; };
  if (graph_ != nullptr && captured_.arena == placement.arena &&
      captured_.workspace == placement.workspace && captured_staging_ == staging &&
      std::ranges::all_of(state_, stayed)) {
    return true;
  }
  graph_.reset();
  captured_staging_ = staging;
  const auto locate = [&](const std::vector<Copy>& copies) {
    std::vector<Address> addresses(copies.size());
    std::ranges::transform(copies, addresses.begin(),
                           [&](const Copy& copy) { return staging + copy.offset; });
    return addresses;
  };
  captured_ = {locate(inputs_), locate(outputs_), placement.arena, placement.workspace};
  for (const size_t i : state_) {
    captured_.inputs[i] = placement.inputs[i];
  }
  graph_ = CaptureGraph(*resources_.device, [&] { enqueue(captured_); });
  return graph_ != nullptr;
}

}  // namespace gconv::cuda
