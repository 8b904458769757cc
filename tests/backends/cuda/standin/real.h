#pragma once

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include <dlfcn.h>

#include "base/shared_library.h"

namespace gconv::standin {

// One of NVIDIA's libraries: that which the setting names, or else that which the build found.
inline SharedLibrary LoadReal(const char* setting, const char* usual) {
  const char* path = std::getenv(setting);
  return {std::array{std::string(path != nullptr ? path : usual)}, "The stand-in needs it."};
}

// The real cuDNN opens cuBLASLt and NVRTC by name, and so may call their stand-ins.
inline bool IsInCudnn(const void* code) {
  Dl_info info = {};
  return dladdr(code, &info) != 0 && std::strstr(info.dli_fname, "/libcudnn") != nullptr;
}

}  // namespace gconv::standin
