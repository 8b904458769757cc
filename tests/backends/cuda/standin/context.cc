#include "standin/context.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <mutex>
#include <utility>

#include <unistd.h>

#include "standin/capture.h"
#include "standin/violation.h"

namespace gconv::standin {
namespace {

std::mutex entry_mutex;
pid_t starter = 0;
// This thread's stack of contexts. It has no destructor, since a program may call the driver at
// exit.
thread_local std::array<CUdevice, 16> pushed;
thread_local size_t push_depth = 0;

template <typename T>
auto Find(std::list<T>& list, const void* handle, const char* kind) {
  const auto found = std::ranges::find(list, handle, [](const T& item) { return &item; });
  Require(found != list.end(), CUDA_ERROR_INVALID_HANDLE, "there is no such {}", kind);
  return found;
}

}  // namespace

Counters ReadCounters() {
  const std::scoped_lock lock(entry_mutex);
  Counters counters = Context::Primary().counters();
  counters.bytes_in_use = static_cast<int64_t>(Context::Primary().memory().used());
  return counters;
}

void ReadCountersInto(Counters* counters) {
  *counters = ReadCounters();
}

void NoteStart() {
  starter = getpid();
}

CUresult Enter(const char* function, const std::function<void()>& body) {
  const std::scoped_lock lock(entry_mutex);
  try {
    Require(starter == 0 || starter == getpid(), CUDA_ERROR_NOT_INITIALIZED,
            "the process was forked after cuInit");
    body();
    return CUDA_SUCCESS;
  } catch (const Violation& violation) {
    std::fprintf(stderr, "CUDA stand-in: %s: %s\n", function, violation.message.c_str());
    return violation.status;
  }
}

Context& Context::Primary() {
  // Never destroyed, since a program may call the driver while it exits.
  static auto* const context = new Context;
  return *context;
}

Context& Context::Current() {
  Context& context = Primary();
  Require(push_depth > 0 && context.counters_.context_references > 0, CUDA_ERROR_INVALID_CONTEXT,
          "no context is current on this thread");
  Require(context.failure_ == CUDA_SUCCESS, context.failure_, "earlier work ruined the context");
  return context;
}

void Context::Release() {
  Require(counters_.context_references > 0, CUDA_ERROR_INVALID_CONTEXT, "it is not retained");
  if (--counters_.context_references == 0) {
    counters_.leaks += memory_.FreeAll() + std::ssize(modules_) + std::ssize(streams_);
    streams_.clear();
    legacy_.clear();
    modules_.clear();
    failure_ = CUDA_SUCCESS;
  }
}

void Context::Push(CUdevice device) const {
  Require(counters_.context_references > 0, CUDA_ERROR_INVALID_CONTEXT, "it is not retained");
  pushed.at(push_depth++) = device;
}

CUdevice Context::Pop() {
  Require(push_depth > 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  return pushed[--push_depth];
}

std::optional<CUdevice> Context::CurrentDevice() {
  return push_depth > 0 ? std::optional(pushed[push_depth - 1]) : std::nullopt;
}

CUstream Context::CreateStream() {
  return reinterpret_cast<CUstream>(&streams_.emplace_back());
}

void Context::DestroyStream(CUstream stream) {
  Synchronize(stream);
  streams_.erase(Find(streams_, stream, "stream"));
}

void Context::Enqueue(CUstream stream, std::function<void()> work) {
  if (IsCapturing(stream)) {
    AddToCapture(stream, std::move(work));
  } else {
    FindStream(stream).push_back(std::move(work));
  }
}

void Context::EnqueueCall(CUstream stream, std::function<void()> work) {
  Enqueue(stream, Counted(std::move(work)));
  counters_.plain_calls += IsCapturing(stream) ? 0 : 1;
}

std::function<void()> Context::Counted(std::function<void()> work) {
  return [this, work = std::move(work)] {
    ++counters_.calls;
    work();
  };
}

void Context::Synchronize(CUstream stream) {
  RequireNoGlobalCapture();
  Drain(FindStreamOrLegacy(stream));
  ++counters_.synchronisations;
}

void Context::SynchronizeAll() {
  RequireThreadNotCapturing();
  for (Queue& queue : streams_) {
    Drain(queue);
  }
}

std::function<void()> Context::Mark(CUstream stream) {
  Queue& queue = FindStreamOrLegacy(stream);
  const auto passed = std::make_shared<bool>(false);
  queue.emplace_back([passed] { *passed = true; });
  return [this, &queue, passed] { Drain(queue, *passed); };
}

void Context::Await(CUstream stream, std::function<void()> mark) {
  FindStreamOrLegacy(stream).push_back(std::move(mark));
}

CUmodule Context::AddModule(Cubin cubin) {
  RequireThreadNotCapturing();
  ++counters_.modules_loaded;
  return reinterpret_cast<CUmodule>(&modules_.emplace_back(Module{std::move(cubin)}));
}

void Context::RemoveModule(CUmodule module) {
  modules_.erase(Find(modules_, module, "module"));
}

Context::Module& Context::FindModule(CUmodule module) {
  return *Find(modules_, module, "module");
}

const HostKernel& Context::FindKernel(CUfunction function) {
  for (const Module& module : modules_) {
    for (const auto& [name, kernel] : module.kernels) {
      if (static_cast<const void*>(&kernel) == function) {
        return kernel;
      }
    }
  }
  throw Violation{CUDA_ERROR_INVALID_HANDLE, "there is no such function"};
}

Context::Queue& Context::FindStream(CUstream stream) {
  Require(stream != nullptr, CUDA_ERROR_NOT_SUPPORTED, "the legacy stream is not modelled");
  return *Find(streams_, stream, "stream");
}

Context::Queue& Context::FindStreamOrLegacy(CUstream stream) {
  RequireNotCapturing(stream);
  return stream == nullptr || stream == CU_STREAM_LEGACY ? legacy_ : FindStream(stream);
}

void Context::Drain(Queue& queue, const bool& enough) {
  if (enough || queue.empty()) {
    return;
  }
  const Memory::Access access(memory_);
  try {
    while (!enough && !queue.empty()) {
      const std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      work();
    }
  } catch (const Violation& violation) {
    failure_ = violation.status;
    throw;
  }
}

}  // namespace gconv::standin
