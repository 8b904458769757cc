#include "backends/cuda/replay.h"

#include <algorithm>
#include <utility>

#include "gconv/error.h"

namespace gconv::cuda {
namespace {

// A failure may be temporary, as when another thread synchronises the device during a capture.
constexpr int kMaxFailures = 3;
// Beyond these, copying the inputs costs more than a graph saves. They are probably the weights of
// several modules that share a plan.
constexpr size_t kMaxStagedInputs = 8;
constexpr size_t kMaxStagedBytes = size_t{32} << 20;

}  // namespace

GraphReplay::GraphReplay(const schedule::Schedule& schedule, Resources& resources)
    : resources_(resources) {
  for (const auto& [space, place, size] : schedule.buffers) {
    if (space == schedule::Space::kInput || space == schedule::Space::kState) {
      inputs_.resize(std::max(inputs_.size(), place + 1));
      is_read_.resize(inputs_.size());
      inputs_[place].size = space == schedule::Space::kInput ? size : 0;
      is_read_[place] = true;
    }
  }
  for (const size_t size : schedule.output_sizes) {
    outputs_.push_back({size});
  }
}

void GraphReplay::Port::MoveTo(Address target) {
  constexpr int64_t kMaxPatience = 1 << 20;
  const Address last = std::exchange(address, target);
  if (size > 0 && last != 0 && last != target) {
    patience = staged_runs == 0 ? std::min(8 * patience, kMaxPatience) : patience;
    staged_runs = patience;
  } else if (staged_runs > 0) {
    --staged_runs;
  }
}

void GraphReplay::Observe(const Placement& placement) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i].MoveTo(placement.inputs[i]);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].MoveTo(placement.outputs[i]);
  }
}

bool GraphReplay::Run(const Placement& placement, MakeGraph make, const Enqueue& enqueue) {
  if (failures_ == kMaxFailures || !IsWorthStaging()) {
    return false;
  }
  try {
    if (Placement staged = Staged(placement); graph_ == nullptr || staged != fixed_) {
      graph_.reset();
      fixed_ = std::move(staged);
      graph_ = make(*resources_.device, [&] { enqueue(fixed_); });
    }
    failures_ = 0;
  } catch (const Error&) {
    ++failures_;  // If the graph was not the cause, plain launches will meet it again.
    return false;
  }
  CUstream stream = resources_.device->stream();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].staged_runs > 0) {
      Driver().copy_on_device(fixed_.inputs[i], placement.inputs[i], inputs_[i].size, stream);
    }
  }
  Driver().launch_graph(graph_.get(), stream);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].staged_runs > 0) {
      Driver().copy_on_device(placement.outputs[i], fixed_.outputs[i], outputs_[i].size, stream);
    }
  }
  return true;
}

bool GraphReplay::IsWorthStaging() const {
  size_t count = 0;
  size_t bytes = 0;
  for (const Port& input : inputs_) {
    count += input.staged_runs > 0 ? 1 : 0;
    bytes += input.staged_runs > 0 ? input.size : 0;
  }
  return count <= kMaxStagedInputs && bytes <= kMaxStagedBytes;
}

Placement GraphReplay::Staged(Placement placement) const {
  placement.inputs.resize(inputs_.size());
  std::vector<std::pair<Address*, size_t>> offsets;
  size_t total = 0;
  const auto stage = [&](const Port& port, Address& address) {
    if (port.staged_runs > 0) {
      offsets.emplace_back(&address, std::exchange(total, total + Aligned(port.size)));
    }
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    placement.inputs[i] = is_read_[i] ? placement.inputs[i] : 0;
    stage(inputs_[i], placement.inputs[i]);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    stage(outputs_[i], placement.outputs[i]);
  }
  const Address staging = AddressOf(resources_.staging.Reserve(total));
  for (const auto& [address, offset] : offsets) {
    *address = staging + offset;
  }
  return placement;
}

}  // namespace gconv::cuda
