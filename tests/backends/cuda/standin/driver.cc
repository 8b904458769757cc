// libcuda.so.1: the entry points that gconv uses. cuda.h's macros give them their versioned names,
// so looking up a plain name that has been superseded fails.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

#include <cuda.h>

#include "standin/capture.h"
#include "standin/context.h"
#include "standin/fibers.h"
#include "standin/setting.h"
#include "standin/violation.h"

namespace {

using gconv::standin::Context;
using gconv::standin::Dimensions;
using gconv::standin::Enter;
using gconv::standin::HostKernel;
using gconv::standin::Require;
using gconv::standin::Setting;

// Few, so that modest tensors make kernels go round their loops.
constexpr int kProcessors = 2;

bool initialized = false;

int Architecture() {
  return Setting("CUDA_STANDIN_ARCHITECTURE", 90);
}

size_t Capacity() {
  return static_cast<size_t>(Setting("CUDA_STANDIN_MEMORY_MIB", 8192)) << 20;
}

size_t Available() {
  return Capacity() - std::min(Capacity(), Context::Current().memory().used());
}

int CountDevices() {
  return Setting("CUDA_STANDIN_DEVICES", 1);
}

void RequireDevice(CUdevice device) {
  Require(initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  Require(device >= 0 && device < CountDevices(), CUDA_ERROR_INVALID_DEVICE,
          "there is no device {}", device);
}

// The devices differ only in their handles, and share one context's memory and streams.
std::array<char, 8> contexts;

CUcontext HandleOf(CUdevice device) {
  return reinterpret_cast<CUcontext>(&contexts.at(device));
}

void RequireWithin(Dimensions size, Dimensions limit, const char* kind) {
  const bool empty = size.x == 0 || size.y == 0 || size.z == 0;
  Require(!empty && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z,
          CUDA_ERROR_INVALID_VALUE, "a {} cannot be {} by {} by {}", kind, size.x, size.y, size.z);
}

std::vector<char> CopyArguments(const HostKernel& kernel, void** extra) {
  const char* bytes = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      bytes = static_cast<const char*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = *static_cast<const size_t*>(extra[1]);
    }
  }
  Require(bytes != nullptr && size == kernel.arguments_size(), CUDA_ERROR_INVALID_VALUE,
          "{} takes {} bytes of arguments, not {}", kernel.name(), kernel.arguments_size(), size);
  return {bytes, bytes + size};
}

// Checks a launch, and copies its arguments.
std::function<void()> WorkOf(const CUDA_KERNEL_NODE_PARAMS& launch) {
  constexpr unsigned kThreads = gconv::standin::kMaxBlockThreads;
  const Dimensions grid = {launch.gridDimX, launch.gridDimY, launch.gridDimZ};
  const Dimensions block = {launch.blockDimX, launch.blockDimY, launch.blockDimZ};
  RequireWithin(grid, {0x7fffffff, 0xffff, 0xffff}, "grid");
  RequireWithin(block, {kThreads, kThreads, 64}, "block");
  Require(block.x * block.y * block.z <= kThreads, CUDA_ERROR_INVALID_VALUE,
          "a block cannot have more than {} threads", kThreads);
  Require(launch.sharedMemBytes == 0 && launch.kernelParams == nullptr && launch.extra != nullptr,
          CUDA_ERROR_NOT_SUPPORTED,
          "only static shared memory and a buffer of arguments are modelled");
  Context& context = Context::Current();
  return [=, &context, function = launch.func,
          arguments = CopyArguments(context.FindKernel(launch.func), launch.extra)] {
    context.FindKernel(function).Run(grid, block, arguments.data(), context.memory());
  };
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// NVRTC opens any libcuda.so.1 that it finds, and calls this without checking that it exists.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorString(CUresult status, const char** text) {
  *text = status == CUDA_SUCCESS ? "no error" : "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = gconv::standin::DriverVersion();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    Require(CountDevices() > 0, CUDA_ERROR_NO_DEVICE, "there is no device");
    initialized = true;
    gconv::standin::NoteStart();
  });
}

