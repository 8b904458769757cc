// libnvrtc.so.13: the real NVRTC, except that each program gains a variable that holds its source.
// That is how the source reaches the driver's stand-in, which is given only the cubin. On
// request, a kernel that spills registers is an error.

#include <string>
#include <vector>

#include <nvrtc.h>

#include "base/format.h"
#include "standin/cubin.h"
#include "standin/real.h"
#include "standin/setting.h"

namespace {

using gconv::standin::IsInCudnn;

template <typename Function>
Function* Real(Function* /*ours*/, const char* name) {
  static const auto library = gconv::standin::LoadReal("CUDA_STANDIN_NVRTC", STANDIN_REAL_NVRTC);
  Function* real = nullptr;
  library.Bind(name, real);
  return real;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int header_count, const char* const* headers,
                               const char* const* header_names) {
  const std::string text = gconv::Format("{0}\n__device__ char {1}[] = R\"standin({0})standin\";\n",
                                         source, gconv::standin::kSourceSymbol);
  return Real(nvrtcCreateProgram, __func__)(
      program, IsInCudnn(__builtin_return_address(0)) ? source : text.c_str(), name, header_count,
      headers, header_names);
}

const char* nvrtcGetErrorString(nvrtcResult status) {
  return Real(nvrtcGetErrorString, __func__)(status);
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  return Real(nvrtcVersion, __func__)(major, minor);
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return Real(nvrtcGetNumSupportedArchs, __func__)(count);
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return Real(nvrtcGetSupportedArchs, __func__)(architectures);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return Real(nvrtcDestroyProgram, __func__)(program);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::vector<const char*> all(options, options + count);
  if (gconv::standin::Setting("CUDA_STANDIN_REFUSE_SPILLS", 0) != 0 &&
      !IsInCudnn(__builtin_return_address(0))) {
    all.push_back("--ptxas-options=--warn-on-spills");
    all.push_back("--ptxas-options=--warning-as-error");
  }
  return Real(nvrtcCompileProgram, __func__)(program, static_cast<int>(all.size()), all.data());
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return Real(nvrtcGetProgramLogSize, __func__)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return Real(nvrtcGetProgramLog, __func__)(program, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return Real(nvrtcGetCUBINSize, __func__)(program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return Real(nvrtcGetCUBIN, __func__)(program, cubin);
}

// Only cuDNN asks for the rest. The first is in no header, and resolves to the real function.
extern "C" {
using Undeclared = void();
Undeclared* FindCpEx() {
  return Real<Undeclared>(nullptr, "__nvrtcCPEx");
}
[[gnu::ifunc("FindCpEx")]] void CpEx() asm("__nvrtcCPEx");
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return Real(nvrtcGetPTXSize, __func__)(program, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* text) {
  return Real(nvrtcGetPTX, __func__)(program, text);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
