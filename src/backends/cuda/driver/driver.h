#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cuda.h>

#include "backends/cuda/driver/libraries.h"

namespace gconv::cuda {

template <>
[[noreturn]] void ThrowFailure(const char* function, CUresult status);

struct DriverApi {
  SharedLibrary library;

  GCONV_CUDA_FUNCTION(get_error_string, cuGetErrorString);
  GCONV_CUDA_FUNCTION(initialize, cuInit);

  GCONV_CUDA_FUNCTION(count_devices, cuDeviceGetCount);
  GCONV_CUDA_FUNCTION(get_device, cuDeviceGet);
  GCONV_CUDA_FUNCTION(get_attribute, cuDeviceGetAttribute);
  GCONV_CUDA_FUNCTION(get_name, cuDeviceGetName);
  GCONV_CUDA_FUNCTION(get_total_memory, cuDeviceTotalMem);

  GCONV_CUDA_FUNCTION(retain_context, cuDevicePrimaryCtxRetain);
  GCONV_CUDA_FUNCTION(release_context, cuDevicePrimaryCtxRelease);
  GCONV_CUDA_FUNCTION(push_context, cuCtxPushCurrent);
  GCONV_CUDA_FUNCTION(pop_context, cuCtxPopCurrent);
  GCONV_CUDA_FUNCTION(get_current_device, cuCtxGetDevice);

  GCONV_CUDA_FUNCTION(create_stream, cuStreamCreate);
  GCONV_CUDA_FUNCTION(destroy_stream, cuStreamDestroy);
  GCONV_CUDA_FUNCTION(synchronize, cuStreamSynchronize);

  GCONV_CUDA_FUNCTION(create_event, cuEventCreate);
  GCONV_CUDA_FUNCTION(destroy_event, cuEventDestroy);
  GCONV_CUDA_FUNCTION(record_event, cuEventRecord);
  GCONV_CUDA_FUNCTION(synchronize_event, cuEventSynchronize);
  GCONV_CUDA_FUNCTION(wait_for_event, cuStreamWaitEvent);
  GCONV_CUDA_FUNCTION(time_events, cuEventElapsedTime);

  GCONV_CUDA_FUNCTION(allocate, cuMemAlloc);
  GCONV_CUDA_FUNCTION(free, cuMemFree);
  GCONV_CUDA_FUNCTION(allocate_pinned, cuMemHostAlloc);
  GCONV_CUDA_FUNCTION(free_pinned, cuMemFreeHost);
  GCONV_CUDA_FUNCTION(get_memory, cuMemGetInfo);
  GCONV_CUDA_FUNCTION(copy_to_device, cuMemcpyHtoDAsync);
  GCONV_CUDA_FUNCTION(copy_to_host, cuMemcpyDtoHAsync);
  GCONV_CUDA_FUNCTION(copy_on_device, cuMemcpyDtoDAsync);
  GCONV_CUDA_FUNCTION(fill, cuMemsetD8Async);

  GCONV_CUDA_FUNCTION(load_module, cuModuleLoadData);
  GCONV_CUDA_FUNCTION(unload_module, cuModuleUnload);
  GCONV_CUDA_FUNCTION(get_function, cuModuleGetFunction);
  GCONV_CUDA_FUNCTION(launch, cuLaunchKernel);

  GCONV_CUDA_FUNCTION(begin_capture, cuStreamBeginCapture);
  GCONV_CUDA_FUNCTION(end_capture, cuStreamEndCapture);
  GCONV_CUDA_FUNCTION(is_capturing, cuStreamIsCapturing);
  GCONV_CUDA_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  GCONV_CUDA_FUNCTION(create_graph, cuGraphCreate);
  GCONV_CUDA_FUNCTION(add_kernel_node, cuGraphAddKernelNode);
  GCONV_CUDA_FUNCTION(destroy_graph, cuGraphDestroy);
  GCONV_CUDA_FUNCTION(instantiate_graph, cuGraphInstantiate);
  GCONV_CUDA_FUNCTION(launch_graph, cuGraphLaunch);
  GCONV_CUDA_FUNCTION(destroy_graph_instance, cuGraphExecDestroy);
};

// Major versions of CUDA.
inline constexpr int kOldestVersion = 12;
inline constexpr int kNewestVersion = 13;

// Loads the driver on first use.
const DriverApi& Driver();
Installation DriverInstallation();

// Loads the driver too. Call it first, since an old one lacks some functions of the table.
void RequireNewDriver();

// Initialises the driver, having checked that it is new enough. It may be called again.
void StartDriver();

// The major versions whose libraries and cubins the driver can run, newest first. Without a driver
// that gconv can use, it is all of them.
std::vector<int> UsableVersions();

// The sonames of a library, such as "libnvrtc", in those versions.
std::vector<std::string> UsableNames(std::string_view library);

}  // namespace gconv::cuda
