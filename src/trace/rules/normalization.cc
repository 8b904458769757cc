#include "trace/rules/normalization.h"

#include <algorithm>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

// Before opset 13, these operators treat every axis from the given one on as a single row.
template <Value (*Function)(Value x, size_t axis)>
Results AlongRows(Call& call) {
  const Value x = call.Input(0);
  if (call.opset() >= 13) {
    return Function(x, Axis(call.Int("axis", -1), x.rank()));
  }
  const size_t axis = Axis(call.Int("axis", 1), x.rank());
  return Reshape(Function(AsMatrix(x, axis), 1), x.shape());
}

template <bool Log>
Value SoftmaxOf(Value x, size_t axis) {
  return Softmax(x, axis, Log);
}

Value Hardmax(Value x, size_t axis) {
  if (x.count() == 0) {
    return x;
  }
  const Value best = ArgReduce(x, Reduction::kMax, axis);
  return Cast(Equal(Positions(x.builder(), x.shape(), axis), best), x.dtype());
}

// The first input, at no less than the precision that the node asks for.
Value Stashed(Call& call) {
  const bool f64 = ReadDType(call, "stash_type", DType::kFloat32) == DType::kFloat64;
  return f64 ? Cast(call.Input(0), DType::kFloat64) : call.Input(0);
}

// A tensor that has one element a channel, ready to broadcast against x.
Value PerChannel(Value vector, Value x) {
  const size_t axis = Axis(1, x.rank());
  return AlongAxis(Cast(Reshape(vector, {x.shape()[axis]}), x.dtype()), axis, x.rank());
}

Results LayerNorm(Call& call) {
  const Value x = Stashed(call);
  const size_t axis = Axis(call.Int("axis", -1), x.rank());
  const double epsilon = call.Float("epsilon", kDefaultEpsilon);
  const Value scale = Cast(call.Input(1), x.dtype());
  const Value bias = Cast(call.Optional(2).value_or(ScalarLike(x, 0)), x.dtype());
  const Value result = Cast(Norm(x, axis, scale, bias, {epsilon, true}), call.Input(0).dtype());
  if (call.output_count() == 1) {
    return result;
  }
  const Statistics statistics = StatisticsOf(Widen(x), AxesFrom(axis, x.rank()));
  const DType stash = ReadDType(call, "stash_type", DType::kFloat32);
  return std::vector{result, Cast(statistics.mean, stash), Cast(statistics.Gain(epsilon), stash)};
}

Results RmsNorm(Call& call) {
  const Value scale = call.Input(1);
  Value x = Stashed(call);
  x = x.dtype() == scale.dtype() ? x : Widen(x);
  const Value result = Norm(x, Axis(call.Int("axis", -1), x.rank()), Cast(scale, x.dtype()),
                            ScalarLike(x, 0), {call.Float("epsilon", kDefaultEpsilon), false});
  return Cast(result, scale.dtype());
}

Value NormalizeGroupsOf(Call& call, int64_t groups, int64_t units) {
  const Value result = NormalizeGroups(Widen(Stashed(call)), groups, units, call.Input(1),
                                       call.Input(2), call.Float("epsilon", kDefaultEpsilon));
  return Cast(result, call.Input(0).dtype());
}

int64_t Channels(Call& call) {
  return call.Input(0).shape()[Axis(1, call.Input(0).rank())];
}

Results InstanceNorm(Call& call) {
  return NormalizeGroupsOf(call, Channels(call), Channels(call));
}

Results GroupNorm(Call& call) {
  const int64_t groups = call.Int("num_groups");
  const int64_t channels = Channels(call);
  return NormalizeGroupsOf(call, groups, call.opset() < 21 ? groups : channels);
}

