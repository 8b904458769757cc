#include "backends/cpu/gemm.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "base/parallel.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/backends/cases.h"

namespace gconv::cpu {
namespace {

using prim::expr::Value;

// Small integers, so that every order of summing gives the same floats.
template <typename T>
std::vector<T> Integers(int64_t count) {
  std::mt19937 random(count);
  std::vector<T> values(count);
  std::ranges::generate(values, [&] { return static_cast<T>(random() % 9) - 4; });
  return values;
}

template <typename T>
void CheckKernel(const Microkernel<T>& kernel, int64_t rows, int64_t columns, int64_t depth,
                 bool depthwise) {
  const int64_t segment = depthwise ? columns : depth;
  const std::vector left = Integers<T>(rows * segment);
  const std::vector right = Integers<T>(depth * columns);
  const std::vector scale = Integers<T>(columns + 1);
  const std::vector bias = Integers<T>(columns + 2);
  const std::vector addend = Integers<T>(rows * columns + 3);
  const T low = -300;
  const T high = 9;
  std::vector<T> expected;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      T sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += left[row * segment + (depthwise ? column : k)] * right[column * depth + k];
      }
      sum = sum * scale[column] + bias[column] + addend[row * columns + column];
      expected.push_back(std::clamp(sum, low, high));
    }
  }
  expected.resize(expected.size() + kMaxTileColumns);  // Nothing is written past the end.

  std::vector<T> result(expected.size());
  RunGemm<T>({.rows = rows,
              .columns = columns,
              .depth = depth,
              .depthwise = depthwise,
              .left_segment_step = segment,
              .right_row_step = 1,
              .right_column_step = depth,
              .result_row_step = columns},
             {.left = left.data(),
              .right = reinterpret_cast<const std::byte*>(right.data()),
              .result = result.data(),
              .post_ops = {scale.data(), bias.data(), addend.data(), columns, &low, &high}},
             kernel);
  ASSERT_EQ(result, expected) << kernel.lanes << " lanes, " << rows << " by " << columns;
}

template <typename T>
void CheckEveryLoop(int64_t depth, bool depthwise) {
  for (const Microkernel<T>& kernel : Microkernels<T>()) {
    for (int64_t rows = 1; rows <= kTileRows + 1; ++rows) {
      for (int64_t columns = 1; columns <= kernel.lanes * kernel.vectors + 1; ++columns) {
        CheckKernel(kernel, rows, columns, depth, depthwise);
      }
    }
    CheckKernel(kernel, 13, 70, depthwise ? 1 : 1700, depthwise);  // More than one slab.
  }
}

TEST(Gemm, EveryLoopOfEveryKernelIsExact) {
  CheckEveryLoop<float>(11, /*depthwise=*/false);
  CheckEveryLoop<float>(1, /*depthwise=*/true);
  CheckEveryLoop<double>(11, /*depthwise=*/false);
}

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  int64_t OneOf(const Shape& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }

 private:
  std::mt19937 random_;
};

// Some of what follows a matmul in models, in any order. `axis` is that of its features.
Value WithEpilogue(test::Sketch& sketch, Value x, size_t axis, Dice& dice) {
  const auto per_feature = [&] {
    return AlongAxis(sketch.Weight({x.shape()[axis]}), axis, x.rank());
  };
  const std::vector<std::function<Value()>> steps = {
      [&] { return x * per_feature(); },
      [&] { return x + per_feature(); },
      [&] { return sketch.Input(x.shape()) + x; },
      [&] { return Max(x, ScalarLike(x, -2)); },
      [&] { return Min(x, ScalarLike(x, 6)); },
      [&] { return x * Min(Max(x * 0.125 + 0.75, ScalarLike(x, 0.5)), ScalarLike(x, 1)); },
      [&] { return x - AlongAxis(sketch.Input({x.shape()[0]}), 0, x.rank()); }};
  for (int64_t i = dice.Between(0, 2); i < std::ssize(steps); i += dice.OneOf({1, 1, 1, 2, 3})) {
    x = steps[dice.Between(0, 5) == 0 ? dice.Between(0, 6) : i]();
  }
  return x;
}

