// What a schedule computes is checked through the backends. These tests check its shape.

#include "schedule/schedule.h"

#include <gtest/gtest.h>

#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/backends/cases.h"

namespace gconv::schedule {
namespace {

using prim::expr::Value;

class ScheduleTest : public testing::Test {
 protected:
  Schedule Of(Value output) { return MakeSchedule(sketch.builder().Finish({&output, 1})); }

  test::Sketch sketch;
};

TEST_F(ScheduleTest, ADiamondOfElementwiseOpsIsOneStepThatReadsEachInputOnce) {
  const Value x = sketch.Input({8, 16}) + sketch.Weight({16});
  const Schedule schedule = Of(x * (prim::expr::Apply(prim::ElementwiseOp::kErf, {x * 0.7}) + 1));
  ASSERT_EQ(schedule.steps.size(), 1);
  EXPECT_EQ(schedule.steps[0].inputs.size(), 2);
  EXPECT_EQ(schedule.arena_size, 0);
}

TEST_F(ScheduleTest, AMatMulReadsTransposedHeadsInPlace) {
  const Value x = Reshape(sketch.Input({10, 24}), {10, 3, 8});
  EXPECT_EQ(Of(MatMul(Permute(x, {1, 0, 2}), Permute(x, {1, 2, 0}))).steps.size(), 1);
}

TEST_F(ScheduleTest, ANormAddsABiasAndAResidualItself) {
  const Value x = sketch.Weight({16}) + sketch.Input({2, 8, 16}) + sketch.Input({2, 8, 16});
  EXPECT_EQ(Of(Norm(x, 2, sketch.Weight({16}), ScalarLike(x, 0), {1e-5, true})).steps.size(), 1);
}

TEST_F(ScheduleTest, ImagesStayChannelsLastBetweenConvolutions) {
  Value x = sketch.Input({1, 4, 6, 6});
  for (int layer = 0; layer < 3; ++layer) {
    x = Conv(x, sketch.Weight({4, 4, 1, 1}), {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1) + 1;
  }
  // One copy on the way in. The last add makes the result row-major again.
  EXPECT_EQ(Of(x).steps.size(), 1 + 3 * 2);
}

TEST_F(ScheduleTest, TheArenaOfAChainHoldsTwoTensors) {
  Value x = sketch.Input({16, 16});
  for (int layer = 0; layer < 20; ++layer) {
    x = Softmax(x, 1, false);
  }
  EXPECT_EQ(Of(x).arena_size, sizeof(float) * 16 * 16 * 2);
}

// In order of time, the small tensor that outlives a large one would sit in the next one's way.
TEST_F(ScheduleTest, TheArenaLeavesNoGapThatALaterTensorOutgrows) {
  Value x = sketch.Input({64, 8});
  for (const int64_t width : {64, 8, 72, 8, 80, 8, 8}) {
    x = MatMul(x, sketch.Weight({x.shape()[1], width}));
  }
  EXPECT_EQ(Of(x).arena_size, sizeof(float) * 64 * (80 + 8));
}

TEST_F(ScheduleTest, WhatIsComputedFromABroadcastIsStoredOnce) {
  const Value row = BroadcastTo(sketch.Input({1, 64}), {100, 64}) + 1;
  EXPECT_EQ(Of(row * sketch.Input({3, 100, 64})).arena_size, sizeof(float) * 64);
}

}  // namespace
}  // namespace gconv::schedule
