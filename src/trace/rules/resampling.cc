// Resize and Upsample. Each axis is resampled in turn, as a weighted sum of gathered elements.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

struct Stretch {
  size_t axis;
  double input;
  double exact;    // The input times the scale.
  int64_t output;  // That, as a whole number.
  // What is resized of the axis, as fractions of it.
  double start = 0;
  double end = 1;

  double scale() const { return exact / input; }
  bool changes_anything() const { return exact != input || start != 0 || end != 1; }
};

// Where in the input position x of the output lies.
using Placement = double (*)(double x, const Stretch& stretch);

double HalfPixel(double x, const Stretch& s) {
  return (x + 0.5) * s.input / s.exact - 0.5;
}

double Cropped(double x, const Stretch& s) {
  return (s.start + (s.end - s.start) * (s.output > 1 ? x / (s.exact - 1) : 0.5)) * (s.input - 1);
}

constexpr auto kPlacements = std::to_array<Choice<Placement>>({
    {"half_pixel", HalfPixel},
    {"asymmetric", [](double x, const Stretch& s) { return x * s.input / s.exact; }},
    {"align_corners",
     [](double x, const Stretch& s) {
       return s.output > 1 ? x * (s.input - 1) / (s.exact - 1) : 0;
     }},
    {"pytorch_half_pixel",
     [](double x, const Stretch& s) { return s.output > 1 ? HalfPixel(x, s) : 0; }},
    {"half_pixel_symmetric",
     [](double x, const Stretch& s) {
       return HalfPixel(x, s) + s.input / 2 * (1 - static_cast<double>(s.output) / s.exact);
     }},
    {"tf_half_pixel_for_nn", [](double x, const Stretch& s) { return HalfPixel(x, s) + 0.5; }},
    {"tf_crop_and_resize", Cropped},
});

using Rounding = double (*)(double x);

constexpr auto kRoundings = std::to_array<Choice<Rounding>>({
    {"round_prefer_floor", [](double x) { return std::ceil(x - 0.5); }},
    {"round_prefer_ceil", [](double x) { return std::floor(x + 0.5); }},
    {"floor", [](double x) { return std::floor(x); }},
    {"ceil", [](double x) { return std::ceil(x); }},
});

struct Method {
  int radius;  // 0 for nearest, 1 for linear, 2 for cubic.
  Placement place;
  Rounding round;  // Null before opset 11: down when enlarging, and up when shrinking.
  double cubic_coefficient;
  bool antialias;
  bool exclude_outside;
  double filler;  // For what a crop takes from outside the input.

  // Antialiasing widens the filter as much as the axis shrinks.
  double Squeeze(const Stretch& stretch) const {
    return antialias ? std::min(stretch.scale(), 1.0) : 1;
  }

  int64_t Reach(const Stretch& stretch) const {
    return static_cast<int64_t>(std::ceil(radius / Squeeze(stretch)));
  }

  double Weight(double distance) const {
    const double x = std::fabs(distance);
    const double a = cubic_coefficient;
    if (radius == 1 || x >= 2) {
      return std::max(1 - x, 0.0);
    }
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
  }
};

Method ReadMethod(Call& call) {
  constexpr auto kRadii = std::to_array<Choice<int>>({{"nearest", 0}, {"linear", 1}, {"cubic", 2}});
  const bool old = call.opset() < 11;
  return {Choose(call, "mode", "nearest", kRadii),
          Choose(call, "coordinate_transformation_mode", old ? "asymmetric" : "half_pixel",
                 kPlacements),
          old ? nullptr : Choose(call, "nearest_mode", "round_prefer_floor", kRoundings),
          call.Float("cubic_coeff_a", -0.75),
          call.Flag("antialias"),
          call.Flag("exclude_outside"),
          call.Float("extrapolation_value", 0)};
}

Value TakeClamped(Value x, size_t axis, const std::vector<double>& places) {
  const auto last = static_cast<double>(x.shape()[axis] - 1);
  Shape sources(places.size());
  std::ranges::transform(places, sources.begin(), [&](double place) {
    return static_cast<int64_t>(std::fmin(std::fmax(place, 0), last));
  });
  return TakeAt(x, axis, sources);
}

Value Nearest(Value x, const Stretch& stretch, const Method& method, std::vector<double> centers) {
  for (double& center : centers) {
    const double older = stretch.scale() < 1 ? std::ceil(center) : std::floor(center);
    center = method.round != nullptr ? method.round(center) : older;
  }
  return TakeClamped(x, stretch.axis, centers);
}

