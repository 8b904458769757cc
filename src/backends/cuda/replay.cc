#include "backends/cuda/replay.h"

#include <algorithm>

#include "gconv/error.h"

namespace gconv::cuda {
namespace {

// A failure may pass, as when another thread waited for the whole device during the capture.
constexpr int kMaxFailures = 3;

}  // namespace

Replay::Replay(const schedule::Schedule& schedule, Resources& resources) : resources_(resources) {
  for (const schedule::Buffer& buffer : schedule.buffers) {
    if (buffer.space == schedule::Space::kInput) {
      inputs_.resize(std::max(inputs_.size(), buffer.place + 1));
      inputs_[buffer.place] = Stage(buffer.size);
    }
  }
  for (const size_t size : schedule.output_sizes) {
    outputs_.push_back(Stage(size));
  }
}

Replay::Copy Replay::Stage(size_t size) {
  const Copy copy = {staging_size_, size};
  staging_size_ += Aligned(size);
  return copy;
}

bool Replay::Run(const Placement& placement, const Enqueue& enqueue) {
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
      Driver().copy_on_device(frozen_.inputs[i], placement.inputs[i], inputs_[i].size, stream);
    }
  }
  graph_->Launch();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Driver().copy_on_device(placement.outputs[i], frozen_.outputs[i], outputs_[i].size, stream);
  }
  return true;
}

bool Replay::Refresh(const Placement& placement, const Enqueue& enqueue) {
  Address staging = 0;
  try {
    staging = AddressOf(resources_.staging.Reserve(staging_size_));
  } catch (const Error&) {
    return false;
  }
  if (graph_ != nullptr && frozen_.arena == placement.arena &&
      frozen_.workspace == placement.workspace && frozen_staging_ == staging) {
    return true;
  }
  graph_.reset();
  frozen_staging_ = staging;
  const auto locate = [&](const std::vector<Copy>& copies) {
    std::vector<Address> addresses(copies.size());
    std::ranges::transform(copies, addresses.begin(),
                           [&](const Copy& copy) { return staging + copy.offset; });
    return addresses;
  };
  frozen_ = {locate(inputs_), locate(outputs_), placement.arena, placement.workspace};
  graph_ = Graph::Capture(*resources_.device, [&] { enqueue(frozen_); });
  return graph_ != nullptr;
}

}  // namespace gconv::cuda
