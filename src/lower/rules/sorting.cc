#include <vector>

#include "base/dtype.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// The stable overloads take by name what the others take by position.
Results Sort(Call& call) {
  const Value x = call.Self();
  const int64_t axis = call.Int(1, "dim", -1);
  const bool descending = call.Flag(2, "descending", false);
  call.Ignore(kKeyword, "stable");
  if (x.rank() == 0) {
    return std::vector{x, Int(x.emitter(), 0)};
  }
  return Top(x, axis, SizeOf(x, axis), descending);
}

Results ArgSort(Call& call) {
  return Sort(call).values()[1];
}

Results TopK(Call& call) {
  call.Ignore(4, "sorted");
  const Value x = call.Self();
  const std::vector<Value> top = Top(x.rank() == 0 ? Flatten(x) : x, call.Int(2, "dim", -1),
                                     call.Size(1, "k"), call.Flag(3, "largest", true));
  return x.rank() == 0 ? std::vector{x, Int(x.emitter(), 0)} : top;
}

// How many of the bounds, along their last axis, come before each value. NaN comes after them all.
Value CountBefore(Call& call, const Operand& values, Value bounds) {
  const DType dtype = ResultType({values, {bounds}});
  const Value x = Unsqueeze(Cast(values.value, dtype), {-1});
  bounds = Cast(bounds.rank() > 1 ? Unsqueeze(bounds, {-2}) : bounds, dtype);
  const bool right = call.String(kKeyword, "side", "left") == "right";
  const Value is_before =
      Not(Op(call.Flag(kKeyword, "right", false) || right ? "Less" : "LessOrEqual", {x, bounds}));
  const Value count = Sum(Cast(is_before, DType::kInt64), {-1}, false);
  return call.Flag(kKeyword, "out_int32", false) ? Cast(count, DType::kInt32) : count;
}

Results Bucketize(Call& call) {
  return CountBefore(call, call.TensorOrNumber(0, "self"), call.Tensor(1, "boundaries"));
}

Results SearchSorted(Call& call) {
  call.Ignore(kKeyword, "sorter");  // Counting needs no order.
  return CountBefore(call, call.TensorOrNumber(1, "self"), call.Tensor(0, "sorted_sequence"));
}

Results SortRows(Call& call) {
  const Value x = AtLeastVector(call.Self());
  return WithRankOf(Top(x, 0, SizeOf(x, 0), false)[0], call.Self());
}

}  // namespace

std::vector<RuleRow> SortingRules() {
  return {
      {"argsort", ArgSort},
      {"argsort.stable", ArgSort},
      {"bucketize.Tensor", Bucketize},
      {"msort", SortRows},
      {"searchsorted.Scalar", SearchSorted},
      {"searchsorted.Tensor", SearchSorted},
      {"sort", Sort},
      {"sort.stable", Sort},
      {"topk", TopK},
  };
}

}  // namespace gconv::lower
