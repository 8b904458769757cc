#include "backends/cuda/cuda_backend.h"
#include "base/error.h"

namespace gconv::cuda {
namespace {

constexpr const char* kAbsent =
    "this gconv was built without its CUDA backend. Build it again with -DGCONV_CUDA=ON, or run on "
    "the CPU.";

[[noreturn]] void FailAbsent() {
  Fail(ErrorCode::kDevice, "{}", kAbsent);
}

}  // namespace

std::unique_ptr<Backend> MakeBackend(int /*device*/, const Options& /*options*/) {
  FailAbsent();
}

std::vector<std::string> Architectures() {
  FailAbsent();
}

int CurrentDevice() {
  return 0;
}

Survey SurveyMachine() {
  return {.components = {{.name = "backend", .problem = kAbsent}}};
}

std::vector<StoredKernel> Precompile(std::span<const schedule::Schedule> /*schedules*/,
                                     const std::string& /*architecture*/) {
  FailAbsent();
}

void Upload(int /*device*/, std::span<const Transfer> /*transfers*/) {
  FailAbsent();
}

Storage Download(const SharedBytes& /*bytes*/) {
  FailAbsent();
}

schedule::Memory Lend(const SharedBytes& /*bytes*/, Stream /*reader*/) {
  FailAbsent();
}

void SearchForLibrariesIn(const std::string& /*site_packages*/) {}

}  // namespace gconv::cuda
