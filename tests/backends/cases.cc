#include "tests/backends/cases.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/elements.h"
#include "base/format.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/backends/patterns.h"

namespace gconv::test {
namespace {

using prim::ElementwiseOp;
using prim::Reduction;
using prim::SlidingWindow;
using prim::expr::Apply;
using prim::expr::Value;
using Values = std::vector<Value>;

Value Given(Sketch& s, DType dtype, const std::vector<double>& values) {
  return s.Given(MakeArray(dtype, {std::ssize(values)}, values));
}

Value Joined(const Values& parts, size_t axis = 0) {
  return prim::expr::Concat(parts, axis);
}

// A range of ordinary floats, then the awkward ones.
Value Floats(Sketch& s, DType dtype) {
  std::vector<double> values = {0,   -0.0, 0.5,  1.5,  2.5,       -0.5,       1e-4, -1e-6,
                                1,   -1,   20,   -20,  88,        -87,        100,  -110,
                                3e4, -3e4, kNan, 1e-3, kInfinity, -kInfinity, 4,    -4};
  for (int i = -60; i < 60; ++i) {
    values.push_back(i * 0.0973);
  }
  return Given(s, dtype, values);
}

Values MapEach(std::initializer_list<ElementwiseOp> ops, const Values& operands) {
  Values results;
  for (const ElementwiseOp op : ops) {
    results.push_back(Apply(op, operands));
  }
  return results;
}

Values UnaryMaps(Sketch& s, DType dtype) {
  using enum ElementwiseOp;
  return MapEach({kNeg, kAbs, kSign, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kSin,
                  kCos, kTanh, kErf, kSigmoid},
                 {Floats(s, dtype)});
}

Values BinaryMaps(Sketch& s, DType dtype) {
  using enum ElementwiseOp;
  const Value y = Given(s, dtype, {0, 2, -3, 0.5, kInfinity, kNan});
  return MapEach({kAdd, kSub, kMul, kDiv, kRem, kPow, kMin, kMax, kEqual, kLess, kLessEqual},
                 {Floats(s, dtype), Reshape(y, {y.count(), 1})});
}

// Several operations a result, so that there are few kernels to compile.
Values IntegerMaps(Sketch& s, DType dtype) {
  const Value x = Given(s, dtype, {0, 1, -1, 7, -7, 127, -128, 100000, -0x1p31, -0x1p63});
  const Value y = Reshape(Given(s, dtype, {1, -1, 2, -3, 7, 127}), {6, 1});
  const auto bits = [](ElementwiseOp op, Value a, Value b) { return Apply(op, {a, b}); };
  return {(x + y) * (x - y) / y + Apply(ElementwiseOp::kRem, {x * y, y + y + y}) +
              Apply(ElementwiseOp::kRem, {x, y}),
          x / y + Apply(ElementwiseOp::kPow, {x, y}) +
              Apply(ElementwiseOp::kAbs, {-x}) * Apply(ElementwiseOp::kSign, {x}),
          Select(Less(x, y), bits(ElementwiseOp::kXor, Min(x, y), bits(ElementwiseOp::kAnd, x, y)),
                 bits(ElementwiseOp::kOr, Max(x, y), x))};
}

Values Reductions(Sketch& s, DType dtype) {
  const Value x = s.Input({3, 70, 5}, dtype, -9, 9);
  const std::array<size_t, 1> middle = {1};
  const std::array<size_t, 1> last = {2};
  return {
      Reduce(x, Reduction::kSum, middle), Reduce(x, Reduction::kProduct, last),
      Reduce(x, Reduction::kMin, middle), Reduce(x, Reduction::kMax, std::array<size_t, 2>{0, 2}),
      ArgReduce(x, Reduction::kMax, 1),   ArgReduce(x, Reduction::kMin, 2)};
}

Values WholeKernels(Sketch& s, DType dtype) {
  const SlidingWindow window = {{3, 2}, {1, 2}, {1, 1}, {1, 0}, {1, 1}};
  const Value image = s.Input({2, 3, 6, 7}, dtype);
  const Value rows = s.Input({5, 37}, dtype);
  return {MatMul(rows, s.Weight({37, 9}, dtype)),
          Conv(image, s.Weight({4, 3, 3, 2}, dtype), window, 1),
          Conv(image, s.Weight({6, 1, 3, 2}, dtype), window, 3),
          Pool(image, window, Reduction::kMax),
          Pool(image, window, Reduction::kSum),
          Softmax(rows, 1, false),
          Norm(rows, 1, s.Weight({37}, dtype), s.Weight({37}, dtype), {1e-5, true})};
}

Case ConvCase(const char* name, const Shape& x, int64_t features, int64_t groups,
              SlidingWindow window) {
  Shape weight = {features, x[1] / groups};
  weight.insert(weight.end(), window.sizes.begin(), window.sizes.end());
  return {name, [=, window = std::move(window)](Sketch& s) {
            return Values{Conv(s.Input(x), s.Weight(weight), window, groups)};
          }};
}

std::vector<Case> ElementwiseCases() {
  return {
      {"Casts",
       [](Sketch& s) {
         const Value x = Floats(s, kF32);
         const Value big = s.Given(MakeArray<int64_t>(kI64, {3}, {INT64_MAX, -300, (1 << 24) + 1}));
         return Values{Cast(x, kI64),
                       Cast(Cast(x, DType::kInt8), DType::kUInt64),
                       Cast(Cast(x, DType::kBool), kF32),
                       Cast(Cast(x * 1.0001, DType::kBFloat16), DType::kFloat64),
                       Cast(x, DType::kFloat16),
                       Cast(big, kF32)};
       }},
      {"Logic",
       [](Sketch& s) {
         const Value a = s.Input({4, 1, 9}, DType::kBool, 0, 2);
         const Value b = s.Input({5, 9}, DType::kBool, 0, 2);
         const Value mask =
             Apply(ElementwiseOp::kOr, {Apply(ElementwiseOp::kAnd, {a, Not(b)}), Equal(a, b)});
         return Values{mask, Select(mask, s.Input({9}), s.Weight({4, 5, 1}))};
       }},
      {"Scalars",
       [](Sketch& s) { return Values{s.Input({}) * s.Input({1, 1}) + 2, s.Input({}, kI64)}; }},
      {"GeluOfBiasedRows",
       [](Sketch& s) {
         const Value x = s.Input({67, 1100}, kF32, -6, 6) + s.Weight({1100});
         return Values{x * (Apply(ElementwiseOp::kErf, {x / std::numbers::sqrt2}) + 1) * 0.5};
       }},
      {"ShortRowsInAnotherOrder",
       [](Sketch& s) {
         const Value x = Reshape(s.Input({2, 130, 96}) + s.Weight({96}), {2, 130, 3, 32});
         return Values{Permute(x, {0, 2, 1, 3}) * 0.25, Permute(x, {3, 1, 0, 2})};
       }},
      {"ReshapeThatNeedsACopy",
       [](Sketch& s) {
         return Values{Reshape(Permute(s.Input({4, 6}) + s.Input({4, 1}), {1, 0}), {3, 8}) + 1};
       }},
      {"SlicesForwardsAndBackwards",
       [](Sketch& s) {
         const Value x = s.Input({7, 10});
         return Values{
             Slice(Slice(x, 0, 6, 3, -2), 1, 1, 3, 3) - Slice(Slice(x, 0, 0, 3), 1, 9, 3, -1),
             Slice(x * x, 0, 2, 2)};
       }},
      {"ConcatOfMixedLayouts",
       [](Sketch& s) {
         const Value x = Permute(s.Input({3, 4, 2}), {0, 2, 1});
         const Value filler = BroadcastTo(ScalarLike(x, 7), {3, 1, 4});
         return Values{Joined({x + 1, s.Input({3, 0, 4}), filler, s.Weight({3, 5, 4}), x}, 1)};
       }},
      {"OutputsThatRepeatOrAreInputs",
       [](Sketch& s) {
         const Value x = s.Input({5});
         const Value y = MatMul(x, s.Weight({5, 3}));
         return Values{x, y, y, Reshape(y, {3, 1}), y + 1, s.Weight({2})};
       }},
      {"ChainLongerThanOneKernel",
       [](Sketch& s) {
         Value x = s.Input({33});
         const Value step = s.Input({33});
         for (int i = 0; i < 40; ++i) {
           x = x * 0.5 + (i < 14 ? s.Input({33}) : step);
         }
         return Values{x};
       }},
      {"DivisionByZero",
       [](Sketch& s) { return Values{s.Input({3}, kI64, 1, 9) / Given(s, kI64, {1, 0, 2})}; },
       "integer division by zero"},
  };
}

std::vector<Case> DataCases() {
  return {
      {"Take",
       [](Sketch& s) {
         return Values{Take(s.Weight({50, 300}), s.Input({2, 40}, kI64, -50, 50), 0),
                       Take(s.Input({3, 7, 2}, DType::kInt8, -9, 9), s.Input({}, kI64, 0, 7), 1),
                       Take(s.Input({4, 6}, kI64, -9, 9), s.Input({9}, DType::kInt32, -6, 6), 1)};
       }},
      {"TakeAtConstantIndices",
       [](Sketch& s) {
         const Value x = Permute(s.Input({4, 3, 4, 2}), {1, 0, 3, 2});
         const auto at = [&](const Shape& indices) {
           return s.builder().Constant(MakeArray(kI64, {std::ssize(indices)}, indices));
         };
         return Values{Take(x, at({-1}), 0), Take(x, at({1, 2, 3}), 3), Take(x, at({0, 2}), 1),
                       Take(Reshape(x, {6, 16}), at({4, 5}), 0)};
       }},
      {"TakeOutOfRange",
       [](Sketch& s) { return Values{Take(s.Weight({5, 2}), Given(s, kI64, {4, 1e9, -5}), 0)}; },
       "index 1000000000 is out of range for an axis of size 5"},
      {"Put",
       [](Sketch& s) {
         const Value x = s.Input({6, 5});
         const Value indices = s.Input({2, 7}, kI64, -6, 6);
         const Value updates = s.Input({2, 7, 5});
         return Values{Put(x, indices, updates, std::nullopt),
                       Put(x * 2, indices, updates, Reduction::kSum),
                       Put(s.Input({4}, DType::kBool, 0, 2), s.Input({3}, kI64, 0, 4),
                           s.Input({3}, DType::kBool, 0, 2), std::nullopt)};
       }},
      {"ScansAndSorts",
       [](Sketch& s) {
         const Value ties = s.Input({3, 70, 2}, DType::kInt32, -9, 9);
         return Values{Scan(ties, Reduction::kSum, 1),
                       Scan(s.Input({2, 9}), Reduction::kProduct, 1), ArgSort(ties, 1, true),
                       ArgSort(Given(s, kF32, {2, kNan, -kInfinity, 2, kNan, 0}), 0, false)};
       }},
      {"Trigonometry",
       [](Sketch& s) {
         using enum ElementwiseOp;
         return MapEach({kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh},
                        {Floats(s, kF32)});
       }},
      {"ReductionsOfNan",
       [](Sketch& s) {
         const Value x = Reshape(Given(s, kF32, {1, kNan, 3, kNan, -kInfinity, 2, 2, 0}), {2, 4});
         const std::array<size_t, 1> last = {1};
         return Values{Reduce(x, Reduction::kMax, last), Reduce(x, Reduction::kMin, last),
                       ArgReduce(x, Reduction::kMax, 1),
                       Pool(Reshape(x, {1, 1, 8}), {{2}, {2}, {1}, {0}, {0}}, Reduction::kMax)};
       }},
      {"SumOfALongRow",
       [](Sketch& s) {
         return Values{
             Reduce(s.Input({300001}, kF32, 1, 2), Reduction::kSum, std::array<size_t, 1>{})};
       }},
      {"Softmax",
       [](Sketch& s) {
         const Value masked = Given(s, kF32, {1, -kInfinity, 3e4, 3e4, -kInfinity, -kInfinity});
         return Values{Softmax(s.Input({3, 1500}, kF32, -9, 9), 1, false),
                       Softmax(s.Input({2, 7, 3}, kF32, -99, 99), 1, true),
                       Softmax(Reshape(masked, {3, 2}), 1, false)};
       }},
      {"NormOfASum",
       [](Sketch& s) {
         const auto norm = [&](Value x) {
           const int64_t size = x.shape().back();
           return Norm(x, x.rank() - 1, s.Weight({size}, x.dtype()), s.Weight({size}, x.dtype()),
                       {1e-5, true});
         };
         const auto f64 = [&](const Shape& shape) { return s.Input(shape, DType::kFloat64); };
         const Value shared = s.Input({6, 37}) + s.Input({6, 37});
         return Values{norm(s.Weight({37}) + s.Input({2, 3, 37}) + s.Input({2, 3, 37})),
                       norm(s.Input({2, 4500}) + Flip(Slice(s.Input({2, 4600}), 1, 3, 4500), 0)),
                       norm(f64({4, 9}) + (f64({4, 9}) + f64({9}))),
                       norm(s.Input({4, 9}) + s.Input({4, 1})),
                       norm(shared),
                       shared};
       }},
      {"NormFarFromZero",
       [](Sketch& s) {
         const Value x = s.Input({4, 3, 130}, kF32, 19, 21);
         return Values{Norm(x, 2, s.Weight({130}), s.Weight({130}), {1e-12, true}),
                       Norm(x, 1, s.Weight({4, 1, 1}), ScalarLike(x, 0), {1e-5, false})};
       }},
  };
}

std::vector<Case> ProductCases() {
  return {
      {"MatMulByWeights",
       [](Sketch& s) {
         const Value x = s.Input({2, 35, 70});
         return Values{MatMul(x, s.Weight({70, 130})),
                       MatMul(x, Permute(s.Weight({90, 70}), {1, 0})),
                       MatMul(s.Weight({20, 35}), x)};
       }},
      {"MatMulOfHeads",
       [](Sketch& s) {
         const Value x = Reshape(s.Input({1, 19, 24}), {1, 19, 3, 8});
         const Value heads = Permute(x, {0, 2, 1, 3});
         return Values{MatMul(MatMul(heads, Permute(x, {0, 2, 3, 1})), heads)};
       }},
      {"MatMulOfOddShapes",
       [](Sketch& s) {
         const Value wide = s.Input({6, 12});
         return Values{MatMul(s.Input({5}), s.Input({5})), MatMul(s.Input({4, 1}), s.Input({1, 3})),
                       MatMul(s.Input({2, 1, 3, 4}), s.Input({5, 4, 2})),
                       MatMul(Slice(wide, 1, 1, 5), Slice(Slice(wide, 0, 4, 5, -1), 1, 0, 4, 3)),
                       MatMul(s.Input({3, 0}), s.Input({0, 2})) + s.Input({2})};
       }},
      ConvCase("ConvStem", {1, 3, 23, 21}, 16, 1, {{7, 7}, {2, 2}, {1, 1}, {3, 3}, {3, 3}}),
      ConvCase("ConvBlock", {2, 40, 9, 9}, 72, 1, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}),
      ConvCase("ConvOfManySquares", {1, 32, 12, 11}, 32, 1,
               {{3, 3}, {1, 1}, {1, 1}, {0, 2}, {1, 0}}),
      {"ConvOfAnInfinity",
       [](Sketch& s) {
         std::vector<double> image(size_t{32} * 10 * 10, 0.5);
         image[44] = kInfinity;
         return Values{Conv(s.Given(MakeArray(kF32, {1, 32, 10, 10}, image)),
                            s.Weight({32, 32, 3, 3}), {{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1)};
       }},
      ConvCase("ConvPointwise", {2, 20, 5, 6}, 7, 1, {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}),
      ConvCase("ConvShortcut", {1, 16, 7, 8}, 32, 1, {{1, 1}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}),
      ConvCase("ConvDepthwise", {2, 10, 8, 8}, 10, 10, {{3, 3}, {2, 1}, {1, 1}, {0, 1}, {1, 1}}),
      ConvCase("ConvGroupedAndDilated", {1, 6, 9, 10}, 9, 3,
               {{2, 3}, {1, 2}, {3, 2}, {4, 0}, {0, 5}}),
      ConvCase("Conv1d", {3, 4, 17}, 5, 1, {{4}, {3}, {1}, {2}, {1}}),
      ConvCase("Conv3d", {1, 2, 5, 4, 6}, 4, 2,
               {{2, 3, 2}, {1, 1, 2}, {2, 1, 1}, {1, 1, 0}, {0, 1, 1}}),
      {"ConvWithComputedWeights",
       [](Sketch& s) {
         return Values{
             Conv(s.Input({1, 3, 6}), s.Input({2, 3, 3}) * 2, {{3}, {1}, {1}, {0}, {0}}, 1)};
       }},
      {"ResidualBlock",
       [](Sketch& s) {
         const SlidingWindow window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
         const auto layer = [&](Value x) {
           return Conv(x, s.Weight({8, 8, 3, 3}), window, 1) + s.Weight({8, 1, 1});
         };
         const auto relu = [](Value x) { return Max(x, ScalarLike(x, 0)); };
         const Value x = Pool(s.Input({2, 8, 7, 7}), window, Reduction::kMax);
         return Values{relu(layer(relu(layer(x))) + x)};
       }},
      {"PoolsOfEachRank",
       [](Sketch& s) {
         return Values{
             Pool(s.Input({2, 3, 11}), {{3}, {2}, {2}, {1}, {3}}, Reduction::kSum),
             Pool(s.Input({1, 2, 4}), {{2}, {1}, {1}, {3}, {0}}, Reduction::kMax),
             Pool(s.Input({1, 2, 4, 5, 6}, DType::kInt8, -99, 99),
                  {{2, 2, 3}, {2, 1, 2}, {1, 2, 1}, {0, 1, 1}, {1, 0, 1}}, Reduction::kMax)};
       }},
  };
}

std::vector<Case> AllCases() {
  std::vector<Case> cases;
  for (const auto& group : {ElementwiseCases(), DataCases(), ProductCases(), DecoderCases()}) {
    cases.insert(cases.end(), group.begin(), group.end());
  }
  for (const Pattern& pattern : Patterns()) {
    cases.push_back(pattern.test_case);
  }
  const auto add = [&](const char* name, Values (*build)(Sketch&, DType),
                       std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) {
      cases.push_back(
          {Format("{}_{}", name, DTypeName(dtype)), [=](Sketch& s) { return build(s, dtype); }});
    }
  };
  using enum DType;
  add("UnaryMaps", UnaryMaps, {kFloat32, kFloat64});
  add("BinaryMaps", BinaryMaps, {kFloat32, kFloat16});
  add("IntegerMaps", IntegerMaps, {kInt8, kInt32, kInt64, kUInt8, kUInt64});
  add("Reductions", Reductions, {kFloat32, kInt32});
  add("WholeKernels", WholeKernels, {kFloat32, kFloat64, kFloat16, kBFloat16});
  return cases;
}

}  // namespace

const std::vector<Case>& BackendCases() {
  static const std::vector<Case> cases = AllCases();
  return cases;
}

}  // namespace gconv::test
