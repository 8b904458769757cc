#include "backends/cuda/kernel_cache.h"

#include <mutex>
#include <optional>

#include "backends/cuda/driver/compiler.h"
#include "base/format.h"
#include "base/parallel.h"
#include "base/profiler.h"

namespace gconv::cuda {
namespace {

// Returns null if the driver refuses the cubin. If the cause lies elsewhere, loading a freshly
// compiled one reports it.
CUmodule TryToLoad(std::span<const char> cubin) {
  CUmodule module = nullptr;
  const bool loaded =
      !cubin.empty() && Driver().load_module.Unchecked(&module, cubin.data()) == CUDA_SUCCESS;
  return loaded ? module : nullptr;
}

}  // namespace

void KernelCache::Load(std::span<const KernelSource> sources) {
  std::vector<KernelSource> missing(sources.begin(), sources.end());
  std::erase_if(missing, [&](const KernelSource& source) { return kernels_.contains(source); });
  std::mutex mutex;
  ParallelJobs(std::ssize(missing), [&](int64_t i) {
    const Kernel kernel = LoadKernel(missing[i]);
    const std::scoped_lock lock(mutex);
    kernels_.emplace(missing[i], kernel);
  });
}

CUfunction KernelCache::Get(const KernelSource& source) {
  if (!kernels_.contains(source)) {
    Load({&source, 1});
  }
  return kernels_.at(source).function;
}

KernelCache::Kernel KernelCache::LoadKernel(const KernelSource& source) const {
  const ProfileSpan span("kernel", source.name);
  const Device::Scope scope(device_);
  Kernel kernel;
  kernel.module.reset(LoadModule(source), [&device = device_](CUmodule module) {
    const Device::Scope unloading(device, std::nothrow);
    Driver().unload_module.Unchecked(module);
  });
  Driver().get_function(&kernel.function, kernel.module.get(), DeviceName(source.name).c_str());
  return kernel;
}

CUmodule KernelCache::LoadModule(const KernelSource& source) const {
  const std::string text = TextOf(source);
  const std::string key = KeyOf(text);
  const int architecture = device_.architecture();
  for (const StoredKernel& stored : stored_) {
    const std::optional<int> target = ParseArchitecture(stored.architecture);
    if (stored.key == key && target && RunsOn(*target, architecture)) {
      // The copy is aligned, as an ELF file must be.
      if (CUmodule module = TryToLoad(std::string(AsText(stored.cubin.bytes())))) {
        return module;
      }
    }
  }

  const std::string name = Format("{}.sm_{}", key, architecture);
  const std::optional<std::vector<char>> cached = disk_.Find(name);
  if (CUmodule module = cached ? TryToLoad(*cached) : nullptr) {
    return module;
  }

  const ProfileSpan span("nvrtc", source.name);
  const std::vector<char> cubin = CompileCubin(text, architecture);
  CUmodule module = nullptr;
  Driver().load_module(&module, cubin.data());
  disk_.Put(name, cubin);
  return module;
}

}  // namespace gconv::cuda
