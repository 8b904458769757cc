#include "backends/cpu/elementwise_loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include <gtest/gtest.h>

#include "base/elements.h"
#include "prim/evaluate_elementwise.h"

namespace gconv::cpu {
namespace {

using prim::ElementwiseOp;

// What a vectorised loop gives, and what its definition does. Every NaN is the same number.
std::array<std::vector<double>, 2> BothWays(ElementwiseOp op, const Array& x, const Array& y,
                                            DType to) {
  const auto run = [&](auto map) {
    const int64_t count = ElementCount(x.shape);
    const Storage bytes = Storage::Build(ByteCount(to, count), [&](std::span<std::byte> result) {
      map(op, x.dtype, to, count, {x.data.bytes().data(), y.data.bytes().data()}, result.data());
    });
    std::vector<double> values = ToVector<double>({to, x.shape, bytes});
    std::ranges::replace_if(values, [](double value) { return std::isnan(value); }, 1e300);
    return values;
  };
  return {run(ApplyElementwise), run(prim::EvaluateElementwise)};
}

void ExpectSameCast(const Array& source, DType to) {
  const auto [actual, expected] = BothWays(ElementwiseOp::kCast, source, source, to);
  EXPECT_TRUE(actual == expected) << DTypeName(source.dtype) << " to " << DTypeName(to);
}

Array Vector(DType dtype, const std::vector<double>& values) {
  return MakeArray(dtype, {std::ssize(values)}, values);
}

constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat64, DType::kUInt8,
                                DType::kInt8,    DType::kInt32,   DType::kInt64};

TEST(ApplyElementwise, ConvertsEveryHalfPrecisionFloatAndRoundsEveryTie) {
  std::vector<int64_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    const Array all = {half, {1 << 16}, MakeArray(DType::kUInt16, {1 << 16}, bits).data};
    ExpectSameCast(all, DType::kFloat32);
    const std::vector<double> values = ToVector<double>(all);
    std::vector<double> between = {65519.99, 65520, 1e5, 3.4e38, 1e-30};
    for (size_t i = 1; i < values.size(); ++i) {
      for (const double part : {0.0, 0.499, 0.5, 0.501}) {
        between.push_back(std::lerp(values[i - 1], values[i], part));
      }
    }
    ExpectSameCast(MakeArray(DType::kFloat32, {std::ssize(between)}, between), half);
  }
}

TEST(ApplyElementwise, CastsAsTheInterpreterDoesInRangeAndOut) {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{
           {0, -0.9, 1.9, 127, 128, -129, 255.5, 256, 16777217, -2147483520},
           {1, 2147483648, -3e9, 1e19, -1e30, NAN, HUGE_VAL}}) {
    for (const DType to : kDTypes) {
      ExpectSameCast(Vector(DType::kBool, values), to);
      ExpectSameCast(Vector(to, values), DType::kBool);
      for (const DType from : kDTypes) {
        ExpectSameCast(Vector(from, values), to);
      }
    }
  }
}

TEST(ApplyElementwise, ExactOperationsMatchTheInterpreterOnEveryPairOfCorners) {
  const std::vector<double> corners = {0,   -1,  0.5,     1.5,    -2.5,   127, -128,
                                       255, 3e9, -0x1p31, 0x1p62, 0x1p63, NAN, -HUGE_VAL};
  std::vector<double> left;
  std::vector<double> right;
  for (const double corner : corners) {
    left.insert(left.end(), corners.size(), corner);
    right.insert(right.end(), corners.begin(), corners.end());
  }
  using enum ElementwiseOp;
  for (const DType dtype : kDTypes) {
    std::vector ops = IsFloat(dtype) ? std::vector{kDiv, kSqrt, kFloor, kCeil, kRound}
                                     : std::vector{kAnd, kOr, kXor};
    ops.insert(ops.end(),
               {kNeg, kAbs, kSign, kAdd, kSub, kMul, kMin, kMax, kEqual, kLess, kLessEqual});
    for (const ElementwiseOp op : ops) {
      const auto [actual, expected] = BothWays(op, Vector(dtype, left), Vector(dtype, right),
                                               InfoOf(op).returns_bool ? DType::kBool : dtype);
      EXPECT_EQ(actual, expected) << InfoOf(op).name << " on " << DTypeName(dtype);
    }
  }
}

TEST(ApplyElementwise, TranscendentalFunctionsAreCloseOverEveryMagnitude) {
  // Apart, since one large angle sends all its neighbours to the interpreter.
  std::array<std::vector<double>, 2> samples = {{{0, 1, -1}, {NAN, HUGE_VAL, -HUGE_VAL}}};
  for (uint64_t bits = 1; bits <= UINT32_MAX; bits += 40009) {
    const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
    samples[std::fabs(x) < 1e6 ? 0 : 1].push_back(x);
  }
  for (int quarter = 1; quarter < 600000; quarter += 1 + quarter / 100) {
    samples[0].push_back(quarter * std::numbers::pi / 2);
  }
  using enum ElementwiseOp;
  for (const ElementwiseOp op : {kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTanh, kErf, kSigmoid}) {
    for (const std::vector<double>& values : samples) {
      const Array x = Vector(DType::kFloat32, values);
      const auto [actual, expected] = BothWays(op, x, x, x.dtype);
      for (size_t i = 0; i < values.size(); ++i) {
        ASSERT_TRUE(actual[i] == expected[i] ||
                    std::fabs(actual[i] - expected[i]) < 5e-7 * std::fabs(expected[i]) + 1e-37)
            << InfoOf(op).name << " of " << values[i] << " is off by " << actual[i] - expected[i];
      }
    }
  }
}

}  // namespace
}  // namespace gconv::cpu
