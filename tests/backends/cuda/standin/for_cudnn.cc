// libcuda.so.1: what the real cuDNN requires of a driver before it will compile a kernel. The
// kernel is accepted, and never run.

#include <cuda.h>

namespace {

template <typename Handle>
CUresult GiveAHandle(Handle* handle) {
  static char anything;
  *handle = reinterpret_cast<Handle>(&anything);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter,readability-inconsistent-declaration-parameter-name)

CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return GiveAHandle(library);
}

CUresult cuLibraryUnload(CUlibrary) {
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char*) {
  return GiveAHandle(kernel);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel) {
  return GiveAHandle(function);
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute, CUkernel, CUdevice) {
  *value = 0;
  return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) {
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-named-parameter,readability-inconsistent-declaration-parameter-name)

// These need only exist. They are declared by symbol, since cuda.h renames some of them.
#define STANDIN_REFUSE(function)                         \
  extern "C" CUresult Refuse##function() asm(#function); \
  CUresult Refuse##function() {                          \
    return CUDA_ERROR_NOT_SUPPORTED;                     \
  }

STANDIN_REFUSE(cuCtxGetCurrent)
STANDIN_REFUSE(cuCtxGetLimit)
STANDIN_REFUSE(cuCtxPopCurrent)
STANDIN_REFUSE(cuCtxPushCurrent)
STANDIN_REFUSE(cuGetErrorName)
STANDIN_REFUSE(cuLaunchCooperativeKernel)
STANDIN_REFUSE(cuLaunchKernelEx)
STANDIN_REFUSE(cuLibraryLoadFromFile)
STANDIN_REFUSE(cuLinkAddData)
STANDIN_REFUSE(cuLinkComplete)
STANDIN_REFUSE(cuLinkCreate)
STANDIN_REFUSE(cuLinkDestroy)
STANDIN_REFUSE(cuOccupancyMaxPotentialClusterSize)
STANDIN_REFUSE(cuStreamGetCtx)
STANDIN_REFUSE(cuTensorMapEncodeIm2col)
STANDIN_REFUSE(cuTensorMapEncodeTiled)
