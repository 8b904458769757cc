// Pooling within regions of interest. A box is (left, top, right, bottom).

#include <algorithm>
#include <array>
#include <cmath>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// Each sample of a bin is a few nodes of the graph.
constexpr double kMostSamplesInBin = 4096;

// One of the pixels along an axis that go into each bin. Both members are [boxes, bins].
struct BinTap {
  Value pixel;
  Value weight;
};

// The boxes along one axis of the image.
struct Spans {
  Value start;    // [boxes, 1]
  Value bin;      // The length of one.
  Value samples;  // In a bin.
  int64_t bins;
  int64_t size;  // Of the image.
};

Spans ReadSpans(Call& call, Value boxes, size_t axis, int64_t bins) {
  constexpr auto kShifts =
      std::to_array<Choice<double>>({{"half_pixel", 0.5}, {"output_half_pixel", 0}});
  const double shift = Choose(call, "coordinate_transformation_mode",
                              call.opset() < 16 ? "output_half_pixel" : "half_pixel", kShifts);
  const Value corners = boxes * call.Float("spatial_scale", 1) + -shift;
  const int64_t column = axis == 2 ? 1 : 0;
  const Value start = Slice(corners, 1, column, 1);
  const Value length = Slice(corners, 1, column + 2, 1) - start;
  const Value bin =
      (shift == 0 ? Max(length, ScalarLike(length, 1)) : length) / IntegerLike(length, bins);
  const int64_t ratio = call.Int("sampling_ratio", 0);
  return {start, bin, ratio > 0 ? IntegerLike(bin, ratio) : Apply(ElementwiseOp::kCeil, {bin}),
          bins, call.Input(0).shape()[axis]};
}

double MostSamples(const Spans& spans) {
  return std::ranges::max(ToVector<double>(spans.samples.builder().Fold(spans.samples)));
}

// Two for each sample. A box with fewer samples repeats its last, at no weight unless
// `repeats_count`.
std::vector<BinTap> TapsOf(const Spans& spans, bool repeats_count) {
  const Value zero = ScalarLike(spans.bin, 0);
  const auto last = static_cast<double>(spans.size - 1);
  const Value bins = Cast(Positions(zero.builder(), {1, spans.bins}, 1), zero.dtype());
  const Value samples = Max(spans.samples, ScalarLike(zero, 1));
  const auto count = static_cast<int64_t>(std::max(1.0, MostSamples(spans)));
  std::vector<BinTap> taps;
  for (int64_t i = 0; i < count; ++i) {
    const Value number = Min(IntegerLike(zero, i), samples + -1);
    const Value point = spans.start + bins * spans.bin + (number + 0.5) * spans.bin / samples;
    const Value counts = Apply(ElementwiseOp::kAnd,
                               {Equal(point, Clamp(point, -1, last + 1)),
                                Less(repeats_count ? zero : IntegerLike(zero, i), spans.samples)});
    const Value inside = Select(counts, Clamp(point, 0, last), zero);
    const Value low = Floor(inside);
    const Value past = inside - low;
    taps.push_back({Cast(low, DType::kInt64), Select(counts, -past + 1, zero)});
    taps.push_back({Cast(Clamp(low + 1, 0, last), DType::kInt64), past});
  }
  return taps;
}

