// What goes into a library's call with a matmul or a convolution, and what follows if that fails.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <random>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/backends/cases.h"

namespace gconv::test {
namespace {

using prim::ElementwiseOp;
using prim::expr::Apply;
using prim::expr::Value;
using standin::ReadCounters;
// Takes the product, a bias and a residual.
using Tail = std::function<Value(Value, Value, Value)>;

Value Rectified(Value x) {
  return Max(x, ScalarLike(x, 0));
}

Value GeluWith(Value x, double cubic) {
  const Value wide = Widen(x);
  const Value cube = Apply(ElementwiseOp::kPow, {wide, ScalarLike(wide, 3)});
  const Value inner = (wide + cube * cubic) * std::sqrt(2 / std::numbers::pi);
  return Cast(wide * 0.5 * (Apply(ElementwiseOp::kTanh, {inner}) + 1), x.dtype());
}

const Tail kWhole = [](Value y, Value bias, Value residual) {
  return Rectified(residual + (y + bias));
};

// Without `convolves` it is a matmul, which is too large for the backend's own kernels.
Value LayerWith(const Tail& tail, bool convolves,
                const std::function<Value(const Shape&)>& operand) {
  if (!convolves) {
    return tail(MatMul(operand({40, 32}), operand({32, 48})), operand({48}), operand({40, 48}));
  }
  const auto image = [&] { return Permute(operand({1, 6, 7, 16}), {0, 3, 1, 2}); };
  const prim::SlidingWindow same = {{1, 3}, {1, 1}, {1, 1}, {0, 1}, {0, 1}};
  const Value y = Conv(image(), operand({16, 16, 1, 3}), same, 1);
  return Permute(tail(y, operand({16, 1, 1}), image()), {0, 2, 3, 1});
}

// Multiples of 1/128 below a half. Their products add up exactly in f32, so that a tail which
// rounds gives the same result in any order of summation.
Array OnAGrid(DType dtype, const Shape& shape) {
  std::mt19937 random(ElementCount(shape));
  std::vector<double> values(ElementCount(shape));
  std::ranges::generate(values, [&] { return static_cast<double>(random() % 64) / 128; });
  return MakeArray(dtype, shape, values);
}

// Checks the results, and returns how many calls a steady run makes besides packing a weight.
int64_t CallsFor(const Tail& tail, DType dtype, bool convolves = false) {
  const Case test_case = {"", [=](Sketch& s) {
                            // No sum nearly cancels: the operands are positive, and each bias is
                            // either so or far below 0.
                            return std::vector{LayerWith(tail, convolves, [&](const Shape& shape) {
                              std::vector<double> bias(shape[0]);
                              std::ranges::generate(bias, [i = 0]() mutable {
                                return ++i % 3 == 0 ? -20.0 - i : i / 8.0;
                              });
                              return shape.size() % 2 == 1
                                         ? s.builder().Constant(MakeArray(dtype, shape, bias))
                                         : s.Given(OnAGrid(dtype, shape));
                            })};
                          }};
  const int64_t before = ReadCounters().calls;
  CheckCase(*cuda::MakeBackend(0), test_case);
  constexpr int kRuns = 3;  // The first may also try its ReLU.
  return (ReadCounters().calls - before) / kRuns - (convolves ? 1 : 0);
}

TEST(CudaEpilogue, BiasResidualAndReluAreOneCall) {
  const std::vector<Tail> tails = {
      kWhole, [](Value y, Value bias, Value) { return bias + y; },
      [](Value y, Value bias, Value) { return Cast(Rectified(Widen(y) + Widen(bias)), y.dtype()); },
      [](Value y, Value bias, Value residual) { return y + residual + bias; }};
  for (const Tail& tail : tails) {
    EXPECT_EQ(CallsFor(tail, kF32), 1);
    EXPECT_EQ(CallsFor(tail, kF32, /*convolves=*/true), 1);
  }
}

TEST(CudaEpilogue, OnlyTheTanhGeluInHalfPrecisionIsFused) {
  const auto gelu = [](double cubic) -> Tail {
    return [=](Value y, Value, Value residual) { return GeluWith(y + residual, cubic); };
  };
  EXPECT_EQ(CallsFor(gelu(0.044715), DType::kFloat16), 1);
  EXPECT_EQ(CallsFor(gelu(0.045), DType::kFloat16), 2);
  EXPECT_EQ(CallsFor(gelu(0.044715), kF32), 2);
}

TEST(CudaEpilogue, NearMissesKeepTheirOwnKernel) {
  const std::vector<Tail> tails = {
      [](Value y, Value bias, Value residual) { return Rectified(y + bias) + residual; },
      [](Value y, Value bias, Value) { return Max(y + bias, ScalarLike(y, 1)); },
      [](Value y, Value bias, Value) { return y + bias + bias; },
      [](Value y, Value bias, Value) { return y - bias; },
      [](Value y, Value bias, Value) { return Rectified(y + bias) * 2; },
      [](Value y, Value bias, Value) { return y + bias + y; },
      [](Value y, Value bias, Value) { return Cast(Cast(y + bias, DType::kFloat16), kF32); }};
  for (const Tail& tail : tails) {
    EXPECT_EQ(CallsFor(tail, kF32), 2);
    EXPECT_EQ(CallsFor(tail, kF32, /*convolves=*/true), 2);
  }
}

TEST(CudaEpilogue, AnAlgorithmThatFailsOrIsMissingHasASuccessor) {
  for (const auto& [failures, calls] : {std::pair(1, 1), {2, 2}}) {
    const Setting setting("CUDA_STANDIN_BLAS_FAILURES", failures);
    EXPECT_EQ(CallsFor(kWhole, kF32), calls);
  }
  const Setting algorithms("CUDA_STANDIN_BLAS_ALGORITHMS", 0);
  EXPECT_EQ(CallsFor(kWhole, kF32), 2);
}

TEST(CudaEpilogue, ANanSurvivesALibraryWhoseReluDropsIt) {
  const Setting relu("CUDA_STANDIN_RELU_KEEPS_NAN", 0);
  for (const bool convolves : {false, true}) {
    const auto backend = cuda::MakeBackend(0);
    prim::expr::Builder builder;
    std::vector<schedule::Memory> inputs;
    const Value result = LayerWith(kWhole, convolves, [&](const Shape& shape) {
      const std::vector<double> values(ElementCount(shape), shape.size() % 2 == 1 ? 1 : NAN);
      inputs.push_back(backend->Upload(MakeArray(kF32, shape, values).data));
      return builder.Input({kF32, shape});
    });
    const auto executable =
        backend->Compile(MakeSchedule(builder.Finish({&result, 1}), backend->preferences()));
    for (int run = 0; run < 2; ++run) {
      const Storage bytes = backend->Download(executable->Run(inputs)[0], 4 * result.count());
      EXPECT_THAT(ToVector<double>({kF32, result.shape(), bytes}), testing::Each(testing::IsNan()));
    }
  }
}

}  // namespace
}  // namespace gconv::test
