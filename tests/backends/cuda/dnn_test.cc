// Convolution by cuDNN, and the stand-in for cuDNN.

#include <array>
#include <memory>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/convolution.h"
#include "backends/cuda/cuda_backend.h"
#include "base/elements.h"
#include "prim/compute.h"
#include "prim/layout.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/backends/cases.h"
#include "tests/support/errors.h"

namespace gconv::test {
namespace {

using prim::expr::Value;
using standin::ReadCounters;
using testing::Each;
using testing::ElementsAre;

const prim::SlidingWindow kThreeByThree = {{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};

// How many times each run of the case calls cuDNN.
int64_t CudnnCalls(const Case& test_case) {
  constexpr int kRuns = 3;
  const int64_t before = ReadCounters().cudnn_calls;
  CheckCase(*cuda::MakeBackend(0), test_case);
  return (ReadCounters().cudnn_calls - before) / kRuns;
}

Case Layer(DType dtype) {
  return {"", [=](Sketch& s) {
            const Value x = s.Input({2, 16, 6, 7}, dtype);
            return std::vector{Conv(x, s.Weight({24, 16, 3, 3}, dtype), kThreeByThree, 1)};
          }};
}

TEST(CudaConvolution, CudnnTakesEveryFloat) {
  for (const DType dtype : {kF32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    EXPECT_EQ(CudnnCalls(Layer(dtype)), 1) << DTypeName(dtype);
  }
}

TEST(CudaConvolution, ItIsUnfoldedIfCudnnDeclines) {
  const Setting plans("CUDA_STANDIN_CUDNN_PLANS", 0);
  EXPECT_EQ(CudnnCalls(Layer(kF32)), 0);
}

TEST(CudaConvolution, APlanThatFailsHasASuccessor) {
  const auto fail = [](int times) {
    const Setting failures("CUDA_STANDIN_CUDNN_FAILURES",
                           static_cast<int>(ReadCounters().cudnn_executions) + times);
    return CudnnCalls(Layer(kF32));
  };
  EXPECT_EQ(fail(1), 1);
  EXPECT_EQ(fail(1000), 0);
}

Case Attends(DType dtype, int64_t groups) {
  return {"", [=](Sketch& s) {
            const auto heads = [&](int64_t length, int64_t count) {
              return Permute(s.Input({1, length, count, 64}, dtype), {0, 2, 1, 3});
            };
            const std::array operands = {heads(70, 4), heads(90, groups), heads(90, groups)};
            const prim::Attention attention = {{{prim::ScoreMod::Kind::kScale, 0.3}}};
            return std::vector{s.builder().Add(attention, operands, {dtype, {1, 4, 70, 64}})};
          }};
}

TEST(CudaAttention, CudnnTakesOverOnlyAfterMuchWork) {
  const auto calls = [](const Case& test_case) {
    const int64_t before = ReadCounters().cudnn_calls;
    CheckCase(*cuda::MakeBackend(0), test_case);
    return ReadCounters().cudnn_calls - before;
  };
  EXPECT_EQ(calls(Attends(DType::kBFloat16, 4)), 0);
  const Setting soon("GCONV_CUDA_UPGRADE_AFTER", 0);
  EXPECT_EQ(calls(Attends(DType::kBFloat16, 4)), 2) << "all runs but the first";
  EXPECT_EQ(calls(Attends(DType::kFloat16, 2)), 2);
  EXPECT_EQ(calls(Attends(kF32, 4)), 0);
  const Setting failures("CUDA_STANDIN_CUDNN_FAILURES", 1000);
  EXPECT_EQ(calls(Attends(DType::kBFloat16, 4)), 0);
}

TEST(CudaLibraries, BackendsShareTheHandles) {
  const Case both = {"", [](Sketch& s) {
                       return std::vector{Layer(kF32).build(s)[0],
                                          MatMul(s.Input({64, 64}), s.Input({64, 64}))};
                     }};
  const auto first = cuda::MakeBackend(0);
  CheckCase(*first, both);
  CheckCase(*cuda::MakeBackend(0), both);
  EXPECT_EQ(ReadCounters().handles, 2);
}

TEST(CudaConvolution, AlignmentIsPartOfAPlan) {
  const Case shifted = {
      "", [](Sketch& s) {
        const Value flat = s.Input({8 * 5 * 5 + 1});
        const Value weight = s.Weight({8, 8, 3, 3});
        std::vector<Value> results;
        for (const int64_t start : {0, 1}) {
          const Value x = Reshape(Slice(flat, 0, start, 200), {1, 5, 5, 8});
          results.push_back(Conv(Permute(x, {0, 3, 1, 2}), weight, kThreeByThree, 1));
        }
        return results;
      }};
  EXPECT_EQ(CudnnCalls(shifted), 2);
}

// A layer big enough that cuDNN's first choices use tensor cores. Its weights are all 1.
schedule::Schedule WideLayer() {
  static const Array weight = MakeArray(kF32, {64, 64, 3, 3}, std::vector(64UL * 64 * 9, 1.0));
  prim::expr::Builder builder;
  const Value x = builder.Input({kF32, {1, 64, 30, 30}});
  return schedule::MakeSchedule(
      builder.Finish(std::vector{Conv(x, builder.Constant(weight), kThreeByThree, 1)}));
}

TEST(CudaConvolution, ExecutablesSharePlansAndPackedWeights) {
  const auto backend = cuda::MakeBackend(0);
  const auto first = backend->Compile(WideLayer());
  const standin::Counters before = ReadCounters();
  const auto second = backend->Compile(WideLayer());
  EXPECT_EQ(ReadCounters().cudnn_plans, before.cudnn_plans);
  EXPECT_EQ(ReadCounters().bytes_in_use, before.bytes_in_use);
}

TEST(CudaConvolution, Tf32IsUsedOnlyOnRequest) {
  constexpr double kBeyondTf32 = 1 + 0x1p-12;
  const auto run = [&](const cuda::Options& options) {
    const auto backend = cuda::MakeBackend(0, options);
    const Array x = MakeArray(kF32, {64, 30, 30}, std::vector(64UL * 30 * 30, kBeyondTf32));
    const auto outputs = backend->Compile(WideLayer())->Run(std::vector{backend->Upload(x.data)});
    return ToVector<double>({kF32, {100}, backend->Download(outputs[0], 400)});
  };
  EXPECT_THAT(run({.tf32_matmuls = true}), Each(64 * 9 * kBeyondTf32));
  EXPECT_THAT(run({.tf32_convolutions = true}), Each(64 * 9));
}

// Plants bugs in the use of a plan: two channels of three positions, by one filter of two taps.
class StandinDnn : public testing::Test {
 protected:
  cuda::Address Upload(const std::vector<float>& values) {
    memories.push_back(resources.pool.TakeFresh(values.size() * sizeof(float)));
    resources.device->Write(cuda::AddressOf(memories.back()), std::as_bytes(std::span(values)));
    return cuda::AddressOf(memories.back());
  }

  std::vector<float> Result() const {
    std::vector<float> values(2);
    resources.device->Read(operands.output, std::as_writable_bytes(std::span(values)));
    return values;
  }

  testing::AssertionResult IsRefused() const {
    return Fails(ErrorCode::kDevice, "cudnnBackendExecute failed",
                 [&] { command.enqueue(operands); });
  }

  cuda::Resources resources{0};
  cuda::Device::Scope scope{*resources.device};
  std::vector<schedule::Memory> memories;
  schedule::Step step = {
      .kernel = prim::Conv{{{2}, {1}, {1}, {0}, {0}}, 1},
      .inputs = {{.dtype = kF32, .shape = {1, 2, 3}}, {.dtype = kF32, .shape = {1, 2, 2}}},
      .output = {.dtype = kF32, .shape = {1, 1, 2}}};
  cuda::Command command = cuda::ConvolveWithCudnn(step, 0, resources).value();
  cuda::Operands operands = {
      .inputs = {Upload({1, 2, 3, 4, 5, 6}), Upload({1, 10, 100, 1000})},
      .output = Upload({0, 0}),
      .workspace = Upload(std::vector<float>(command.workspace_size / sizeof(float) + 1))};
};

TEST_F(StandinDnn, ItCorrelatesByTheStridesGiven) {
  command.enqueue(operands);
  EXPECT_THAT(Result(), ElementsAre(4321, 6543));
}

TEST_F(StandinDnn, ATensorThatIsTooShortIsRefused) {
  operands.inputs[0] = Upload({1, 2, 3, 4, 5});
  EXPECT_TRUE(IsRefused());
}

TEST_F(StandinDnn, ATensorAlignedLessThanPromisedIsRefused) {
  operands.output = Upload({0, 0, 0}) + sizeof(float);
  EXPECT_TRUE(IsRefused());
}

}  // namespace
}  // namespace gconv::test
