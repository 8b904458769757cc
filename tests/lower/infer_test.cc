// Inference is checked against PyTorch's recorded types by every test in tests/lower. These cover
// what an export does not produce: sizes that stay open, and nodes that make no sense.

#include "lower/infer/infer.h"

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace gconv::lower::infer {
namespace {

using test::Fails;

TensorInfo Floats(const Dims& dims) {
  return {DType::kFloat32, dims};
}

TensorInfo Sizes(const Dims& elements) {
  return {DType::kInt64, {std::ssize(elements)}, elements};
}

Dims DimsOf(std::string_view op, const std::vector<TensorInfo>& inputs) {
  std::vector<const TensorInfo*> pointers;
  pointers.reserve(inputs.size());
  for (const TensorInfo& input : inputs) {
    pointers.push_back(&input);
  }
  return Infer({op, pointers})[0].dims;
}

TEST(Infer, BroadcastingTwoSymbolsLeavesTheSizeOpen) {
  EXPECT_EQ(DimsOf("Add", {Floats({"a", "a", "a", "a"}), Floats({"a", 1, 4, "b"})}),
            (Dims{"a", "a", 4, {}}));
}

TEST(Infer, ReshapeCancelsSymbols) {
  EXPECT_EQ(DimsOf("Reshape", {Floats({"n", 4, 6}), Sizes({"n", -1, 3})}), (Dims{"n", 8, 3}));
  EXPECT_EQ(DimsOf("Reshape", {Floats({"n", 4}), Sizes({-1, 2})}), (Dims{{}, 2}));
}

TEST(Infer, RefusesNodesThatMakeNoSense) {
  const auto refused = [](std::string_view message, std::string_view op,
                          const std::vector<TensorInfo>& inputs) {
    return Fails(ErrorCode::kBadFile, message, [&] { DimsOf(op, inputs); });
  };
  EXPECT_TRUE(refused("do not broadcast", "Mul", {Floats({2}), Floats({3})}));
  EXPECT_TRUE(refused("mixes f32 and i64", "Mul", {Floats({1}), Sizes({3})}));
  EXPECT_TRUE(refused("number of elements", "Reshape", {Floats({2}), Sizes({3})}));
  EXPECT_TRUE(refused("listed twice", "Unsqueeze", {Floats({2}), Sizes({0, -3})}));
  EXPECT_TRUE(refused("out of range", "Squeeze", {Floats({1}), Sizes({1})}));
  EXPECT_TRUE(refused("negative or too large", "Expand", {Floats({1}), Sizes({INT64_MAX})}));
}

}  // namespace
}  // namespace gconv::lower::infer
