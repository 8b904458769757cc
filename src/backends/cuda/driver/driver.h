#pragma once

#include <cuda.h>

#include "backends/cuda/driver/libraries.h"

namespace gconv::cuda {

template <>
[[noreturn]] void ThrowFailure(const char* function, CUresult status);

struct DriverApi {
  SharedLibrary library;

  GCONV_CUDA_FUNCTION(get_version, cuDriverGetVersion);
  GCONV_CUDA_FUNCTION(get_error_string, cuGetErrorString);
  GCONV_CUDA_FUNCTION(initialize, cuInit);

  GCONV_CUDA_FUNCTION(count_devices, cuDeviceGetCount);
  GCONV_CUDA_FUNCTION(get_device, cuDeviceGet);
  GCONV_CUDA_FUNCTION(get_attribute, cuDeviceGetAttribute);

  GCONV_CUDA_FUNCTION(retain_context, cuDevicePrimaryCtxRetain);
  GCONV_CUDA_FUNCTION(release_context, cuDevicePrimaryCtxRelease);
  GCONV_CUDA_FUNCTION(push_context, cuCtxPushCurrent);
  GCONV_CUDA_FUNCTION(pop_context, cuCtxPopCurrent);

  GCONV_CUDA_FUNCTION(create_stream, cuStreamCreate);
  GCONV_CUDA_FUNCTION(destroy_stream, cuStreamDestroy);
  GCONV_CUDA_FUNCTION(synchronize, cuStreamSynchronize);

  GCONV_CUDA_FUNCTION(create_event, cuEventCreate);
  GCONV_CUDA_FUNCTION(destroy_event, cuEventDestroy);
  GCONV_CUDA_FUNCTION(record_event, cuEventRecord);
  GCONV_CUDA_FUNCTION(synchronize_event, cuEventSynchronize);
  GCONV_CUDA_FUNCTION(wait_for_event, cuStreamWaitEvent);
  // Its _v2 is absent from drivers before CUDA 12.8, which must load to be told that they are old.
  Function<decltype(cuEventElapsedTime)> time_events{library, "cuEventElapsedTime"};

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
  GCONV_CUDA_FUNCTION(destroy_graph, cuGraphDestroy);
  GCONV_CUDA_FUNCTION(instantiate_graph, cuGraphInstantiate);
  GCONV_CUDA_FUNCTION(launch_graph, cuGraphLaunch);
  GCONV_CUDA_FUNCTION(destroy_graph_instance, cuGraphExecDestroy);
};

// Loads the driver on first use.
const DriverApi& Driver();

// Initialises the driver, having checked that it is new enough. It may be called again.
void StartDriver();

}  // namespace gconv::cuda
