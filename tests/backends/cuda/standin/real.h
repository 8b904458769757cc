#pragma once

#include <array>
#include <cstdlib>
#include <string>

#include "base/shared_library.h"

namespace gconv::standin {

// One of NVIDIA's libraries: that which the setting names, or else that which the build found.
inline SharedLibrary LoadReal(const char* setting, const char* usual) {
  const char* path = std::getenv(setting);
  return {std::array{std::string(path != nullptr ? path : usual)}, "The stand-in needs it."};
}

}  // namespace gconv::standin
