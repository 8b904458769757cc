// Reductions along axes, the global pools among them.

#include <algorithm>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

using AxisList = std::span<const size_t>;
using Reducer = Value (*)(Value x, AxisList axes);

template <Reduction Kind>
Value Plain(Value x, AxisList axes) {
  return Reduce(x, Kind, axes);
}

constexpr Reducer kSum = Plain<Reduction::kSum>;

Value AsFloat(Value x) {
  return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat64);
}

Value Mean(Value x, AxisList axes) {
  // A small integer dtype may not hold the sum, or even the count.
  return Average(IsInteger(x.dtype()) && BitWidth(x.dtype()) < 64 ? Cast(x, DType::kInt64) : x,
                 axes);
}

Value SumSquare(Value x, AxisList axes) {
  return kSum(x * x, axes);
}

Value L1(Value x, AxisList axes) {
  return kSum(Apply(ElementwiseOp::kAbs, {x}), axes);
}

Value L2(Value x, AxisList axes) {
  return Sqrt(SumSquare(AsFloat(x), axes));
}

Value LogSum(Value x, AxisList axes) {
  return Apply(ElementwiseOp::kLog, {kSum(AsFloat(x), axes)});
}

Value LogSumExp(Value x, AxisList axes) {
  x = AsFloat(x);
  const Value peak = Reduce(x, Reduction::kMax, axes);
  const Value infinity = ScalarLike(x, kInfinity);
  const Value shift =
      Select(Less(Apply(ElementwiseOp::kAbs, {peak}), infinity), peak, ScalarLike(x, 0));
  return LogSum(Apply(ElementwiseOp::kExp, {x - shift}), axes) + shift;
}

Value ApplyKeepdims(Call& call, Value x, AxisList axes) {
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(x.shape()[axis]);
    }
  }
  return call.Flag("keepdims", true) ? x : Reshape(x, shape);
}

// `AxesAreInput` is the opset from which the axes are no longer an attribute.
template <Reducer Function, int64_t AxesAreInput = 18>
Results ReduceAxes(Call& call) {
  const Value x = call.Input(0);
  std::vector<size_t> axes =
      Axes(call.IntsOrInput("axes", AxesAreInput, 1).value_or(Shape()), x.rank());
  if (!call.Flag("noop_with_empty_axes") && axes.empty()) {
    axes = AxesFrom(0, x.rank());
  }
  std::ranges::sort(axes);
  return ApplyKeepdims(call, Cast(Function(Widen(x), axes), x.dtype()), axes);
}

template <Reducer Function>
Results GlobalPool(Call& call) {
  const Value x = call.Input(0);
  return Cast(Function(Widen(x), AxesFrom(2, x.rank())), x.dtype());
}

Results GlobalLpPool(Call& call) {
  const Value x = call.Input(0);
  const auto p = static_cast<double>(Positive(call.Int("p", 2), "p"));
  return Cast(Power(kSum(Power(Abs(Widen(x)), p), AxesFrom(2, x.rank())), 1 / p), x.dtype());
}

template <Reduction Kind>
Results Arg(Call& call) {
  const Value x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", 0), x.rank());
  const int64_t size = x.shape()[axis];
  if (!call.Flag("select_last_index")) {
    return ApplyKeepdims(call, ArgReduce(x, Kind, axis), {&axis, 1});
  }
  const Value from_end = ArgReduce(Flip(x, axis), Kind, axis);
  return ApplyKeepdims(call, -from_end + static_cast<double>(size - 1), {&axis, 1});
}

}  // namespace

const RuleTable kReductionRules = {
    {"ArgMax", Arg<Reduction::kMax>},
    {"ArgMin", Arg<Reduction::kMin>},
    {"GlobalAveragePool", GlobalPool<Mean>},
    {"GlobalLpPool", GlobalLpPool},
    {"GlobalMaxPool", GlobalPool<Plain<Reduction::kMax>>},
    {"ReduceL1", ReduceAxes<L1>},
    {"ReduceL2", ReduceAxes<L2>},
    {"ReduceLogSum", ReduceAxes<LogSum>},
    {"ReduceLogSumExp", ReduceAxes<LogSumExp>},
    {"ReduceMax", ReduceAxes<Plain<Reduction::kMax>>},
    {"ReduceMean", ReduceAxes<Mean>},
    {"ReduceMin", ReduceAxes<Plain<Reduction::kMin>>},
    {"ReduceProd", ReduceAxes<Plain<Reduction::kProduct>>},
    {"ReduceSum", ReduceAxes<kSum, 13>},
    {"ReduceSumSquare", ReduceAxes<SumSquare>},
};

}  // namespace gconv::trace
