#include "schedule/text.h"

#include <algorithm>
#include <array>

#include <gmock/gmock.h>

#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "prim/text.h"
#include "tests/backends/cases.h"

namespace gconv::schedule {
namespace {

constexpr Preferences kEveryEpilogue = {.takes_epilogue = [](const Step&) { return true; }};

TEST(ScheduleText, ShowsAnEpilogueAndWhereEachBufferLives) {
  test::Sketch sketch;
  auto x = sketch.Input({2, 4});
  sketch.builder().SetLabel("fc");
  x = MatMul(x, sketch.Weight({4, 8}));
  x = x + sketch.Weight({8});
  x = Max(x, ScalarLike(x, 0));
  sketch.builder().SetLabel("");
  x = Softmax(x, 1, false);
  EXPECT_EQ(ToText(MakeSchedule(sketch.builder().Finish({&x, 1}), kEveryEpilogue)),
            R"(arena: 256 bytes
step 0:  # fc
  in0 = input 0 as f32[1, 2, 4]
  in1 = constant 0 as f32[1, 4, 8]
  in2 = constant 1 as f32[2, 8] strides=[0, 1]
  %0: f32 = matmul(in0, in1)
  %1: f32 = add(%0, in2)
  %2: f32 = max(%1, 0)
  store %2 to arena+0 as f32[1, 2, 8]
step 1:
  in0 = arena+0 as f32[2, 8]
  %0: f32 = softmax(in0)
  store %0 to output 0 as f32[2, 8]
)");
}

TEST(ScheduleText, ShowsFusedOpsCopiesAndFills) {
  test::Sketch sketch;
  const auto x = sketch.Input({4});
  const auto shifted = Slice(x, 0, 1, 2, 2) + 1.5;
  const auto joined =
      Concat(std::array{shifted * shifted, x, BroadcastTo(ScalarLike(x, 7), {3})}, 0);
  EXPECT_EQ(ToText(MakeSchedule(sketch.builder().Finish({&joined, 1}))), R"(arena: 0 bytes
step 0:
  in0 = input 0 as f32[2] strides=[2] offset=1
  %0: f32 = add(in0, 1.5)
  %1: f32 = mul(%0, %0)
  store %1 to output 0 as f32[2]
step 1:
  in0 = input 0 as f32[4]
  store in0 to output 0 as f32[4] offset=2
step 2:
  store 7 to output 0 as f32[3] offset=6
)");
}

TEST(ScheduleText, EveryBackendCaseCanBePrinted) {
  for (const test::Case& test_case : test::BackendCases()) {
    test::Sketch sketch;
    const prim::Graph graph = sketch.builder().Finish(test_case.build(sketch));
    EXPECT_EQ(std::ranges::count(prim::ToText(graph), '\n'), graph.nodes.size() + 1);
    const Schedule schedule = MakeSchedule(graph, kEveryEpilogue);
    EXPECT_THAT(ToText(schedule),
                testing::HasSubstr("step " + std::to_string(schedule.steps.size() - 1) + ":"))
        << test_case;
  }
}

}  // namespace
}  // namespace gconv::schedule
