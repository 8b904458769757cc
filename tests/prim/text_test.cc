#include "prim/text.h"

#include <array>

#include <gtest/gtest.h>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::prim {
namespace {

TEST(PrimText, HasALineForEachNodeWithItsTypeAndLabel) {
  expr::Builder builder;
  const expr::Value x = builder.Input({DType::kFloat32, {2, 3}});
  builder.SetLabel("scaling");
  const expr::Value scaled = expr::Permute(x, {1, 0}) * 0.1;
  builder.SetLabel("");
  const std::array outputs = {scaled, expr::Softmax(x, 1, true)};
  EXPECT_EQ(ToText(builder.Finish(outputs)), R"(%0: f32[2, 3] = input(0)
%1: f32[3, 2] = permute(%0, order=[1, 0])  # scaling
%2: f32[1, 1] = constant(0.1)  # scaling
%3: f32[3, 2] = broadcast(%2)  # scaling
%4: f32[3, 2] = mul(%1, %3)  # scaling
%5: f32[2, 3] = log_softmax(%0)
return %4, %5
)");
}

TEST(PrimText, AWeightIsNotRead) {
  const auto read = [] {
    ADD_FAILURE() << "the weight was read";
    return Storage();
  };
  EXPECT_EQ(FormatCall(Constant{{DType::kFloat32, {2}, Storage::Lazy(8, read)}}, {}),
            "constant(...)");
}

TEST(PrimText, IntegersAreExact) {
  EXPECT_EQ(FormatCall(Constant{MakeArray<uint64_t>(DType::kUInt64, {}, {UINT64_MAX})}, {}),
            "constant(18446744073709551615)");
  EXPECT_EQ(FormatCall(Constant{MakeArray<int64_t>(DType::kInt8, {1}, {-3})}, {}), "constant(-3)");
}

TEST(PrimText, AttributesFollowTheOperands) {
  const SlidingWindow window = {{3}, {2}, {1}, {0}, {4}};
  EXPECT_EQ(FormatCall(Conv{window, 8}, {"x", "w"}),
            "conv(x, w, window=[3], strides=[2], dilations=[1], pads=([0], [4]), groups=8)");
  EXPECT_EQ(FormatCall(Slice{{0, 5}, {1, -1}}, {"x"}), "slice(x, starts=[0, 5], steps=[1, -1])");
  EXPECT_EQ(FormatCall(Norm{1e-5, false}, {"x"}), "rms_norm(x, epsilon=1e-05)");
  EXPECT_EQ(FormatCall(Scatter{}, {"x"}), "scatter(x, kind=set)");
  EXPECT_EQ(FormatCall(Scatter{Reduction::kProduct}, {"x"}), "scatter(x, kind=product)");
  EXPECT_EQ(FormatCall(ArgReduce{Reduction::kMin}, {"x"}), "arg_reduce(x, kind=min)");

  using enum ScoreMod::Kind;
  const Attention attention = {{{kScale, 0.125},
                                {kTanh},
                                {kRound, 0, DType::kBFloat16},
                                {kAdd},
                                {kFillWhere, -1e9},
                                {kFillUnless, 2}},
                               MaskedRowGuard::kZeroWeights};
  EXPECT_EQ(FormatCall(attention, {"q"}),
            "attention(q, score_mods=[scale(0.125), tanh, round(bf16), add_mask, "
            "fill_where(-1e+09), fill_unless(2)], guard=zero_weights)");
}

}  // namespace
}  // namespace gconv::prim
