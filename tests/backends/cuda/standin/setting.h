#pragma once

#include <cstdlib>

namespace gconv::standin {

// Read at each use, so that a test can change the machine.
inline int Setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : usual;
}

inline int DriverVersion() {
  return Setting("CUDA_STANDIN_DRIVER_VERSION", 13000);
}

}  // namespace gconv::standin
