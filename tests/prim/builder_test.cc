// The interpreter's arithmetic is checked against ONNX's data, in tests/conformance.

#include <array>

#include <gmock/gmock.h>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/support/errors.h"

namespace gconv::prim::expr {
namespace {

using test::Fails;
using testing::ElementsAre;

class BuilderTest : public testing::Test {
 protected:
  Value Input(const Shape& shape, DType dtype = DType::kFloat32) {
    return builder.Input({dtype, shape});
  }

  Value Integers(const Shape& values) {
    return builder.Constant(MakeArray(DType::kInt64, {std::ssize(values)}, values));
  }

  Shape Folded(Value value) { return ToVector<int64_t>(builder.Fold(value)); }

  Builder builder;
};

TEST_F(BuilderTest, SmallConstantsAreFoldedAndDeadNodesDropped) {
  const Value x = Input({2}, DType::kInt64);
  Apply(ElementwiseOp::kAbs, {x});
  const Value result = x + Integers({1, 2}) * Integers({3, 4});
  const Graph graph = builder.Finish({&result, 1});
  ASSERT_EQ(graph.nodes.size(), 3);
  EXPECT_THAT(ToVector<int64_t>(std::get<Constant>(graph.nodes[1].op).value), ElementsAre(3, 8));
}

TEST_F(BuilderTest, AHugeConstantTakesNoMemory) {
  const Value ones = BroadcastTo(Scalar(builder, DType::kFloat32, 1), {1 << 20, 1 << 20});
  const Value twos = ones + ones;
  EXPECT_TRUE(
      std::holds_alternative<prim::Elementwise>(builder.Finish({&twos, 1}).nodes.back().op));
}

TEST_F(BuilderTest, FoldingALongChainDoesNotRecurse) {
  const Value one = Integers({1});
  Value total = one;
  for (int i = 1; i < 50000; ++i) {
    total = total + one;
  }
  EXPECT_THAT(Folded(total), ElementsAre(50000));
}

TEST_F(BuilderTest, IntegersWrapWhereTheProcessorWouldTrap) {
  EXPECT_THAT(Folded(Integers({INT64_MIN, -7}) / Integers({-1, 2})), ElementsAre(INT64_MIN, -3));
  EXPECT_THAT(Folded(Integers({INT64_MAX}) + 1), ElementsAre(INT64_MIN));
}

TEST_F(BuilderTest, NothingReadsAnEmptyTensor) {
  const Value empty = Input({2, 0}, DType::kInt64);
  EXPECT_THAT(Folded(Reduce(empty, Reduction::kProduct, std::array<size_t, 1>{1})),
              ElementsAre(1, 1));
  EXPECT_THAT(Folded(MatMul(empty, Input({0}, DType::kInt64))), ElementsAre(0, 0));
  EXPECT_TRUE(builder.IsConstant(empty * empty));
}

TEST_F(BuilderTest, OperandsThatDoNotFitAreNamed) {
  const auto refused = [](std::string_view message, const std::function<void()>& build) {
    return Fails(ErrorCode::kInvalidInput, message, build);
  };
  const Value x = Input({2, 3});
  EXPECT_TRUE(refused("[2, 3] and [4] do not broadcast", [&] { x + Input({4}); }));
  EXPECT_TRUE(refused("f32 where i64", [&] { x + Integers({1}); }));
  EXPECT_TRUE(refused("cannot reshape [2, 3] to [7]", [&] { Reshape(x, {7}); }));
  EXPECT_TRUE(refused("cannot multiply f32[2, 3] by f32[2, 3]", [&] { MatMul(x, x); }));
  EXPECT_TRUE(refused("cannot take 2 elements", [&] { Slice(x, 1, 0, 2, 3); }));
  EXPECT_TRUE(refused("cannot join", [&] { Concat(std::array{x, Input({3})}, 1); }));
  EXPECT_TRUE(refused("too large", [&] { BroadcastTo(x, {1LL << 40, 1LL << 40, 2, 3}); }));
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "cannot compute",
                    [&] { Cast(Input({2}, DType::kInt4), DType::kFloat32); }));
}

}  // namespace
}  // namespace gconv::prim::expr