// Before opset 14, a node is in training if it has further results.
Results BatchNorm(Call& call) {
  const Value given = call.Input(0);
  Value x = Widen(given.rank() == 1 ? AlongAxis(given, 0, 2) : given);
  // Unless it is "spatial", each element of a sample is a channel of its own.
  while (!call.Flag("spatial", true) && x.rank() > 2) {
    x = MergeAxes(x, 1);
  }
  const auto input = [&](size_t index) { return PerChannel(call.Input(index), x); };
  const auto normalise = [&](const Statistics& statistics) {
    const Value gain =
        input(1) / Sqrt(statistics.variance + call.Float("epsilon", kDefaultEpsilon));
    return Cast(Reshape((x - statistics.mean) * gain + input(2), given.shape()), given.dtype());
  };
  const Statistics running = {input(3), input(4)};
  const double momentum = call.Float("momentum", 0.9);
  if (!call.Flag("training_mode", call.opset() < 14 && (call.HasOutput(1) || call.HasOutput(2)))) {
    return normalise(running);
  }

  std::vector<size_t> axes = AxesFrom(1, x.rank());
  axes[0] = 0;
  const Statistics current = StatisticsOf(x, axes);
  const auto updated = [&](size_t index, Value latest) {
    const Value old = call.Input(index);
    return Cast(Reshape(input(index) * momentum + latest * (1 - momentum), old.shape()),
                old.dtype());
  };
  return std::vector{normalise(current), updated(3, current.mean), updated(4, current.variance)};
}

Results MeanVarianceNorm(Call& call) {
  const Value x = Widen(call.Input(0));
  const Statistics statistics =
      StatisticsOf(x, Axes(call.Ints("axes").value_or(Shape{0, 2, 3}), x.rank()));
  return Cast((x - statistics.mean) / (Sqrt(statistics.variance) + 1e-9), call.Input(0).dtype());
}

// A vector of zeros gives zeros.
Results LpNorm(Call& call) {
  const Value x = Widen(call.Input(0));
  const auto p = static_cast<double>(Positive(call.Int("p", 2), "p"));
  const size_t axis = Axis(call.Int("axis", -1), x.rank());
  const Value norm = Power(ReduceAlong(Power(Abs(x), p), Reduction::kSum, axis), 1 / p);
  return Cast(x / Select(Equal(norm, ScalarLike(x, 0)), ScalarLike(x, 1), norm),
              call.Input(0).dtype());
}

Results LocalResponseNorm(Call& call) {
  const int64_t channels = Channels(call);
  const int64_t size = Positive(call.Int("size"), "size");
  const int64_t before = std::min((size - 1) / 2, channels);
  const int64_t after = std::min(size / 2, channels);
  const Value x = MoveAxis(Widen(call.Input(0)), 1, call.Input(0).rank() - 1);
  const size_t last = x.rank() - 1;
  const Value squares = PadWithZeros(x * x, last, before, after);
  std::optional<Value> sum;
  for (int64_t start = 0; start <= before + after; ++start) {
    sum = Plus(Slice(squares, last, start, channels), sum);
  }
  const Value base =
      *sum * (call.Float("alpha", 1e-4) / static_cast<double>(size)) + call.Float("bias", 1);
  return Cast(MoveAxis(x / Power(base, call.Float("beta", 0.75)), last, 1), call.Input(0).dtype());
}

}  // namespace

Value Statistics::Gain(double epsilon) const {
  return ScalarLike(variance, 1) / Sqrt(variance + epsilon);
}

Statistics StatisticsOf(Value x, std::span<const size_t> axes, bool center) {
  if (!center) {
    const Value square = Average(x * x, axes);
    return {ZerosLike(x, square.shape()), square};
  }
  const Value mean = Average(x, axes);
  const Value centered = x - mean;
  return {mean, Average(centered * centered, axes)};
}

Value NormalizeGroups(Value x, int64_t groups, int64_t units, Value scale, Value shift,
                      double epsilon) {
  const Value normal =
      Norm(SplitAxis(x, 1, groups), 2, ScalarLike(x, 1), ScalarLike(x, 0), {epsilon, true});
  const int64_t sample = ElementCount(std::span(x.shape()).subspan(1));
  const Value runs = Reshape(normal, {x.shape()[0], units, sample / std::max<int64_t>(units, 1)});
  return Reshape(runs * PerChannel(scale, runs) + PerChannel(shift, runs), x.shape());
}

const RuleTable kNormalizationRules = {
    {"BatchNormalization", BatchNorm},
    {"GroupNormalization", GroupNorm},
    {"Hardmax", AlongRows<Hardmax>},
    {"InstanceNormalization", InstanceNorm},
    {"LRN", LocalResponseNorm},
    {"LayerNormalization", LayerNorm},
    {"LogSoftmax", AlongRows<SoftmaxOf<true>>},
    {"LpNormalization", LpNorm},
    {"MeanVarianceNormalization", MeanVarianceNorm},
    {"RMSNormalization", RmsNorm},
    {"Softmax", AlongRows<SoftmaxOf<false>>},
};

}  // namespace gconv::trace
