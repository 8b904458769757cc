// Operators that depend on the order of the elements along an axis.

#include <algorithm>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

template <prim::Reduction Kind>
Results Cumulative(Call& call) {
  Value x = call.Input(0);
  const size_t axis = Axis(OneInteger(call, 1), x.rank());
  const bool reverse = call.Flag("reverse");
  x = reverse ? Flip(x, axis) : x;
  if (call.Flag("exclusive") && x.count() > 0) {
    x = Pad(x, axis, 1, -1, ScalarLike(x, Kind == prim::Reduction::kSum ? 0 : 1));
  }
  x = Scan(x, Kind, axis);
  return reverse ? Flip(x, axis) : x;
}

Results TopK(Call& call) {
  call.Ignore("sorted");  // The results are always sorted.
  const Value x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", -1), x.rank());
  const int64_t count = call.opset() < 10 ? call.Int("k") : OneInteger(call, 1);
  const Value order = Slice(ArgSort(x, axis, call.Flag("largest", true)), axis, 0, count);
  return std::vector{TakeAlong(x, order, axis), order};
}

Results ReverseSequence(Call& call) {
  const Value x = call.Input(0);
  const std::vector<size_t> axes =
      Axes({call.Int("batch_axis", 1), call.Int("time_axis", 0)}, std::min<size_t>(x.rank(), 2));
  const size_t batch_axis = axes[0];
  const size_t time_axis = axes[1];
  const Value lengths = WithShape(call.Input(1), {x.shape()[batch_axis]});
  const Value ends = AlongAxis(CheckPositions(lengths, x.shape()[time_axis] + 1), batch_axis, 2);
  const Shape shape = {x.shape()[0], x.shape()[1]};
  const Value times = Positions(call.builder(), shape, time_axis);
  const Value sources = Select(Less(times, ends), ends - times + -1, times);
  return Take(MergeAxes(x, 0), PositionsAlong(ZerosLike(x, shape), sources, time_axis), 0);
}

}  // namespace

const RuleTable kOrderingRules = {
    {"CumProd", Cumulative<prim::Reduction::kProduct>},
    {"CumSum", Cumulative<prim::Reduction::kSum>},
    {"ReverseSequence", ReverseSequence},
    {"TopK", TopK},
};

}  // namespace gconv::trace
