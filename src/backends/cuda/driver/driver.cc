#include "backends/cuda/driver/driver.h"

#include <array>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gconv::cuda {
namespace {

constexpr std::string_view kInstallDriver =
    "Install NVIDIA's driver, release 580 or later (in a container, pass the GPU in), or run on "
    "the CPU.";

struct Remedy {
  CUresult status;
  std::string_view text;
};

constexpr auto kRemedies = std::to_array<Remedy>({
    {CUDA_ERROR_STUB_LIBRARY,
     "The libcuda.so.1 that was loaded is the toolkit's stub, not a driver: take its `stubs` "
     "folder off LD_LIBRARY_PATH."},
    {CUDA_ERROR_NO_DEVICE,
     "Check that nvidia-smi lists a GPU, and CUDA_VISIBLE_DEVICES allows it."},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
     "The driver's library and its kernel module differ: restart the machine if it was upgraded."},
    {CUDA_ERROR_DEVICE_UNAVAILABLE, "Another process has the GPU to itself: choose another GPU."},
    {CUDA_ERROR_OUT_OF_MEMORY, "Free some of the GPU's memory, or choose another GPU."},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA cannot be used again until the process is restarted."},
});

}  // namespace

template <>
void ThrowFailure(const char* function, CUresult status) {
  const char* description = nullptr;
  Driver().get_error_string.Unchecked(status, &description);
  std::string message = Format("{} failed with CUDA error {} ({}).", function,
                               static_cast<int>(status), description ? description : "unknown");
  for (const Remedy& remedy : kRemedies) {
    if (remedy.status == status) {
      message += Format(" {}", remedy.text);
    }
  }
  throw Error(ErrorCode::kDevice, message);
}

const DriverApi& Driver() {
  // Never destroyed, since memory may be released while the process exits.
  static const DriverApi* const api =
      new DriverApi{SharedLibrary(std::array{std::string("libcuda.so.1")}, kInstallDriver)};
  return *api;
}

void StartDriver() {
  int version = 0;
  Driver().get_version(&version);
  // A cubin loads on any driver of its toolkit's major version.
  if (version / 1000 < CUDA_VERSION / 1000) {
    Fail(ErrorCode::kDevice, "the NVIDIA driver supports CUDA {}.{}, and gconv needs {}. {}",
         version / 1000, version % 1000 / 10, CUDA_VERSION / 1000, kInstallDriver);
  }
  Driver().initialize(0);
}

}  // namespace gconv::cuda
