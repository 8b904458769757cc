#pragma once

#include <chrono>

#include "backends/cuda/driver/driver.h"

namespace gconv::cuda {

// A CUDA event, which counts as complete until it is first recorded. It must be created and used in
// a Device::Scope, and destroyed while the device lives.
class Event {
 public:
  explicit Event(CUevent_flags flags = CU_EVENT_DISABLE_TIMING) {
    Driver().create_event(&handle_, flags);
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { Driver().destroy_event.Unchecked(handle_); }

  void Record(CUstream stream) const { Driver().record_event(handle_, stream); }

  // The first makes the host wait for the event, and the second makes later work on `stream` wait.
  void Synchronize() const { Driver().synchronize_event(handle_); }
  void MakeStreamWait(CUstream stream) const { Driver().wait_for_event(stream, handle_, 0); }

  // Both events must have timing enabled, and be complete.
  std::chrono::nanoseconds Since(const Event& earlier) const {
    float milliseconds = 0;
    Driver().time_events(&milliseconds, earlier.handle_, handle_);
    return std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double, std::milli>(milliseconds));
  }

 private:
  CUevent handle_ = nullptr;
};

}  // namespace gconv::cuda
