#include "backends/cuda/shared_bytes.h"

#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/memory.h"

namespace gconv::cuda {
namespace {

// Waits until the bytes are written, and returns their device.
std::shared_ptr<const Device> Await(const SharedBytes& bytes) {
  auto device = bytes.owner ? bytes.owner : std::make_shared<const Device>(bytes.device);
  if (bytes.writer) {
    const Device::Scope scope(*device);
    Driver().synchronize(static_cast<CUstream>(*bytes.writer));
  }
  return device;
}

}  // namespace

Storage Download(const SharedBytes& bytes) {
  if (bytes.size == 0) {
    return {};
  }
  Await(bytes);
  // Not the owner's stream, which another thread may be capturing.
  const Device device(bytes.device);
  const Device::Scope scope(device);
  return Storage::Build(bytes.size, [&](std::span<std::byte> target) {
    device.Read(AddressOf(bytes.memory), target);
  });
}

schedule::Memory Lend(const SharedBytes& bytes, Stream reader) {
  const auto release = [device = Await(bytes), memory = bytes.memory, reader](const void*) {
    const Device::Scope scope(*device, std::nothrow);
    Driver().synchronize.Unchecked(static_cast<CUstream>(reader));
  };
  return {bytes.memory.get(), release};
}

}  // namespace gconv::cuda
