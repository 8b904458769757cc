#include "tests/backends/patterns.h"

#include <array>
#include <limits>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::test {
namespace {

using prim::ElementwiseOp;
using prim::Reduction;
using prim::expr::Apply;
using prim::expr::Value;
using Values = std::vector<Value>;

Value Along(Value x, Reduction kind, size_t axis) {
  return Reduce(x, kind, {&axis, 1});
}

Value Mean(Value x, size_t axis) {
  return Along(x, Reduction::kSum, axis) / static_cast<double>(x.shape()[axis]);
}

Value Standardised(Value x, size_t axis) {
  const Value centered = x - Mean(x, axis);
  return centered / Sqrt(Mean(centered * centered, axis) + 1e-5);
}

std::vector<Pattern> NormPatterns() {
  return {
      {{"SpelledLayerNorm",
        [](Sketch& s) {
          const Value x = s.Input({2, 5, 37}, kF32, 2, 4);
          return Values{
              Standardised(x, 2) * s.Weight({37}) + s.Weight({37}),
              s.Weight({9}, DType::kFloat64) + Standardised(s.Input({9}, DType::kFloat64), 0)};
        }},
       "Norm Norm"},
      {{"SpelledRmsNorm",
        [](Sketch& s) {
          const Value x = s.Input({6, 40}, kF32, 0, 3);
          const Value power = Mean(x * x, 1) + 1e-6;
          return Values{s.Weight({40}) * (x * (ScalarLike(x, 1) / Sqrt(power))),
                        Apply(ElementwiseOp::kPow, {power, ScalarLike(x, -0.5)}) * x};
        }},
       "Norm Norm"},
      {{"NormScaledDownItsColumns",
        [](Sketch& s) { return Values{Standardised(s.Input({7, 7}), 1) * s.Weight({7, 1})}; }},
       "Norm"},
      {{"NormWhoseMeanIsAResult",
        [](Sketch& s) {
          const Value x = s.Input({4, 12});
          return Values{Standardised(x, 1), Mean(x, 1)};
        }},
       "Reduce Norm"},
      {{"NormBetweenCasts",
        [](Sketch& s) {
          constexpr DType kHalf = DType::kBFloat16;
          const Value x = Widen(s.Input({5, 24}, kHalf));
          const Value bias = Widen(s.Weight({24}, kHalf));
          const auto norm = [&](Value scale) {
            return Cast(Norm(x, 1, scale, bias, {1e-5, true}), kHalf);
          };
          return Values{norm(Widen(s.Weight({24}, kHalf))), norm(s.Weight({24}))};
        }},
       "Norm Norm"},
      {{"NotNorms",
        [](Sketch& s) {
          const Value x = s.Input({6, 6});
          const Value squares = Along(x * x, Reduction::kSum, 1);
          return Values{x / Sqrt(squares / 5 + 1e-5), x / Reshape(Sqrt(squares / 6 + 1e-5), {6}),
                        s.Input({6, 6}) / Sqrt(squares / 6 + 1e-5), Standardised(x, 0)};
        }},
       "Reduce Reduce Reduce"},
  };
}

// [batch, heads, length, size], as cut from the rows of a projection.
Value Heads(Sketch& s, const Shape& shape, DType dtype = kF32) {
  return Permute(s.Input({shape[0], shape[2], shape[1], shape[3]}, dtype), {0, 2, 1, 3});
}

Value Scores(Value query, Value key) {
  return MatMul(query, MoveAxis(key, key.rank() - 1, key.rank() - 2));
}

Value Weights(Value scores) {
  return Softmax(scores, scores.rank() - 1, false);
}

Value Flags(Sketch& s, const Shape& shape) {
  return s.Input(shape, DType::kBool, 0.6, 2);
}

Value AsBias(Value flags, double hidden, DType dtype = kF32) {
  return Select(flags, Scalar(flags.builder(), dtype, 0), Scalar(flags.builder(), dtype, hidden));
}

Value IsLater(Sketch& s, int64_t queries, int64_t keys) {
  return Less(Reshape(Iota(s.builder(), queries), {queries, 1}), Iota(s.builder(), keys));
}

Value ZeroIfNan(Value x) {
  return Select(Not(Equal(x, x)), ScalarLike(x, 0), x);
}

Value ZeroIfHidden(Value result, Value bias) {
  const Value peak = Along(bias, Reduction::kMax, bias.rank() - 1);
  return Select(Equal(peak, ScalarLike(peak, -kInfinity)), ScalarLike(result, 0), result);
}

// Rows that are hidden whole, hidden for a long while, spoilt early or late, and ordinary. One
// query is NaN, and one value is infinite.
template <typename Attend>
Values WithAwkwardRows(Sketch& s, Attend attend) {
  constexpr int64_t kKeys = 300;
  std::vector<double> bias(8 * kKeys, 0.5);
  std::fill_n(bias.begin(), 2 * kKeys + 280, -kInfinity);
  bias[3 * kKeys + 2] = kNan;
  bias[4 * kKeys + 290] = kInfinity;
  std::fill_n(bias.begin() + 5 * kKeys, kKeys, std::numeric_limits<float>::lowest());
  std::vector<double> spoiler(kKeys * 3);
  spoiler[7 * 3 + 1] = kInfinity;
  const Value query =
      s.Input({2, 8, 4}) + s.Given(MakeArray<double>(kF32, {8, 1}, {0, kNan, 0, 0, 0, 0, kNan, 0}));
  return {
      attend(Scores(query, s.Input({2, kKeys, 4})), s.Given(MakeArray(kF32, {8, kKeys}, bias)),
             s.Input({2, kKeys, 3}, kF32, 1, 2) + s.Given(MakeArray(kF32, {kKeys, 3}, spoiler)))};
}

// As transformers' eager attention has it. The first batch is masked whole, which in f16 leaves
// only a coarse multiple of each score.
Values NarrowAttention(Sketch& s, DType dtype) {
  const Shape shape = {2, 2, 9, 8};
  const Value hidden = s.Given(MakeArray<double>(dtype, {2, 1, 1, 1}, {-6e4, 0}));
  const Value scores = Scores(Heads(s, shape, dtype), Heads(s, shape, dtype)) * 0.25 + hidden;
  return {MatMul(Cast(Weights(Widen(scores)), dtype), s.Input(shape, dtype, 1, 2))};
}

std::vector<Pattern> AttentionPatterns() {
  return {
      {{"AttentionWithPadding",
        [](Sketch& s) {
          const Shape shape = {2, 3, 37, 20};
          const Value scores = Scores(Heads(s, shape), Heads(s, shape)) / 4.5;
          const Value weights = Weights(scores + AsBias(Flags(s, {2, 1, 1, 37}), -3.4e38));
          return Values{Permute(MatMul(weights, Heads(s, shape)), {0, 2, 1, 3})};
        }},
       "Attention"},
      {{"AttentionOfScaledOperands",
        [](Sketch& s) {
          const Value flat = Permute(Reshape(Heads(s, {2, 2, 11, 8}), {4, 11, 8}), {0, 2, 1});
          const Value scores =
              MatMul(Heads(s, {2, 2, 5, 8}) * 0.6, Reshape(flat, {2, 2, 8, 11}) * 0.6);
          const Value weights = Weights(AsBias(Flags(s, {2, 1, 5, 11}), -kInfinity) + scores);
          return Values{MatMul(ZeroIfNan(weights), Heads(s, {2, 2, 11, 6}))};
        }},
       "Attention"},
      {{"AttentionOverSeveralBlocks",
        [](Sketch& s) {
          const Value scores =
              Scores(s.Input({400, 3}, kF32, -3, 3), s.Input({270, 3}, kF32, -3, 3));
          const Value wide = Scores(s.Input({1, 70}), s.Input({530, 70}));
          return Values{MatMul(Weights(scores), s.Input({270, 2}, kF32, 1, 2)),
                        MatMul(Weights(wide), Permute(s.Input({150, 530}, kF32, 1, 2), {1, 0}))};
        }},
       "Attention Attention"},
      {{"AttentionWithFillsAndACap",
        [](Sketch& s) {
          Value scores = Scores(s.Input({2, 2, 3, 7, 5}), s.Input({2, 2, 1, 9, 5}));
          scores = Apply(ElementwiseOp::kTanh, {scores / 2}) * 2;
          scores = Select(IsLater(s, 7, 9), ScalarLike(scores, -1e9), scores);
          scores = Select(Flags(s, {2, 1, 1, 7, 1}), scores, ScalarLike(scores, -3));
          return Values{
              MatMul(Weights(scores + Permute(s.Input({9, 7}), {1, 0})), s.Input({2, 2, 1, 9, 4}))};
        }},
       "Attention"},
      {{"AttentionOfAwkwardRows",
        [](Sketch& s) {
          return WithAwkwardRows(s, [](Value scores, Value bias, Value value) {
            return MatMul(Weights(scores + bias), value);
          });
        }},
       "Attention"},
      {{"AttentionThatZeroesNanWeights",
        [](Sketch& s) {
          return WithAwkwardRows(s, [](Value scores, Value bias, Value value) {
            return MatMul(ZeroIfNan(Weights(scores + bias)), value);
          });
        }},
       "Attention"},
      {{"AttentionThatZeroesHiddenRows",
        [](Sketch& s) {
          return WithAwkwardRows(s, [](Value scores, Value bias, Value value) {
            return ZeroIfHidden(MatMul(Weights(scores * 0.5 + bias), value), bias);
          });
        }},
       "Attention"},
      {{"AttentionGuardedByAnotherMask",
        [](Sketch& s) {
          return WithAwkwardRows(s, [](Value scores, Value bias, Value value) {
            return ZeroIfHidden(MatMul(Weights(scores + bias), value), Flip(bias, 0));
          });
        }},
       "Attention Reduce"},
      {{"AttentionInF16", [](Sketch& s) { return NarrowAttention(s, DType::kFloat16); }},
       "Attention"},
      {{"AttentionInBf16", [](Sketch& s) { return NarrowAttention(s, DType::kBFloat16); }},
       "Attention"},
      {{"AttentionOfWidenedOperands",
        [](Sketch& s) {
          const auto heads = [&] { return Widen(Heads(s, {1, 2, 6, 8}, DType::kBFloat16)); };
          const Value bias = AsBias(Flags(s, {1, 1, 6, 6}), -kInfinity);
          const Value result = MatMul(Weights(Scores(heads(), heads()) * 0.3 + bias), heads());
          return Values{Cast(ZeroIfHidden(result, bias), DType::kBFloat16)};
        }},
       "Attention"},
      {{"AttentionWhoseWeightsAreRoundedOnPurpose",
        [](Sketch& s) {
          const Value weights = Weights(Scores(s.Input({3, 4}), s.Input({2, 4})));
          return Values{MatMul(Widen(Cast(weights, DType::kBFloat16)), s.Input({2, 3}))};
        }},
       "MatMul Softmax MatMul"},
      {{"AttentionWhoseWeightsAreAResult",
        [](Sketch& s) {
          const Value weights = Weights(Scores(s.Input({2, 5, 4}), s.Input({2, 6, 4})));
          return Values{MatMul(weights, s.Input({2, 6, 3})), weights};
        }},
       "MatMul Softmax MatMul"},
      {{"NotAttention",
        [](Sketch& s) {
          const auto scores = [&] { return Scores(s.Input({2, 6, 4}), s.Input({2, 6, 4})); };
          const Value value = s.Input({2, 6, 3});
          const Value down_columns = MatMul(Softmax(scores(), 1, false), value);
          const Value logarithms = MatMul(Softmax(scores(), 2, true), value);
          const Value halves = Reshape(Weights(Reshape(scores(), {2, 12, 3})), {2, 6, 6});
          return Values{down_columns, logarithms, MatMul(halves, value)};
        }},
       "MatMul Softmax MatMul MatMul Softmax MatMul MatMul Softmax MatMul"},
  };
}

Value BatchNorm(Sketch& s, Value x) {
  const auto channels = [&] { return s.Weight({x.shape()[1], 1, 1}); };
  const Value centered = x - channels();
  const Value scaled = centered * (channels() / Sqrt(channels() + 2));
  return scaled + channels();
}

std::vector<Pattern> WeightPatterns() {
  static const prim::SlidingWindow window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  return {
      {{"ProjectionsOfOneInput",
        [](Sketch& s) {
          const Value x = s.Input({2, 7, 70});
          const auto project = [&](int64_t size) { return MatMul(x, s.Weight({70, size})); };
          return Values{project(64) + s.Weight({64}), project(16), s.Weight({9}) + project(9),
                        project(7) + s.Weight({7, 1})};
        }},
       "MatMul"},
      {{"TransposedProjectionsWithASecondReader",
        [](Sketch& s) {
          const Value x = s.Input({5, 80});
          const auto project = [&] { return MatMul(x, Permute(s.Weight({60, 80}), {1, 0})); };
          const Value first = project();
          return Values{first + s.Weight({60}), project() + s.Weight({60}), first};
        }},
       "MatMul"},
      {{"ProjectionsBetweenCasts",
        [](Sketch& s) {
          constexpr DType kHalf = DType::kBFloat16;
          const Value x = Widen(s.Input({2, 3, 80}, kHalf));
          const auto project = [&](Value weight) {
            const Value product = MatMul(x, Permute(weight, {1, 0}));
            return Cast(product + Widen(s.Weight({weight.shape()[0]}, kHalf)), kHalf);
          };
          return Values{project(Widen(s.Weight({60, 80}, kHalf))),
                        project(Widen(s.Weight({70, 80}, kHalf))), project(s.Weight({9, 80}))};
        }},
       "MatMul MatMul"},
      {{"ConvWithBatchNorm",
        [](Sketch& s) {
          const Value x = s.Input({2, 4, 6, 6});
          const Value biased = Conv(x, s.Weight({6, 2, 3, 3}), window, 2) + s.Weight({6, 1, 1});
          const Value shared = Conv(x, s.Weight({6, 4, 3, 3}), window, 1);
          const Value by_column = Conv(x, s.Weight({6, 4, 3, 3}), window, 1) * s.Weight({6});
          return Values{BatchNorm(s, biased), BatchNorm(s, shared), shared, by_column};
        }},
       "Conv Conv Conv"},
  };
}

}  // namespace

const std::vector<Pattern>& Patterns() {
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all;
    for (const auto& group : {NormPatterns(), AttentionPatterns(), WeightPatterns()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return patterns;
}

}  // namespace gconv::test