// `read(places)` gives the input at these whole positions, which may lie outside it.
template <typename Read>
Value Blend(const Stretch& stretch, const Method& method, const std::vector<double>& centers,
            Read read) {
  const int64_t reach = method.Reach(stretch);
  const auto source = [&](size_t i, int64_t tap) {
    return std::floor(centers[i]) + static_cast<double>(tap);
  };
  const auto weight = [&](size_t i, int64_t tap) {
    const double place = source(i, tap);
    const bool excluded = method.exclude_outside && (place < 0 || place >= stretch.input);
    return excluded ? 0 : method.Weight((place - centers[i]) * method.Squeeze(stretch));
  };
  std::vector<double> totals(centers.size());
  for (size_t i = 0; i < centers.size(); ++i) {
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      totals[i] += weight(i, tap);
    }
  }
  std::optional<Value> sum;
  std::vector<double> sources(centers.size());
  std::vector<double> weights(centers.size());
  for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
    for (size_t i = 0; i < centers.size(); ++i) {
      sources[i] = source(i, tap);
      weights[i] = totals[i] != 0 ? weight(i, tap) / totals[i] : 0;
    }
    const Value taken = read(sources);
    const bool uniform = std::ranges::count(weights, weights[0]) == std::ssize(weights);
    const Value factors = uniform ? ScalarLike(taken, weights[0])
                                  : ConstantVector(taken.builder(), taken.dtype(), weights);
    sum = Plus(taken * AlongAxis(factors, stretch.axis, taken.rank()), sum);
  }
  return *sum;
}

// Enlarging by a small whole factor is that many interleaved filters, which need no gather.
Value InterpolateInPhases(Value x, const Stretch& stretch, const Method& method,
                          const std::vector<double>& centers) {
  const size_t axis = stretch.axis;
  const int64_t size = x.shape()[axis];
  const int64_t margin = method.radius;
  const Value padded = prim::expr::Concat(
      std::array{TakeAt(x, axis, Shape(margin, 0)), x, TakeAt(x, axis, Shape(margin, size - 1))},
      axis);
  const auto read = [&](std::vector<double> places) {
    for (double& place : places) {
      place += static_cast<double>(margin);
    }
    return TakeClamped(padded, axis, places);
  };
  const int64_t factor = stretch.output / size;
  std::vector<Value> phases;
  std::vector<double> own(size);
  for (int64_t phase = 0; phase < factor; ++phase) {
    for (int64_t i = 0; i < size; ++i) {
      own[i] = centers[i * factor + phase];
    }
    phases.push_back(InsertAxis(Blend(stretch, method, own, read), axis + 1));
  }
  return MergeAxes(prim::expr::Concat(phases, axis + 1), axis);
}

Value Interpolate(Value x, const Stretch& stretch, const Method& method,
                  const std::vector<double>& centers) {
  constexpr double kMostPhases = 8;
  const double scale = stretch.scale();
  if (scale == std::floor(scale) && scale <= kMostPhases) {
    return InterpolateInPhases(x, stretch, method, centers);
  }
  return Blend(stretch, method, centers, [&](const std::vector<double>& places) {
    return TakeClamped(x, stretch.axis, places);
  });
}

Value Resample(Value x, const Stretch& stretch, const Method& method) {
  if (stretch.output == 0) {
    return Slice(x, stretch.axis, 0, 0);
  }
  if (stretch.input == 0) {
    Fail(ErrorCode::kInvalidInput, "cannot enlarge an empty axis of {}", ToString(x));
  }
  x.builder().Spend(stretch.output);
  std::vector<double> centers(stretch.output);
  Shape is_inside(stretch.output);
  for (size_t i = 0; i < centers.size(); ++i) {
    // Scales are f32, so a position that is whole in f32 is meant to be.
    centers[i] = static_cast<float>(method.place(static_cast<double>(i), stretch));
    is_inside[i] = centers[i] >= 0 && centers[i] <= stretch.input - 1 ? 1 : 0;
  }
  x = method.radius == 0 ? Nearest(x, stretch, method, centers)
                         : Interpolate(x, stretch, method, centers);
  if (method.place != Cropped) {
    return x;
  }
  const Value mask =
      AlongAxis(ConstantVector(x.builder(), DType::kBool, is_inside), stretch.axis, x.rank());
  return Select(mask, x, ScalarLike(x, method.filler));
}

std::vector<Stretch> ByScales(Value x, std::span<const size_t> axes,
                              const std::vector<double>& scales) {
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto input = static_cast<double>(x.shape()[axes[i]]);
    const double exact = static_cast<float>(input * scales[i]);
    if (!(scales[i] > 0 && exact < INT32_MAX)) {
      Fail(ErrorCode::kInvalidInput, "cannot scale an axis by {}", scales[i]);
    }
    stretches.push_back({axes[i], input, exact, static_cast<int64_t>(exact)});
  }
  return stretches;
}

std::vector<Stretch> BySizes(Call& call, std::span<const size_t> axes,
                             const std::vector<double>& sizes) {
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (sizes[i] < 0 || sizes[i] >= INT32_MAX) {
      Fail(ErrorCode::kInvalidInput, "cannot resize an axis to {}", sizes[i]);
    }
    const auto input = static_cast<double>(call.Input(0).shape()[axes[i]]);
    stretches.push_back({axes[i], input, sizes[i], static_cast<int64_t>(sizes[i])});
  }
  return stretches;
}

