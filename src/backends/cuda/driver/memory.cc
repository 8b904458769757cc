#include "backends/cuda/driver/memory.h"

#include "base/error.h"

namespace gconv::cuda {
namespace {

double Mebibytes(size_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

}  // namespace

schedule::Block AllocateOn(const std::shared_ptr<const Device>& device, size_t size) {
  Address address = 0;
  const CUresult status = Driver().allocate.Unchecked(&address, size);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t available = 0;
    size_t total = 0;
    Driver().get_memory(&available, &total);
    Fail(ErrorCode::kDevice,
         "cuda:{} is out of memory: {:.1f} MiB more are needed, and {:.1f} of {:.1f} are free. "
         "Use smaller inputs, free some of the GPU's memory, or choose another GPU.",
         device->number(), Mebibytes(size), Mebibytes(available), Mebibytes(total));
  }
  if (status != CUDA_SUCCESS) {
    ThrowFailure("cuMemAlloc", status);
  }
  return {Pointer(address), [device](void* pointer) {
            const Device::Scope scope(*device, std::nothrow);
            // Queued work may still use the memory, and cuMemFree does not promise to wait.
            const std::scoped_lock lock(device->capture_mutex());
            Driver().synchronize.Unchecked(device->stream());
            Driver().free.Unchecked(AddressOf(pointer));
          }};
}

}  // namespace gconv::cuda
