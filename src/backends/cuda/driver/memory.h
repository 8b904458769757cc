#pragma once

#include <cstddef>
#include <memory>

#include "backends/cuda/driver/device.h"
#include "schedule/backend.h"
#include "schedule/memory.h"

namespace gconv::cuda {

// The alignment of every allocation, and of the buffers within one.
inline constexpr size_t kAlignment = 256;

inline size_t Aligned(size_t size) {
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

inline Address AddressOf(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}
inline Address AddressOf(const schedule::Memory& memory) {
  return AddressOf(memory.get());
}

inline void* Pointer(Address address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never reads through it.
  return reinterpret_cast<void*>(address);
}

// A block of the device's memory, aligned to 256 bytes, that keeps the device alive. Running out
// throws kDevice. The size may not be 0.
schedule::Block AllocateOn(const std::shared_ptr<const Device>& device, size_t size);

}  // namespace gconv::cuda
