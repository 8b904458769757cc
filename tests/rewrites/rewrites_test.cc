#include "rewrites/rewrites.h"

#include <algorithm>
#include <string>

#include <gtest/gtest.h>

#include "base/overloaded.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/interpreter.h"
#include "prim/layout.h"
#include "tests/backends/patterns.h"

namespace gconv::rewrites {
namespace {

using prim::expr::Value;

std::string KernelsOf(const prim::Graph& graph) {
  const Overloaded name = {[](const prim::MatMul&) { return " MatMul"; },
                           [](const prim::Conv&) { return " Conv"; },
                           [](const prim::Reduce&) { return " Reduce"; },
                           [](const prim::Softmax&) { return " Softmax"; },
                           [](const prim::Norm&) { return " Norm"; },
                           [](const prim::Attention&) { return " Attention"; },
                           [](const auto&) { return ""; }};
  std::string names;
  for (const prim::Node& node : graph.nodes) {
    names += std::visit(name, node.op);
  }
  return names.erase(0, 1);
}

bool HasOneDType(const prim::Op& /*op*/, std::span<const DType> operands) {
  return operands.size() == 1 || operands[0] == operands[1];
}

bool TakesF32(const prim::Op& /*op*/, std::span<const DType> operands) {
  return operands[0] == DType::kFloat32;
}

using Patterns = testing::TestWithParam<test::Pattern>;

TEST_P(Patterns, LeaveTheExpectedKernelsAndTheSameResults) {
  test::Sketch sketch;
  const prim::Graph graph = sketch.builder().Finish(GetParam().test_case.build(sketch));
  WeightCache cache;
  const prim::Graph rewritten = Rewrite(graph, {}, HasOneDType, cache).graph;
  EXPECT_EQ(KernelsOf(rewritten), GetParam().kernels);
  const std::vector<Array> expected = test::Interpret(graph, sketch.inputs());
  const std::vector<Array> actual = test::Interpret(rewritten, sketch.inputs());
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].shape, expected[i].shape);
    ASSERT_EQ(actual[i].dtype, expected[i].dtype);
    test::ExpectClose(actual[i], expected[i]);
  }
}

INSTANTIATE_TEST_SUITE_P(, Patterns, testing::ValuesIn(test::Patterns()),
                         testing::PrintToStringParamName());

class RewriteTest : public testing::Test {
 protected:
  Rewritten Of(Value output, const schedule::Preferences& preferences = {},
               const prim::Supports& supports = HasOneDType) {
    return Rewrite(sketch.builder().Finish({&output, 1}), preferences, supports, cache_);
  }

  test::Sketch sketch;

 private:
  WeightCache cache_;
};

TEST_F(RewriteTest, ABatchNormLeavesOnlyABias) {
  const Value x =
      Conv(sketch.Input({1, 2, 5}), sketch.Weight({3, 2, 1}), {{1}, {1}, {1}, {0}, {0}}, 1);
  const Value y = (x - sketch.Weight({3, 1})) * sketch.Weight({3, 1}) + sketch.Weight({3, 1});
  EXPECT_EQ(schedule::MakeSchedule(Of(y).graph).steps.back().inputs.size(), 2);
  EXPECT_EQ(
      schedule::MakeSchedule(Of(y, {.derived_weights = false}).graph).steps.back().inputs.size(),
      4);
}

TEST_F(RewriteTest, PartsThatAreSelectedByIndexAreReadInPlace) {
  const Value x = Permute(sketch.Input({5, 2, 3, 4}), {1, 2, 0, 3});
  const auto part = [&](int64_t index) { return Take(x, Integer(sketch.builder(), index), 0); };
  EXPECT_EQ(schedule::MakeSchedule(Of(part(0) * part(1)).graph).steps.size(), 1);
}

TEST_F(RewriteTest, AttentionOverABatchCopiesNoHeads) {
  const Value x = Permute(sketch.Input({2, 5, 3, 4}), {0, 2, 1, 3});
  const Value y = MatMul(Softmax(MatMul(x, Permute(x, {0, 1, 3, 2})), 3, false), x);
  EXPECT_EQ(schedule::MakeSchedule(Of(Permute(y, {0, 2, 1, 3})).graph).steps.size(), 1);
}

TEST_F(RewriteTest, PlansShareADerivedWeightWhileOneOfThemLives) {
  const Value gate = sketch.Weight({8, 600});
  const Value up = sketch.Weight({8, 600});
  const auto plan = [&](int64_t rows) {
    const Value x = sketch.Input({rows, 8});
    return Of(MatMul(x, gate) * MatMul(x, up));
  };
  std::weak_ptr<const Array> weight;
  {
    const Rewritten first = plan(3);
    ASSERT_EQ(first.derived_weights.size(), 1);
    weight = first.derived_weights[0];
    EXPECT_EQ(schedule::MakeSchedule(plan(5).graph).constants.at(0).id(), weight.lock()->data.id());
  }
  EXPECT_TRUE(weight.expired());
}

TEST_F(RewriteTest, ACausalMaskOfALongSequenceIsNeverWhole) {
  constexpr int64_t kLength = 16384;
  Value x = sketch.Input({2, 3, kLength, 4});
  const Value positions = Iota(sketch.builder(), kLength);
  const Value bias = Select(Less(Reshape(positions, {kLength, 1}), positions), ScalarLike(x, -1e9),
                            ScalarLike(x, 0));
  for (int layer = 0; layer < 2; ++layer) {
    x = MatMul(Softmax(MatMul(x, Permute(x, {0, 1, 3, 2})) + bias, 3, false), x);
  }
  EXPECT_LT(schedule::MakeSchedule(Of(x).graph).arena_size, kLength * kLength / 16);
}

TEST_F(RewriteTest, OnlyABackendThatAsksHasItsKernelsWidened) {
  const Value y = Softmax(sketch.Input({3, 4}, DType::kFloat16), 1, false);
  EXPECT_EQ(schedule::MakeSchedule(Of(y).graph).steps.size(), 1);
  const schedule::Schedule widened = schedule::MakeSchedule(Of(y, {}, TakesF32).graph);
  EXPECT_EQ(widened.steps.at(1).output.dtype, DType::kFloat32);
}

TEST_F(RewriteTest, AHalfPrecisionWeightIsReadAsItIsStored) {
  const Value weight = Permute(sketch.Weight({90, 70}, DType::kBFloat16), {1, 0});
  const Value y = MatMul(sketch.Input({3, 70}), Widen(weight));
  const schedule::Schedule schedule = schedule::MakeSchedule(Of(y, {}, TakesF32).graph);
  ASSERT_EQ(schedule.steps.size(), 1);
  EXPECT_EQ(schedule.steps[0].inputs[1].dtype, DType::kBFloat16);
}

TEST_F(RewriteTest, HeadsThatShareAKeyDoNotCopyIt) {
  const Value shared =
      Reshape(BroadcastTo(sketch.Input({2, 2, 1, 9, 4}), {2, 2, 3, 9, 4}), {2, 6, 9, 4});
  const Value scores = MatMul(sketch.Input({2, 6, 5, 4}), Permute(shared, {0, 1, 3, 2}));
  const schedule::Schedule schedule =
      schedule::MakeSchedule(Of(MatMul(Softmax(scores, 3, false), shared)).graph);
  ASSERT_EQ(schedule.steps.size(), 1);
  EXPECT_EQ(schedule.steps[0].inputs[1].shape, (Shape{2, 2, 9, 4}));
}

}  // namespace
}  // namespace gconv::rewrites