void CheckRandom(int count, const std::function<Value(test::Sketch&, Dice&)>& build) {
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const ThreadLimit limit(1 + seed % 3);
    Dice dice(seed);
    test::CheckCase(*MakeBackend(), {"random", [&](test::Sketch& sketch) {
                                       return std::vector{build(sketch, dice)};
                                     }});
  }
}

// Whole numbers, since a bound would otherwise leave small results with the error of large sums.
Value WholeNumbers(Value x) {
  return prim::expr::Apply(prim::ElementwiseOp::kRound, {x * 2});
}

Value WholeWeight(test::Sketch& sketch, const Shape& shape) {
  const std::vector values = Integers<float>(ElementCount(shape));
  return sketch.builder().Constant(
      {DType::kFloat32, shape, Storage::Copy(std::as_bytes(std::span(values)))});
}

TEST(Gemm, RandomMatricesWithEpiloguesMatchTheInterpreter) {
  CheckRandom(60, [](test::Sketch& sketch, Dice& dice) {
    const int64_t batch = dice.OneOf({1, 1, 3});
    const int64_t depth = dice.OneOf({1, 7, 40, 800});
    const int64_t rows = dice.Between(1, depth < 10 ? 900 : 4000 / depth);
    const int64_t columns = dice.Between(1, 140);
    const Value x = WholeNumbers(sketch.Input({batch, rows, depth}));
    const Value weight = dice.Between(0, 1) == 0
                             ? WholeWeight(sketch, {batch, depth, columns})
                             : Permute(WholeWeight(sketch, {1, columns, depth}), {0, 2, 1});
    return WithEpilogue(sketch, MatMul(x, weight), 2, dice);
  });
}

TEST(Gemm, RandomConvolutionsWithEpiloguesMatchTheInterpreter) {
  CheckRandom(120, [](test::Sketch& sketch, Dice& dice) {
    const int64_t groups = dice.OneOf({1, 1, 1, 2, 21, 70});
    const int64_t channels = groups > 2 ? 1 : dice.OneOf({1, 3, 3, 10, 100, 130});
    const int64_t features = groups > 2 ? dice.OneOf({1, 1, 2}) : dice.Between(1, 200 / channels);
    const int64_t rank = dice.OneOf({1, 2, 2, 3});
    Shape image = {dice.Between(1, 2), groups * channels};
    Shape filters = {groups * features, channels};
    prim::SlidingWindow window;
    for (int64_t axis = 0; axis < rank; ++axis) {
      filters.push_back(dice.Between(1, rank == 1 ? 9 : 3));
      window.sizes.push_back(filters.back());
      window.strides.push_back(dice.OneOf({1, 1, 2}));
      window.dilations.push_back(dice.OneOf({1, 1, 2}));
      window.pads_before.push_back(dice.OneOf({0, 0, 1, 2}));
      window.pads_after.push_back(dice.OneOf({0, 0, 1}));
      const int64_t span = (filters.back() - 1) * window.dilations.back() + 1;
      image.push_back(span + dice.Between(0, axis + 1 == rank ? 60 / rank : 2));
    }
    const Value x = WholeNumbers(sketch.Input(image));
    return WithEpilogue(sketch, Conv(x, WholeWeight(sketch, filters), window, groups), 1, dice);
  });
}

TEST(Gemm, WinogradWithEpiloguesMatchesTheInterpreter) {
  CheckRandom(6, [](test::Sketch& sketch, Dice& dice) {
    const Value x = WholeNumbers(sketch.Input({1, 32, 7, dice.Between(8, 9)}));
    const Value weight = WholeWeight(sketch, {dice.OneOf({40, 72}), 32, 3, 3});
    return WithEpilogue(sketch, Conv(x, weight, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1), 1,
                        dice);
  });
}

}  // namespace
}  // namespace gconv::cpu