CUresult cuDeviceGetCount(int* count) {
  return Enter(__func__, [&] {
    RequireDevice(0);
    *count = CountDevices();
  });
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  return Enter(__func__, [&] {
    RequireDevice(number);
    *device = number;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return Enter(__func__, [&] {
    RequireDevice(device);
    std::snprintf(name, size, "stand-in");
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return Enter(__func__, [&] {
    RequireDevice(device);
    *bytes = Capacity();
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Enter(__func__, [&] {
    RequireDevice(device);
    const std::map<CUdevice_attribute, int> attributes = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, Architecture() / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Architecture() % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
         Setting("CUDA_STANDIN_PROCESSORS", kProcessors)}};
    Require(attributes.contains(attribute), CUDA_ERROR_NOT_SUPPORTED, "it is not modelled");
    *value = attributes.at(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Enter(__func__, [&] {
    RequireDevice(device);
    Context::Primary().Retain();
    *context = HandleOf(device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Enter(__func__, [&] {
    RequireDevice(device);
    Context::Primary().Release();
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Enter(__func__, [&] {
    CUdevice device = 0;
    while (device < CountDevices() && HandleOf(device) != context) {
      ++device;
    }
    Require(device < CountDevices(), CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
    Context::Primary().Push(device);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Enter(__func__, [&] {
    const CUdevice device = Context::Pop();
    if (context != nullptr) {
      *context = HandleOf(device);
    }
  });
}

// Asking is no mistake, so a failure is not reported.
CUresult cuCtxGetDevice(CUdevice* device) {
  const std::optional<CUdevice> current = Context::CurrentDevice();
  *device = current.value_or(0);
  return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSynchronize() {
  return Enter(__func__, [&] {
    gconv::standin::RequireNoCapture();
    Context::Current().SynchronizeAll();
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_SUPPORTED,
            "streams that wait for the legacy stream are not modelled");
    *stream = Context::Current().CreateStream();
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Enter(__func__, [&] { Context::Current().DestroyStream(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return Enter(__func__, [&] { Context::Current().Synchronize(stream); });
}

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  return Enter(__func__, [&] {
    *available = Available();
    *total = Capacity();
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return Enter(__func__, [&] {
    gconv::standin::RequireThreadNotCapturing();
    Require(size > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    Require(size <= Available(), CUDA_ERROR_OUT_OF_MEMORY, "there is no room for {} bytes", size);
    *address = Context::Current().memory().Allocate(size);
    gconv::standin::Counters& counters = Context::Current().counters();
    ++counters.allocations;
    counters.last_device = Context::CurrentDevice().value_or(0);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Enter(__func__, [&] {
    Context::Current().SynchronizeAll();
    Context::Current().memory().Free(address);
  });
}

// The host's bytes are read as late as they could be, as if they were pinned.
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t size, CUstream stream) {
  return Enter(__func__, [&] {
    Context& context = Context::Current();
    gconv::standin::RequireNotCapturing(stream);
    std::byte* bytes = context.memory().Resolve(target, size);
    context.Enqueue(stream, [=] { std::memcpy(bytes, source, size); });
    context.counters().bytes_uploaded += static_cast<int64_t>(size);
  });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t size, CUstream stream) {
  return Enter(__func__, [&] {
    gconv::standin::RequireNotCapturing(stream);
    const std::byte* bytes = Context::Current().memory().Resolve(source, size);
    Context::Current().Enqueue(stream, [=] { std::memcpy(target, bytes, size); });
    Context::Current().counters().bytes_downloaded += static_cast<int64_t>(size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  return Enter(__func__, [&] {
    const std::byte* from = Context::Current().memory().Resolve(source, size);
    std::byte* to = Context::Current().memory().Resolve(target, size);
    Context::Current().Enqueue(stream, [=] { std::memcpy(to, from, size); });
    Context::Current().counters().bytes_copied += static_cast<int64_t>(size);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
  return Enter(__func__, [&] {
    std::byte* bytes = Context::Current().memory().Resolve(target, size);
    Context::Current().Enqueue(stream, [=] { std::memset(bytes, value, size); });
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return Enter(__func__, [&] {
    const gconv::standin::Cubin cubin = gconv::standin::ReadCubin(image);
    Require(cubin.architecture / 10 == Architecture() / 10 && cubin.architecture <= Architecture(),
            CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for sm_{} does not run on sm_{}",
            cubin.architecture, Architecture());
    *module = Context::Current().AddModule(cubin);
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return Enter(__func__, [&] { Context::Current().RemoveModule(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Enter(__func__, [&] {
    auto& [cubin, kernels] = Context::Current().FindModule(module);
    Require(cubin.kernels.contains(name), CUDA_ERROR_NOT_FOUND, "there is no kernel {}", name);
    HostKernel& kernel = kernels.try_emplace(name, cubin.source, name).first->second;
    Require(kernel.arguments_size() == cubin.kernels.at(name), CUDA_ERROR_INVALID_IMAGE,
            "the host and the device lay out the arguments of {} differently", name);
    *function = reinterpret_cast<CUfunction>(&kernel);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return Enter(__func__, [&] {
    Context::Current().EnqueueCall(
        stream, WorkOf({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        parameters, extra}));
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Enter(__func__, [&] {
    *node = gconv::standin::AddNode(graph, {dependencies, count},
                                    Context::Current().Counted(WorkOf(*launch)));
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
