#include "base/profiler.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "base/thread_pool.h"

namespace gconv {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

struct Recorder {
  std::atomic<bool> on;
  std::mutex mutex;
  Clock::time_point origin;
  std::vector<ProfileEvent> events;
};

constinit Recorder recorder;

void Record(std::string_view category, std::string_view name, Clock::time_point start,
            Clock::time_point end, int thread) {
  const std::scoped_lock lock(recorder.mutex);
  recorder.events.push_back({std::string(category), std::string(name),
                             Microseconds(start - recorder.origin).count(),
                             Microseconds(end - start).count(), thread});
}

}  // namespace

void StartProfiling() {
  const std::scoped_lock lock(recorder.mutex);
  recorder.origin = Clock::now();
  recorder.events.clear();
  recorder.on = true;
}

std::vector<ProfileEvent> StopProfiling() {
  const std::scoped_lock lock(recorder.mutex);
  recorder.on = false;
  return std::exchange(recorder.events, {});
}

bool IsProfiling() {
  return recorder.on;
}

void RecordDeviceSpan(std::string_view category, std::string_view name, Clock::time_point start,
                      Clock::time_point end) {
  if (IsProfiling()) {
    Record(category, name, start, end, /*thread=*/0);
  }
}

ProfileSpan::ProfileSpan(std::string_view category, std::string_view name)
    : category_(category), name_(name), active_(recorder.on) {
  if (active_) {
    start_ = Clock::now();
  }
}

ProfileSpan::~ProfileSpan() {
  if (active_) {
    Record(category_, name_, start_, Clock::now(), ThreadId());
  }
}

}  // namespace gconv
