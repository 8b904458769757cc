#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "base/elements.h"
#include "base/parallel.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/backends/cases.h"

namespace gconv::cpu {
namespace {

using prim::expr::Value;
using CpuCases = testing::TestWithParam<test::Case>;

TEST_P(CpuCases, MatchTheInterpreter) {
  for (const int threads : {1, 3}) {
    const ThreadLimit limit(threads);
    CheckCase(*MakeBackend(), GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuCases, testing::ValuesIn(test::BackendCases()),
                         testing::PrintToStringParamName());

// One random elementwise op or change of layout.
Value Scramble(test::Sketch& sketch, Value x, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const size_t axis = below(std::ssize(x.shape()));
  const int64_t extent = x.shape()[axis];
  Shape shape = x.shape();
  switch (below(7)) {
    case 0:
      return MoveAxis(x, axis, below(std::ssize(shape)));
    case 1: {
      const int64_t step = 1 + below(2);
      const int64_t size = (extent + step - 1) / step;
      return below(2) == 0 ? Slice(x, axis, 0, size, step)
                           : Slice(x, axis, extent - 1, size, -step);
    }
    case 2:
      std::ranges::shuffle(shape, random);
      return Reshape(x, shape);
    case 3:
      return Reshape(x, extent % 2 == 0 ? Shape{2, extent / 2, 1, x.count() / extent}
                                        : Shape{x.count() / extent, extent});
    case 4:
      return prim::expr::Concat(std::array{x, x * 2}, axis);
    case 5:
      return x - Reduce(x, prim::Reduction::kMax, {&axis, 1});
    default:
      shape[axis] = 1;
      return x + sketch.Input(shape);
  }
}

TEST(CpuBackend, RandomChainsOfLayoutAndElementwiseOpsMatchTheInterpreter) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto build = [&](test::Sketch& sketch) {
      std::vector<Value> values = {sketch.Input({2, 3, 4, 6})};
      for (int i = 0; i < 8; ++i) {
        values.push_back(Scramble(sketch, values.back(), random));
      }
      return std::vector{values.back(), values[random() % values.size()]};
    };
    test::CheckCase(*MakeBackend(), {"random", build});
  }
}

TEST(CpuBackend, OrdersLongRowsWithTiesAndNanAsTheInterpreterDoes) {
  const std::vector<double> corners = {0.0, -0.0, NAN, -HUGE_VAL, HUGE_VAL, 1e-40, -1e-40};
  for (const int64_t size : {5, 255, 3000}) {
    std::mt19937 random(size);
    std::vector<double> values(4 * size);
    for (int64_t i = 0; i < 4 * size; ++i) {
      const bool corner = i >= 2 * size && random() % 8 == 0;
      const double number =
          std::ldexp(static_cast<double>(random() % 99) - 49, static_cast<int>(i % 60) - 30);
      values[i] = corner ? corners[random() % corners.size()] : number;
    }
    const auto build = [&](test::Sketch& sketch) {
      const Value x = sketch.Given(MakeArray(DType::kFloat32, {4, size}, values));
      const Value turned = Permute(sketch.Given(MakeArray(x.dtype(), {size, 4}, values)), {1, 0});
      const size_t axis = 1;
      return std::vector{ArgSort(x, axis, true), ArgSort(x, axis, false),
                         ArgReduce(x, prim::Reduction::kMax, axis),
                         ArgReduce(x, prim::Reduction::kMin, axis),
                         Reduce(turned, prim::Reduction::kMin, {&axis, 1})};
    };
    test::CheckCase(*MakeBackend(), {"ordering", build});
  }
}

}  // namespace
}  // namespace gconv::cpu