// The mode "max" takes the largest weighted pixel, not the largest interpolated sample.
Results RoiAlign(Call& call) {
  constexpr auto kModes = std::to_array<Choice<bool>>({{"avg", false}, {"max", true}});
  const bool takes_largest = Choose(call, "mode", "avg", kModes);
  const Value x = Widen(WithRank(call.Input(0), 4));
  const int64_t count = call.Input(2).count();
  Value boxes = WithShape(call.Input(1), {count, 4});
  if (call.Int("sampling_ratio", 0) <= 0) {
    boxes = call.builder().Constant(call.Known(1));  // They decide how many samples there are.
  }
  boxes = Cast(boxes, x.dtype());
  const Spans down = ReadSpans(call, boxes, 2, Positive(call.Int("output_height", 1), "height"));
  const Spans across = ReadSpans(call, boxes, 3, Positive(call.Int("output_width", 1), "width"));
  if (count == 0) {
    return ZerosLike(call.Input(0), {0, x.shape()[1], down.bins, across.bins});
  }
  if (std::max(1.0, MostSamples(down)) * std::max(1.0, MostSamples(across)) > kMostSamplesInBin) {
    Fail(ErrorCode::kUnsupported, "gconv takes at most {} samples in a bin", kMostSamplesInBin);
  }

  const Value pixels = MergeAxes(MergeAxes(MoveAxis(x, 1, 3), 0), 0);
  const Value images = AlongAxis(CheckPositions(call.Input(2), x.shape()[0]), 0, 2);
  const std::vector<BinTap> columns = TapsOf(across, takes_largest);
  std::optional<Value> total;
  for (const BinTap& row : TapsOf(down, takes_largest)) {
    const Value line = images * IntegerLike(images, down.size) + row.pixel;
    const Value first = InsertAxis(line * IntegerLike(line, across.size), 2);
    for (const BinTap& column : columns) {
      const Value weight = InsertAxis(row.weight, 2) * InsertAxis(column.weight, 1);
      const Value term =
          Take(pixels, first + InsertAxis(column.pixel, 1), 0) * InsertAxis(weight, 3);
      total = takes_largest && total ? Max(*total, term) : Plus(term, total);
    }
  }
  if (!takes_largest) {
    total = *total / AlongAxis(Max(down.samples * across.samples, ScalarLike(x, 1)), 0, 4);
  }
  return Cast(MoveAxis(*total, 3, 1), call.Input(0).dtype());
}

// Pools the pixels from `first` to `last` of an axis. A bin that lies outside x gives -inf.
Value BinMaxima(Value x, size_t axis, float first, float last, int64_t bins) {
  const float bin = std::max(last - first + 1, 1.0F) / static_cast<float>(bins);
  const auto bound = [&](float place) {
    return std::fmin(std::fmax(first + place, 0.0F), static_cast<float>(x.shape()[axis]));
  };
  std::vector<Value> maxima;
  for (int64_t i = 0; i < bins; ++i) {
    const auto begin = static_cast<int64_t>(bound(std::floor(static_cast<float>(i) * bin)));
    const auto end = static_cast<int64_t>(bound(std::ceil(static_cast<float>(i + 1) * bin)));
    const Value pixels = Slice(x, axis, begin, std::max<int64_t>(end - begin, 0));
    maxima.push_back(ReduceAlong(pixels, Reduction::kMax, axis));
  }
  return prim::expr::Concat(maxima, axis);
}

// Each box has the number of its image before it.
Results MaxRoiPool(Call& call) {
  const Value x = WithRank(call.Input(0), 4);
  const Shape bins = Required(call.Ints("pooled_shape"), "pooled shape");
  if (bins.size() != 2) {
    Fail(ErrorCode::kBadFile, "its pooled shape is {}", gconv::ToString(bins));
  }
  const double scale = call.Float("spatial_scale", 1);
  WithShape(call.Input(1), {call.Input(1).count() / 5, 5});
  const std::vector<double> numbers = ToVector<double>(call.Known(1));
  std::vector pooled = {
      ZerosLike(x, {0, x.shape()[1], Positive(bins[0], "height"), Positive(bins[1], "width")})};
  for (size_t box = 0; box < numbers.size(); box += 5) {
    if (!(numbers[box] >= 0 && numbers[box] < static_cast<double>(x.shape()[0]))) {
      Fail(ErrorCode::kInvalidInput, "{} has no image {}", ToString(x), numbers[box]);
    }
    const auto corner = [&](size_t i) {
      return std::round(static_cast<float>(numbers[box + i] * scale));
    };
    const Value image = Slice(x, 0, static_cast<int64_t>(numbers[box]), 1);
    const Value rows = BinMaxima(image, 2, corner(2), corner(4), bins[0]);
    pooled.push_back(BinMaxima(rows, 3, corner(1), corner(3), bins[1]));
  }
  const Value maxima = prim::expr::Concat(pooled, 0);
  return Select(Equal(maxima, ScalarLike(x, -kInfinity)), ScalarLike(x, 0), maxima);
}

}  // namespace

const RuleTable kRoiPoolingRules = {{"MaxRoiPool", MaxRoiPool}, {"RoiAlign", RoiAlign}};

}  // namespace gconv::trace
