// Finds the driver, the GPUs and the libraries, as a session would.

#include <array>
#include <functional>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/blas.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/cuda/driver/dnn.h"
#include "base/error.h"

namespace gconv::cuda {
namespace {

Survey::Component FindComponent(std::string name, const std::function<Installation()>& find) {
  try {
    auto [version, path] = find();
    return {.name = std::move(name), .version = std::move(version), .path = std::move(path)};
  } catch (const Error& error) {
    return {.name = std::move(name), .problem = error.what()};
  }
}

Survey::Gpu DescribeGpu(int number, bool has_nvrtc) {
  const CUdevice device = FindDevice(number);
  std::array<char, 256> name = {};
  Driver().get_name(name.data(), name.size(), device);
  Survey::Gpu gpu = {name.data(), Format("sm_{}", ArchitectureOf(device))};
  Driver().get_total_memory(&gpu.bytes, device);
  try {
    if (has_nvrtc) {
      ChooseTarget(ArchitectureOf(device));
    }
  } catch (const Error& error) {
    gpu.problem = error.what();
  }
  return gpu;
}

}  // namespace

Survey SurveyMachine() {
  Survey::Component driver = FindComponent("driver", DriverInstallation);
  const Survey::Component nvrtc = FindComponent("NVRTC", NvrtcInstallation);
  std::vector<Survey::Gpu> gpus;
  try {
    for (int number = 0, count = static_cast<int>(Architectures().size()); number < count;
         ++number) {
      gpus.push_back(DescribeGpu(number, nvrtc.problem.empty()));
    }
  } catch (const Error& error) {
    driver.problem = error.what();
  }
  Survey::Component dnn = FindComponent("cuDNN", Dnn::Find);
  dnn.is_optional = true;
  return {gpus, {driver, nvrtc, FindComponent("cuBLASLt", Blas::Find), dnn}};
}

}  // namespace gconv::cuda
