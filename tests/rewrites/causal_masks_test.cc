// Masks in many spellings, some causal and some nearly so. Each must keep its results.

#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "rewrites/rewrites.h"
#include "tests/backends/cases.h"

namespace gconv::rewrites {
namespace {

using prim::ElementwiseOp;
using prim::expr::Apply;
using prim::expr::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Draws a mask, and notes whether lengths should be found in it.
class MaskDrawer {
 public:
  MaskDrawer(test::Sketch& sketch, unsigned seed) : sketch_(sketch), random_(seed) {}

  Value Masked(Value scores) {
    const bool shows = Draw(2) == 0;
    Value flags = Comparison(scores.shape()[2], scores.shape()[3], shows);
    const bool is_absolute = Draw(2) == 0;
    if (const int join = Draw(4); join < 2) {
      const Value padding = sketch_.Input({2, 1, 1, scores.shape()[3]}, DType::kBool, 0, 1.5);
      flags =
          Apply(shows == (join == 0) ? ElementwiseOp::kAnd : ElementwiseOp::kOr, {padding, flags});
      is_causal_ = is_causal_ && join == 0 && is_absolute;
    }
    // A finite bias leaves a query that sees nothing with the mean of every value.
    is_causal_ = is_causal_ && (is_absolute || !hides_a_row_);
    const Value hidden = ScalarLike(scores, is_absolute ? -kInfinity : -3e38);
    const auto choose = [&](Value shown) {
      return shows ? Select(flags, shown, hidden) : Select(flags, hidden, shown);
    };
    return Draw(2) == 0 ? choose(scores) : scores + choose(ScalarLike(scores, 0));
  }

  bool is_causal() const { return is_causal_; }

 private:
  int Draw(int count) { return static_cast<int>(random_() % count); }

  Value Comparison(int64_t queries, int64_t keys, bool shows) {
    const int shift = Draw(4) - 1;
    const Value query = Reshape(Iota(sketch_.builder(), queries) + shift, {queries, 1});
    const Value key = Iota(sketch_.builder(), keys);
    const bool shows_equal = Draw(2) == 0;
    hides_a_row_ = shift + (shows_equal ? 1 : 0) <= 0;
    const bool is_negated = Draw(3) == 0;
    const bool is_reversed = Draw(5) == 0;
    is_causal_ = !is_reversed;
    const bool keys_first = (shows != is_negated) != is_reversed;
    const auto op =
        shows_equal == (shows != is_negated) ? ElementwiseOp::kLessEqual : ElementwiseOp::kLess;
    const Value flags = keys_first ? Apply(op, {key, query}) : Apply(op, {query, key});
    return is_negated ? Not(flags) : flags;
  }

  test::Sketch& sketch_;
  std::mt19937 random_;
  bool is_causal_ = true;
  bool hides_a_row_ = false;
};

bool HasLengths(const prim::Node& node) {
  const auto* attention = std::get_if<prim::Attention>(&node.op);
  return attention != nullptr && attention->has_lengths;
}

TEST(CausalMasks, BecomeLengthsOnlyWhereTheResultIsTheSame) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    test::Sketch sketch;
    // The smaller masks fold to constants.
    const int64_t queries = seed % 3 == 0 ? 66 : 7;
    const int64_t keys = seed % 2 == 0 ? queries : queries + 4;
    const Value scores = MatMul(sketch.Input({2, 1, queries, 2}), sketch.Input({2, 1, 2, keys}));
    MaskDrawer drawer(sketch, seed);
    const Value result = MatMul(Softmax(drawer.Masked(scores), 3, false),
                                sketch.Input({2, 1, keys, 2}, DType::kFloat32, 1, 2));
    const prim::Graph graph = sketch.builder().Finish({&result, 1});
    WeightCache cache;
    const prim::Graph rewritten = Rewrite(graph, {}, nullptr, cache).graph;
    EXPECT_EQ(std::ranges::any_of(rewritten.nodes, HasLengths), drawer.is_causal());
    test::ExpectClose(test::Interpret(rewritten, sketch.inputs())[0],
                      test::Interpret(graph, sketch.inputs())[0]);
  }
}

}  // namespace
}  // namespace gconv::rewrites
