#include "backends/cuda/cuda_backend.h"
#include "base/error.h"

namespace gconv::cuda {
namespace {

[[noreturn]] void FailAbsent() {
  Fail(ErrorCode::kDevice,
       "this gconv was built without its CUDA backend: GCONV_CUDA was off, or the CUDA 13 Toolkit "
       "was not found. Build it again with -DGCONV_CUDA=ON and CUDA_HOME set, or run on the CPU.");
}

}  // namespace

std::unique_ptr<Backend> MakeBackend(int /*device*/, const Options& /*options*/) {
  FailAbsent();
}

std::vector<std::string> Architectures() {
  FailAbsent();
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

void SearchForLibrariesIn(const std::string& /*folder*/) {}

}  // namespace gconv::cuda
