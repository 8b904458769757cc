#include "backends/cuda/step_timer.h"

#include "base/profiler.h"

namespace gconv::cuda {

StepTimer::StepTimer(const Device& device) : device_(device) {
  device_.Synchronize();
  start_ = std::chrono::steady_clock::now();
  Mark();
}

void StepTimer::Mark() {
  events_.emplace_back(CU_EVENT_DEFAULT).Record(device_.stream());
}

void StepTimer::EndStep(std::string_view label) {
  labels_.push_back(label);
  Mark();
}

void StepTimer::Report() const {
  device_.Synchronize();
  auto start = start_;
  for (size_t i = 0; i < labels_.size(); ++i) {
    const auto end = start + events_[i + 1].Since(events_[i]);
    RecordDeviceSpan("step", labels_[i], start, end);
    start = end;
  }
}

}  // namespace gconv::cuda
