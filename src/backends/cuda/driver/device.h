#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <new>
#include <span>

#include "backends/cuda/driver/driver.h"
#include "backends/cuda/kernels/arguments.h"
#include "base/storage.h"

namespace gconv::cuda {

// A one-dimensional launch.
struct Grid {
  unsigned blocks;
  unsigned threads;
};

// Neither of these starts a context.
CUdevice FindDevice(int number);
int ArchitectureOf(CUdevice device);

// A GPU's primary context, and the one stream on which all of a backend's work is ordered.
class Device {
 public:
  // Makes the context current on this thread while it lives. Every other call in this backend that
  // reaches CUDA needs one, except destructors, which make their own. Within it, allocating and
  // waiting do not spoil a capture that another library is making.
  class Scope {
   public:
    explicit Scope(const Device& device);
    // If the context is gone, as it may be at exit, the calls made in the scope report that.
    Scope(const Device& device, std::nothrow_t) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CUresult pushed_;
    CUstreamCaptureMode outer_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  explicit Device(int number);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  int number() const { return number_; }
  int architecture() const { return architecture_; }  // 90 for sm_90.
  int processors() const { return processors_; }
  CUstream stream() const { return stream_; }

  // Returns the process's one T for this GPU, such as a library's handle. It is never destroyed,
  // since the library may have shut down by then, and so the context stays too.
  template <typename T>
  T& Shared() const {
    static std::mutex mutex;
    static auto& instances = *new std::map<int, T>;
    const std::scoped_lock lock(mutex);
    const auto [instance, is_new] = instances.try_emplace(number_);
    if (CUcontext kept = nullptr; is_new) {
      Driver().retain_context(&kept, handle_);
    }
    return instance->second;
  }

  // Held during a capture, which another thread would break by waiting for the stream.
  std::recursive_mutex& capture_mutex() const { return capture_mutex_; }

  // Grids for the kernels' ForEachItem and ForEachRow.
  Grid GridForItems(int64_t count) const;
  Grid GridForRows(int64_t rows, int64_t size) const;
  Grid Bounded(int64_t blocks, unsigned threads) const;

  // These queue work on the stream. A launch goes to this thread's GraphBuilder, if it has one.
  template <typename Arguments>
  void Launch(CUfunction kernel, Grid grid, Arguments arguments) const {
    Launch(kernel, grid, &arguments, sizeof(arguments));
  }
  void Fill(Address target, unsigned char byte, size_t size) const;

  // These return when the stream is idle, so the host's bytes need not outlive the call.
  void Write(Address target, Bytes source) const;
  void Read(Address source, std::span<std::byte> target) const;
  void Synchronize() const;

 private:
  void Launch(CUfunction kernel, Grid grid, void* arguments, size_t size) const;

  int number_;
  CUdevice handle_ = 0;
  int architecture_ = 0;
  int processors_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  mutable std::recursive_mutex capture_mutex_;
};

}  // namespace gconv::cuda
