// libcuda.so.1: events, and the pinned memory whose reuse they guard.

#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <cuda.h>

#include "standin/context.h"
#include "standin/setting.h"
#include "standin/violation.h"

namespace {

using gconv::standin::Context;
using gconv::standin::Enter;
using gconv::standin::Require;

using Clock = std::chrono::steady_clock;

struct Event {
  bool keeps_time;
  // Does the work that came before the event's last recording, and no more.
  std::function<void()> wait = [] {};
  std::shared_ptr<std::optional<Clock::time_point>> passed;  // Null unless it is being timed.
};

// Never destroyed, since a program may call the driver while it exits.
auto& events = *new std::list<Event>;
auto& pinned = *new std::map<void*, std::vector<std::byte>>;

auto Find(const void* handle) {
  const auto found = std::ranges::find(events, handle, [](const Event& event) { return &event; });
  Require(found != events.end(), CUDA_ERROR_INVALID_HANDLE, "there is no such event");
  return found;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == CU_EVENT_DEFAULT || flags == CU_EVENT_DISABLE_TIMING, CUDA_ERROR_NOT_SUPPORTED,
            "these flags are not modelled");
    ++Context::Current().counters().events_and_pins;
    *event = reinterpret_cast<CUevent>(&events.emplace_back(Event{flags == CU_EVENT_DEFAULT}));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Enter(__func__, [&] {
    events.erase(Find(event));
    --Context::Primary().counters().events_and_pins;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Enter(__func__, [&] {
    Event& found = *Find(event);
    if (found.keeps_time) {
      found.passed = std::make_shared<std::optional<Clock::time_point>>();
      Context::Current().Await(stream, [passed = found.passed] { *passed = Clock::now(); });
    }
    found.wait = Context::Current().Mark(stream);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return Enter(__func__, [&] {
    const auto time = [](const Event& event) {
      Require(event.passed != nullptr, CUDA_ERROR_INVALID_HANDLE,
              "an event keeps no time, or was not recorded");
      Require(event.passed->has_value(), CUDA_ERROR_NOT_READY, "an event has not been passed");
      return **event.passed;
    };
    const auto elapsed = time(*Find(end)) - time(*Find(start));
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return Enter(__func__, [&] {
    Context::Current();
    Find(event)->wait();
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    Context::Current().Await(stream, Find(event)->wait);
  });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "only plain pinned memory is modelled");
    Require(size > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    Require(gconv::standin::Setting("CUDA_STANDIN_CAN_PIN", 1) != 0, CUDA_ERROR_OUT_OF_MEMORY,
            "memory cannot be pinned");
    gconv::standin::Counters& counters = Context::Current().counters();
    ++counters.events_and_pins;
    counters.bytes_pinned += static_cast<int64_t>(size);
    std::vector bytes(size, std::byte{0xff});
    *address = bytes.data();
    pinned.emplace(*address, std::move(bytes));
  });
}

// It waits for nothing, so that a copy which is still to come reads freed memory.
CUresult cuMemFreeHost(void* address) {
  return Enter(__func__, [&] {
    Require(pinned.erase(address) == 1, CUDA_ERROR_INVALID_VALUE, "it is not pinned memory");
    --Context::Current().counters().events_and_pins;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
