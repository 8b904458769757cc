#include "trace/rules/pooling.h"

#include <algorithm>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"
#include "trace/rules/windows.h"

namespace gconv::trace {
namespace {

using prim::SlidingWindow;

// The number of each element, with the spatial axes counted in reverse if `column_major`.
Value Numbered(Value x, bool column_major) {
  Shape order = prim::expr::FirstAxes(x.rank());
  if (column_major) {
    std::reverse(order.begin() + 2, order.end());
  }
  return Permute(Reshape(Iota(x.builder(), x.count()), Permute(x, order).shape()), order);
}

// Follows the largest element of each window along one axis after another. The last goes first, so
// that a tie goes to the earliest element.
Value LocateMaxima(Call& call, const SlidingWindow& window, Value pooled, bool column_major) {
  Value values = call.Input(0);
  Value numbers = Numbered(values, column_major);
  for (size_t i = window.sizes.size(); i-- > 0;) {
    const size_t axis = i + 2;
    const auto number = [&](int64_t value) { return Integer(call.builder(), value); };
    const Value places = TapPlaces(call.builder(), window, i, pooled.shape()[axis]);
    // A tap in the padding reads the window's first element instead.
    const Value last = number(values.shape()[axis] - 1);
    const Value is_early = Less(places, number(0));
    const Value first = ReduceAlong(Select(is_early, last, Min(places, last)), Reduction::kMin, 1);
    const Value sources = Select(is_early, first, Select(Less(last, places), first, places));

    const Value best = ArgReduce(Take(values, sources, axis), Reduction::kMax, axis + 1);
    Shape shape = values.shape();
    shape[axis] = pooled.shape()[axis];
    for (Value* each : {&values, &numbers}) {
      *each = Reshape(TakeAlong(Take(*each, sources, axis), best, axis + 1), shape);
    }
  }
  return numbers;
}

Results MaxPool(Call& call) {
  const SlidingWindow window =
      WithOverhang(call, call.Input(0), ReadPoolWindow(call, call.Input(0)));
  const Value pooled = Pool(call.Input(0), window, Reduction::kMax);
  const bool column_major = call.Flag("storage_order");
  if (!call.HasOutput(1)) {
    return pooled;
  }
  return std::vector{pooled, LocateMaxima(call, window, pooled, column_major)};
}

Results AveragePool(Call& call) {
  return AverageWindows(call, call.Input(0));
}

Results LpPool(Call& call) {
  const Value x = call.Input(0);
  const auto p = static_cast<double>(Positive(call.Int("p", 2), "p"));
  const SlidingWindow window = WithOverhang(call, x, ReadPoolWindow(call, x));
  return Cast(Power(Pool(Power(Abs(Widen(x)), p), window, Reduction::kSum), 1 / p), x.dtype());
}

// As in ONNX's test data, the indices count within the shape that the window implies, and a larger
// output_shape only adds zeros at the far edges.
Results MaxUnpool(Call& call) {
  const Value x = call.Input(0);
  const SlidingWindow window = ReadPoolWindow(call, x);
  Shape shape = x.shape();
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    shape[i + 2] = (Positive(shape[i + 2], "input's size") - 1) * window.strides[i] +
                   SpanOf(window, i) - window.pads_before[i] - window.pads_after[i];
  }
  const int64_t count = ZerosLike(x, shape).count();
  const Value indices = CheckPositions(WithShape(call.Input(1), x.shape()), count);
  Value image = Reshape(Put(ZerosLike(x, {count}), indices, x, std::nullopt), shape);

  const Shape wanted = call.Optional(2) ? call.KnownInts(2) : shape;
  if (!std::ranges::equal(wanted, shape, std::greater_equal())) {
    Fail(ErrorCode::kUnsupported, "its output shape {} does not hold {}", gconv::ToString(wanted),
         ToString(image));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    image = PadWithZeros(image, axis, 0, wanted[axis] - shape[axis]);
  }
  return image;
}

}  // namespace

Value AverageWindows(Call& call, Value x) {
  const SlidingWindow window = ReadPoolWindow(call, x);
  const Value sum = Pool(Widen(x), WithOverhang(call, x, window), Reduction::kSum);
  const bool counts_padding = call.Flag("count_include_pad");
  Value divisor = ScalarLike(sum, 1);
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const int64_t before = window.pads_before[axis];
    const int64_t begin = counts_padding ? 0 : before;
    const int64_t end =
        before + x.shape()[axis + 2] + (counts_padding ? window.pads_after[axis] : 0);
    call.builder().Spend(sum.shape()[axis + 2]);
    Shape counts(sum.shape()[axis + 2]);
    for (int64_t position = 0; position < std::ssize(counts); ++position) {
      const auto taps_below = [&](int64_t limit) {
        const int64_t distance = limit - position * window.strides[axis];
        return std::clamp<int64_t>((distance + window.dilations[axis] - 1) / window.dilations[axis],
                                   0, window.sizes[axis]);
      };
      counts[position] = taps_below(end) - taps_below(begin);
    }
    divisor = divisor *
              AlongAxis(ConstantVector(call.builder(), sum.dtype(), counts), axis + 2, x.rank());
  }
  return Cast(sum / divisor, x.dtype());
}

const RuleTable kPoolingRules = {
    {"AveragePool", AveragePool},
    {"LpPool", LpPool},
    {"MaxPool", MaxPool},
    {"MaxUnpool", MaxUnpool},
};

}  // namespace gconv::trace
