#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

TEST(CudaAbsent, AskingForTheBackendSaysWhyItIsMissing) {
  EXPECT_TRUE(
      Fails(ErrorCode::kDevice, "built without its CUDA backend", [] { cuda::MakeBackend(0); }));
}

TEST(CudaAbsent, TheSurveySaysSoToo) {
  const cuda::Survey survey = cuda::SurveyMachine();
  EXPECT_TRUE(survey.gpus.empty());
  EXPECT_NE(survey.components.at(0).problem.find("-DGCONV_CUDA=ON"), std::string::npos);
}

}  // namespace
}  // namespace gconv::test
