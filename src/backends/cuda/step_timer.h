#pragma once

#include <chrono>
#include <deque>
#include <string_view>
#include <vector>

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/event.h"
#include "base/profiler.h"

namespace gconv::cuda {

// Profiles steps by the device's own clock, with an event after each.
class StepTimer {
 public:
  // Waits for the stream, so that the two clocks start together.
  explicit StepTimer(const Device& device) : device_(device) {
    device_.Synchronize();
    start_ = std::chrono::steady_clock::now();
    Mark();
  }

  // Call this after queuing a step's work. The label must outlive the timer.
  void EndStep(std::string_view label) {
    labels_.push_back(label);
    Mark();
  }

  // Waits for the stream, and adds the steps to the profile.
  void Report() const {
    device_.Synchronize();
    auto start = start_;
    for (size_t i = 0; i < labels_.size(); ++i) {
      const auto end = start + events_[i + 1].Since(events_[i]);
      RecordDeviceSpan("step", labels_[i], start, end);
      start = end;
    }
  }

 private:
  void Mark() { events_.emplace_back(CU_EVENT_DEFAULT).Record(device_.stream()); }

  const Device& device_;
  std::chrono::steady_clock::time_point start_;
  std::deque<Event> events_;
  std::vector<std::string_view> labels_;
};

}  // namespace gconv::cuda
