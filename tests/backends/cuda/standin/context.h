#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <cuda.h>

#include "standin/cubin.h"
#include "standin/host_kernel.h"
#include "standin/memory.h"

namespace gconv::standin {

// Totals since the process began, for tests to take differences of.
struct Counters {
  int64_t allocations = 0;
  int64_t modules_loaded = 0;
  int64_t bytes_uploaded = 0;
  int64_t bytes_downloaded = 0;
  int64_t bytes_copied = 0;  // On the device.
  int64_t bytes_pinned = 0;
  int64_t events_and_pins = 0;  // Those that exist now.
  int64_t bytes_in_use = 0;
  int64_t context_references = 0;
  int64_t leaks = 0;  // Allocations, modules and streams that were left for the context to destroy.

  int64_t synchronisations = 0;
  int64_t captures = 0;
  int64_t instantiations = 0;
  int64_t graphs = 0;  // Those that exist now, and their instances.
  int64_t graph_launches = 0;
  int64_t calls = 0;             // Kernels and library calls that have run.
  int64_t plain_calls = 0;       // Those that were queued outside a graph.
  int64_t cudnn_plans = 0;       // Those that were asked for.
  int64_t cudnn_executions = 0;  // Likewise.
  int64_t cudnn_calls = 0;
  int64_t blas_calls = 0;
  int64_t handles = 0;      // Of cuBLASLt and cuDNN.
  int64_t last_device = 0;  // That of the latest allocation.
};

Counters ReadCounters();
extern "C" void ReadCountersInto(Counters* counters);  // For Python.

// From now on, the driver fails in a forked child.
void NoteStart();

// Runs the body of an entry point under the one lock, and reports its Violation if it throws one.
CUresult Enter(const char* function, const std::function<void()>& body);

// The one device's primary context. It is used only within Enter.
class Context {
 public:
  struct Module {
    Cubin cubin;
    std::map<std::string, HostKernel> kernels;
  };

  static Context& Primary();
  // Requires that it is current on this thread, and that no work has failed in it.
  static Context& Current();

  void Retain() { ++counters_.context_references; }
  void Release();
  void Push(CUdevice device) const;
  static CUdevice Pop();
  static std::optional<CUdevice> CurrentDevice();

  CUstream CreateStream();
  void DestroyStream(CUstream stream);
  // Work waits for the next synchronisation. If it throws, the context is ruined until released.
  void Enqueue(CUstream stream, std::function<void()> work);
  void EnqueueCall(CUstream stream, std::function<void()> work);  // Also counts it.
  std::function<void()> Counted(std::function<void()> work);
  void Synchronize(CUstream stream);
  void SynchronizeAll();
  // A function that does the work which is on the stream now, and how another stream waits for it.
  std::function<void()> Mark(CUstream stream);
  void Await(CUstream stream, std::function<void()> mark);

  CUmodule AddModule(Cubin cubin);
  void RemoveModule(CUmodule module);
  Module& FindModule(CUmodule module);
  const HostKernel& FindKernel(CUfunction function);

  Memory& memory() { return memory_; }
  Counters& counters() { return counters_; }

 private:
  using Queue = std::deque<std::function<void()>>;

  Queue& FindStream(CUstream stream);
  Queue& FindStreamOrLegacy(CUstream stream);
  void Drain(Queue& queue, const bool& enough = false);

  Memory memory_;
  std::list<Queue> streams_;  // A handle is the address of an element, here and below.
  Queue legacy_;              // It takes no work, and only orders other streams.
  std::list<Module> modules_;
  CUresult failure_ = CUDA_SUCCESS;
  Counters counters_;
};

}  // namespace gconv::standin
