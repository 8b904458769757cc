// libcuda.so.1: what the real cuDNN requires of a driver before it will compile a kernel. The kernel
// is accepted, and never run. These are declared by symbol, since cuda.h renames some of them.

#include <cuda.h>

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses): the names are the driver's.
#define STANDIN_ANSWER(function, status)                \
  extern "C" CUresult Answer##function() asm(#function); \
  CUresult Answer##function() {                          \
    return status;                                       \
  }

STANDIN_ANSWER(cuKernelGetAttribute, CUDA_SUCCESS)
STANDIN_ANSWER(cuKernelGetFunction, CUDA_SUCCESS)
STANDIN_ANSWER(cuKernelSetAttribute, CUDA_SUCCESS)
STANDIN_ANSWER(cuLibraryGetKernel, CUDA_SUCCESS)
STANDIN_ANSWER(cuLibraryLoadData, CUDA_SUCCESS)
STANDIN_ANSWER(cuLibraryUnload, CUDA_SUCCESS)

STANDIN_ANSWER(cuCtxGetCurrent, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuCtxGetLimit, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuCtxPopCurrent, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuCtxPushCurrent, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuGetErrorName, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLaunchCooperativeKernel, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLaunchKernelEx, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLibraryLoadFromFile, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLinkAddData, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLinkComplete, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLinkCreate, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuLinkDestroy, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuOccupancyMaxPotentialClusterSize, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuStreamGetCtx, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuTensorMapEncodeIm2col, CUDA_ERROR_NOT_SUPPORTED)
STANDIN_ANSWER(cuTensorMapEncodeTiled, CUDA_ERROR_NOT_SUPPORTED)
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses)
