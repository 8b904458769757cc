#include "backends/cuda/driver/driver.h"

#include <array>
#include <numeric>
#include <string>
#include <string_view>

#include "backends/cuda/cuda_backend.h"
#include "base/error.h"
#include "base/ranges.h"

namespace gconv::cuda {
namespace {

constexpr const char* kDriver = "libcuda.so.1";
constexpr std::string_view kInstallDriver =
    "Install NVIDIA's driver, release 525 or later (in a container, pass the GPU in), or run on "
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
    {CUDA_ERROR_NOT_INITIALIZED,
     "CUDA does not work in a process that was forked after CUDA started. Start workers with "
     "\"spawn\" or \"forkserver\"."},
});

SharedLibrary LoadDriver() {
  return {std::array{std::string(kDriver)}, kInstallDriver};
}

// It is asked apart from the table, since an old driver lacks some of that.
int DriverVersion() {
  int version = 0;
  Function<decltype(cuDriverGetVersion)>(LoadDriver(), "cuDriverGetVersion").Unchecked(&version);
  return version;
}

std::string VersionText(int version) {
  return Format("{}.{}", version / 1000, version % 1000 / 10);
}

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
  static const DriverApi* const api = new DriverApi{LoadDriver()};
  return *api;
}

// The toolkit's stub gives no version, and is left for cuInit to report.
void RequireNewDriver() {
  if (const int version = DriverVersion(); version > 0 && version / 1000 < kOldestVersion) {
    Fail(ErrorCode::kDevice, "the NVIDIA driver supports CUDA {}, and gconv needs {}. {}",
         VersionText(version), kOldestVersion, kInstallDriver);
  }
}

Installation DriverInstallation() {
  RequireNewDriver();
  return {"CUDA " + VersionText(DriverVersion()), Driver().library.path()};
}

void StartDriver() {
  RequireNewDriver();
  Driver().initialize(0);
}

int CurrentDevice() {
  // Nothing has chosen a GPU unless it has loaded the driver and made a context current.
  if (!SharedLibrary::IsLoaded(kDriver)) {
    return 0;
  }
  RequireNewDriver();
  CUdevice device = 0;
  return Driver().get_current_device.Unchecked(&device) == CUDA_SUCCESS ? device : 0;
}

std::vector<int> UsableVersions() {
  int newest = kNewestVersion;
  try {
    newest = DriverVersion() / 1000 == kOldestVersion ? kOldestVersion : newest;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): NVRTC needs no driver.
  }
  std::vector<int> versions(newest - kOldestVersion + 1);
  std::iota(versions.rbegin(), versions.rend(), kOldestVersion);
  return versions;
}

std::vector<std::string> UsableNames(std::string_view library) {
  return MapTo<std::string>(UsableVersions(),
                            [&](int major) { return Format("{}.so.{}", library, major); });
}

}  // namespace gconv::cuda
