#pragma once

#include <chrono>

#include "gconv/gconv.h"

namespace gconv::cli {

// A line on standard error that shows how far long work has come, and is erased afterwards.
class ProgressLine {
 public:
  explicit ProgressLine(const char* activity) : activity_(activity) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Empty unless standard error is a terminal. It must not outlive this object.
  Progress Callback();

 private:
  using Clock = std::chrono::steady_clock;

  void Show(double fraction);

  const char* activity_;
  Clock::time_point last_ = Clock::now();
  bool shown_ = false;
};

}  // namespace gconv::cli