// Gives all axes the least, or the greatest, of their scales if the node asks for that.
std::vector<Stretch> KeepAspect(int direction, std::vector<Stretch> stretches) {
  if (direction == 0 || stretches.empty()) {
    return stretches;
  }
  const Stretch chosen =
      std::ranges::max(stretches, {}, [&](const Stretch& s) { return direction * s.scale(); });
  for (Stretch& stretch : stretches) {
    stretch.exact = stretch.input * chosen.exact / chosen.input;
    if (!(stretch.exact < INT32_MAX)) {
      Fail(ErrorCode::kInvalidInput, "cannot scale an axis by {}", chosen.scale());
    }
    stretch.output = std::llround(stretch.exact);
  }
  return stretches;
}

// The region lists where each axis starts, then where each ends.
void Crop(const std::vector<double>& region, std::span<Stretch> stretches) {
  if (region.size() != 2 * stretches.size()) {
    Fail(ErrorCode::kInvalidInput, "its region has {} bounds for {} axes", region.size(),
         stretches.size());
  }
  for (size_t i = 0; i < stretches.size(); ++i) {
    stretches[i].start = region[i];
    stretches[i].end = region[stretches.size() + i];
  }
}

std::vector<Stretch> ReadStretches(Call& call) {
  const Value x = call.Input(0);
  const std::vector<size_t> axes =
      Axes(call.Ints("axes").value_or(prim::expr::FirstAxes(x.rank())), x.rank());
  constexpr auto kPolicies =
      std::to_array<Choice<int>>({{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  const int policy = Choose(call, "keep_aspect_ratio_policy", "stretch", kPolicies);
  const auto given = [&](size_t input) {
    return call.Optional(input) && call.Input(input).count() > 0;
  };
  const size_t scales = call.opset() < 11 ? 1 : 2;
  call.Optional(1);  // From opset 11, the region for cropping.
  const bool by_size = !given(scales) && given(3);
  const std::vector<double> values = call.opset() < 9
                                         ? Required(call.Floats("scales"), "scales")
                                         : ToVector<double>(call.Known(by_size ? 3 : scales));
  if (values.size() != axes.size()) {
    Fail(ErrorCode::kInvalidInput, "it has {} scales or sizes for {} axes", values.size(),
         axes.size());
  }
  return by_size ? KeepAspect(policy, BySizes(call, axes, values)) : ByScales(x, axes, values);
}

Value RoundToIntegers(Value x, DType dtype) {
  const int bits = BitWidth(dtype) - (KindOf(dtype) == DTypeKind::kSigned ? 1 : 0);
  const double limit = std::ldexp(1, bits);
  const double lowest = KindOf(dtype) == DTypeKind::kSigned ? -limit : 0;
  return Cast(Clamp(Apply(ElementwiseOp::kRound, {x}), lowest, limit - 1), dtype);
}

Results Resize(Call& call) {
  const Method method = ReadMethod(call);
  std::vector<Stretch> stretches = ReadStretches(call);
  if (method.place == Cropped) {
    Crop(ToVector<double>(call.Known(1)), stretches);
  }
  std::erase_if(stretches, std::not_fn(&Stretch::changes_anything));
  Value x = call.Input(0);
  const DType dtype = x.dtype();
  const bool rounds = method.radius > 0 && !IsFloat(dtype);
  if (method.radius > 0) {
    x = rounds ? Cast(x, BitWidth(dtype) > 16 ? DType::kFloat64 : DType::kFloat32) : Widen(x);
  }

  // Pixels of many channels are gathered whole, and lie as convolutions read and write them.
  constexpr int64_t kManyChannels = 8;
  const bool is_image =
      x.rank() > 2 && x.shape()[1] >= kManyChannels &&
      std::ranges::all_of(stretches, [](const Stretch& s) { return s.axis >= 2; });
  x = is_image ? MoveAxis(x, 1, x.rank() - 1) : x;
  // The innermost axis is gathered in the shortest runs, so it goes when there is least to gather.
  std::ranges::sort(stretches, {}, [](const Stretch& s) {
    const auto axis = static_cast<int64_t>(s.axis);
    return s.exact < s.input ? axis - kMaxRank : kMaxRank - axis;
  });
  for (Stretch& stretch : stretches) {
    stretch.axis -= is_image ? 1 : 0;
    x = Resample(x, stretch, method);
  }
  x = is_image ? MoveAxis(x, x.rank() - 1, 1) : x;
  return rounds ? RoundToIntegers(x, dtype) : Cast(x, dtype);
}

}  // namespace

const RuleTable kResamplingRules = {{"Resize", Resize}, {"Upsample", Resize}};

}  // namespace gconv::trace
