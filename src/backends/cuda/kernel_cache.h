#pragma once

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/disk_cache.h"
#include "backends/cuda/driver/device.h"
#include "backends/cuda/kernel_source.h"

namespace gconv::cuda {

// The kernels loaded on a device, which last as long as the cache. Each comes from the first of
// these that has a cubin which the driver accepts: the stored kernels, the disk cache and NVRTC.
class KernelCache {
 public:
  explicit KernelCache(const Device& device) : device_(device) {}

  void Trust(std::vector<StoredKernel> stored) { stored_ = std::move(stored); }

  // Loads in parallel those that are not loaded yet. None may be given twice.
  void Load(std::span<const KernelSource> sources);

  CUfunction Get(const KernelSource& source);

 private:
  struct Kernel {
    std::shared_ptr<CUmod_st> module;
    CUfunction function = nullptr;
  };

  Kernel LoadKernel(const KernelSource& source) const;
  CUmodule LoadModule(const KernelSource& source) const;

  const Device& device_;
  std::vector<StoredKernel> stored_;
  DiskCache disk_;
  std::map<KernelSource, Kernel> kernels_;
};

}  // namespace gconv::cuda
