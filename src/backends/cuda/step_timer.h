#pragma once

#include <chrono>
#include <deque>
#include <string_view>
#include <vector>

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/event.h"

namespace gconv::cuda {

// Traces steps by the device's own clock, with an event between each two.
class StepTimer {
 public:
  // Waits for the stream, so that the two clocks start together.
  explicit StepTimer(const Device& device);

  // Follows the work of a step. The label must outlive the timer.
  void EndStep(std::string_view label);

  // Waits for the stream, and adds the steps to the trace.
  void Report() const;

 private:
  void Mark();

  const Device& device_;
  std::chrono::steady_clock::time_point start_;
  std::deque<Event> events_;
  std::vector<std::string_view> labels_;
};

}  // namespace gconv::cuda
