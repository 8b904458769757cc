// Operators that read an image at computed coordinates, as weighted sums of gathered pixels.

#include <algorithm>
#include <array>

#include "base/multi_index.h"
#include "trace/rules/arguments.h"
#include "trace/rules/convolution.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"
#include "trace/rules/windows.h"

namespace gconv::trace {
namespace {

using prim::expr::Integer;

// One of the pixels along an axis that go into each result.
struct Tap {
  Value position;  // A whole number, which may lie outside the image.
  Value weight;
};

// Keys' cubic kernel with a slope of -0.75, within a distance of 1 and from there to 2.
Value NearWeight(Value distance) {
  return (distance * 1.25 + -2.25) * distance * distance + 1;
}

Value FarWeight(Value distance) {
  return (((distance + -5) * distance + 8) * distance + -4) * -0.75;
}

std::vector<Tap> NearestTap(Value center) {
  return {{Apply(ElementwiseOp::kRound, {center}), ScalarLike(center, 1)}};
}

std::vector<Tap> LinearTaps(Value center) {
  const Value left = Floor(center);
  const Value past = center - left;
  return {{left, -past + 1}, {left + 1, past}};
}

std::vector<Tap> CubicTaps(Value center) {
  const Value left = Floor(center);
  const Value past = center - left;
  const Value rest = -past + 1;
  return {{left + -1, FarWeight(past + 1)},
          {left, NearWeight(past)},
          {left + 1, NearWeight(rest)},
          {left + 2, FarWeight(rest + 1)}};
}

enum class Padding { kZeros, kBorder, kReflection };

struct Sampler {
  std::vector<Tap> (*taps_around)(Value center) = LinearTaps;
  Padding padding = Padding::kZeros;
  bool aligns_corners = false;
};

// The mirrors stand on the outermost pixels' centres if corners are aligned, else on their edges.
Value ReflectCoordinate(Value index, int64_t size, bool aligns_corners) {
  const int64_t period = aligns_corners ? std::max<int64_t>(2 * size - 2, 1) : 2 * size;
  const Value modulus = Integer(index.builder(), period);
  const Value wrapped =
      Apply(ElementwiseOp::kRem, {Apply(ElementwiseOp::kRem, {index, modulus}) + modulus, modulus});
  return Min(wrapped, Integer(index.builder(), aligns_corners ? period : period - 1) - wrapped);
}

// `centers` has a coordinate in pixels for each of x's spatial axes, and all broadcast to
// [batch, ...]. The result is [batch, ..., channels].
Value Sample(Value x, const std::vector<Value>& centers, const Sampler& sampler) {
  Builder& builder = x.builder();
  std::vector<std::vector<Tap>> taps;
  Shape tap_counts;
  Value pixels = MoveAxis(x, 1, x.rank() - 1);
  for (const Value center : centers) {
    taps.push_back(sampler.taps_around(center));
    tap_counts.push_back(std::ssize(taps.back()));
    pixels = MergeAxes(pixels, 0);
  }

  const size_t rank = centers[0].rank();
  const Value images = AlongAxis(Iota(builder, x.shape()[0]), 0, rank);
  std::optional<Value> sum;
  ForEachIndex(tap_counts, [&](const Shape& chosen) {
    Value row = images;
    Value weight = AlongAxis(ScalarLike(x, 1), 0, rank);
    Value is_inside = Scalar(builder, DType::kBool, 1);
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const int64_t size = x.shape()[axis + 2];
      const Tap& tap = taps[axis][chosen[axis]];
      const Value index = Cast(tap.position, DType::kInt64);
      const Value source = sampler.padding == Padding::kReflection
                               ? ReflectCoordinate(index, size, sampler.aligns_corners)
                               : Clamp(index, 0, static_cast<double>(size - 1));
      row = row * Integer(builder, size) + source;
      weight = weight * tap.weight;
      is_inside = Apply(ElementwiseOp::kAnd, {is_inside, Equal(index, source)});
    }
    const Value term = Take(pixels, row, 0) * InsertAxis(weight, rank);
    sum = Plus(sampler.padding == Padding::kZeros
                   ? Select(InsertAxis(is_inside, rank), term, ScalarLike(x, 0))
                   : term,
               sum);
  });
  return *sum;
}

// Before opset 20, the modes had the names that PyTorch gives them.
Sampler ReadSampler(Call& call) {
  constexpr auto kModes = std::to_array<Choice<decltype(Sampler::taps_around)>>({
      {"nearest", NearestTap},
      {"linear", LinearTaps},
      {"bilinear", LinearTaps},
      {"cubic", CubicTaps},
      {"bicubic", CubicTaps},
  });
  constexpr auto kPaddings = std::to_array<Choice<Padding>>({
      {"zeros", Padding::kZeros},
      {"border", Padding::kBorder},
      {"reflection", Padding::kReflection},
  });
  return {Choose(call, "mode", "linear", kModes), Choose(call, "padding_mode", "zeros", kPaddings),
          call.Flag("align_corners")};
}

Value SampledImage(Call& call) {
  const Value x = call.Input(0);
  if (!IsFloat(x.dtype()) || x.rank() < 3 || x.rank() > 5) {
    Fail(ErrorCode::kUnsupported, "gconv does not sample {}", ToString(x));
  }
  return Widen(x);
}

Results GridSample(Call& call) {
  const Value x = SampledImage(call);
  const Value grid = Cast(call.Input(1), x.dtype());
  const Sampler sampler = ReadSampler(call);
  const auto count = static_cast<int64_t>(x.rank() - 2);
  const size_t last = x.rank() - 1;
  if (grid.rank() != x.rank() || grid.shape()[last] != count || grid.shape()[0] != x.shape()[0]) {
    Fail(ErrorCode::kInvalidInput, "{} is no grid for {}", ToString(grid), ToString(x));
  }
  // The grid lists the last axis first.
  std::vector<Value> centers;
  for (int64_t axis = 0; axis < count; ++axis) {
    const auto size = static_cast<double>(x.shape()[axis + 2]);
    const Value fraction = (Pick(grid, last, count - 1 - axis) + 1) * 0.5;
    centers.push_back(sampler.aligns_corners ? fraction * (size - 1) : fraction * size + -0.5);
  }
  return Cast(MoveAxis(Sample(x, centers, sampler), last, 1), call.Input(0).dtype());
}

// What each tap of each window reads, as [batch, channels * taps, windows]. `places` is the shape
// of the result's spatial axes.
Value DeformedColumns(Call& call, Value x, const prim::SlidingWindow& window, const Shape& places) {
  const size_t rank = places.size();
  const int64_t batch = x.shape()[0];
  const int64_t groups = call.Int("offset_group", 1);
  const Value images = MergeAxes(SplitAxis(x, 1, groups), 0);
  const int64_t taps = ElementCount(window.sizes);
  const auto per_tap = [&](size_t input, int64_t count) {
    Shape shape = places;
    shape.insert(shape.begin(), {batch, ZerosLike(x, {groups, taps, count}).count()});
    const Value given = Widen(WithShape(call.Input(input), shape));
    return Reshape(given, {images.shape()[0], taps, count, ElementCount(places)});
  };
  const Value offsets = per_tap(2, std::ssize(places));

  Shape both = window.sizes;
  both.insert(both.end(), places.begin(), places.end());
  std::vector<Value> centers;
  for (size_t i = 0; i < rank; ++i) {
    Shape along(2 * rank, 1);
    along[i] = window.sizes[i];
    along[rank + i] = places[i];
    const Value regular =
        Reshape(Permute(TapPlaces(x.builder(), window, i, places[i]), {1, 0}), along);
    centers.push_back(
        Pick(offsets, 2, static_cast<int64_t>(i)) +
        Reshape(BroadcastTo(Cast(regular, x.dtype()), both), {taps, ElementCount(places)}));
  }
  Value columns = Sample(images, centers, {});
  if (call.Optional(4)) {
    columns = columns * MoveAxis(per_tap(4, 1), 2, 3);
  }
  return Reshape(MoveAxis(columns, 3, 1), {batch, x.shape()[1] * taps, ElementCount(places)});
}

Results DeformConv(Call& call) {
  const Value x = SampledImage(call);
  const Value weight = Widen(call.Input(1));
  const prim::SlidingWindow window = ReadConvWindow(call, x, weight);
  const int64_t groups = call.Int("group", 1);
  const Shape shape = Conv(x, weight, window, groups).shape();
  const Value columns = DeformedColumns(call, x, window, {shape.begin() + 2, shape.end()});
  const Value rows = Reshape(weight, {shape[1], columns.shape()[1] / groups});
  const Value image =
      Reshape(MatMul(SplitAxis(rows, 0, groups), SplitAxis(columns, 1, groups)), shape);
  return Cast(WithChannelBias(image, call.Optional(3)), call.Input(0).dtype());
}

}  // namespace

const RuleTable kSamplingRules = {{"DeformConv", DeformConv}, {"GridSample", GridSample}};

}  // namespace gconv::trace
