#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

TEST(CudaAbsent, AskingForTheBackendSaysWhyItIsMissing) {
  EXPECT_TRUE(
      Fails(ErrorCode::kDevice, "built without its CUDA backend", [] { cuda::MakeBackend(0); }));
}

TEST(CudaAbsent, EveryOtherCudaTest) {
  GTEST_SKIP() << "GCONV_CUDA was off.";
}

}  // namespace
}  // namespace gconv::test
