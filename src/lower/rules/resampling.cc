// Interpolation, as weighted gathers along one axis after another. ONNX's Resize rounds sizes and
// coordinates differently from PyTorch, which can move a result by a whole pixel.

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/error.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"
#include "lower/rules/spatial.h"

namespace gconv::lower {
namespace {

// How one axis is resampled.
struct ResampledAxis {
  int64_t axis;
  Value from;  // The sizes.
  Value to;
  std::optional<Value> given_step;  // An f64, if a scale factor sets it rather than the sizes.
  bool aligns_corners;

  // The distance in the input between neighbouring outputs.
  Value Step(DType dtype) const {
    if (aligns_corners) {
      return Cast(from - 1, dtype) / Cast(Max(to - 1, Int(to.emitter(), 1)), dtype);
    }
    return given_step ? Cast(*given_step, dtype) : Cast(from, dtype) / Cast(to, dtype);
  }

  Value Outputs(DType dtype) const { return Cast(Iota(to), dtype); }

  // Where each output lies among the input's elements.
  Value Centers(DType dtype) const {
    return aligns_corners ? Outputs(dtype) * Step(dtype)
                          : (Outputs(dtype) + 0.5) * Step(dtype) - 0.5;
  }

  // The elements at whole `positions`, where those outside repeat the edge.
  Value Take(Value x, Value positions) const {
    const Value indices = Max(Cast(positions, DType::kInt64), Int(x.emitter(), 0));
    return Gather(x, axis, Min(indices, from - 1));
  }

  Value Weigh(Value x, Value positions, Value weights) const {
    return Take(x, positions) * AlongAxis(weights, axis, x.rank());
  }
};

Value Nearest(Value x, const ResampledAxis& grid) {
  return grid.Take(x, grid.Outputs(DType::kFloat32) * grid.Step(DType::kFloat32));
}

Value NearestExact(Value x, const ResampledAxis& grid) {
  return grid.Take(x, (grid.Outputs(DType::kFloat32) + 0.5) * grid.Step(DType::kFloat32));
}

Value InterpolateLinear(Value x, const ResampledAxis& grid) {
  const Value centers = Max(grid.Centers(x.dtype()), ScalarLike(x, 0));
  const Value left = Op("Floor", {centers});
  const Value fraction = centers - left;
  return grid.Weigh(x, left, 1 - fraction) + grid.Weigh(x, left + 1, fraction);
}

// Keys' cubic kernel, whose slope at a distance of 1 is `slope`.
Value CubicWeight(Value distance, double slope) {
  const Value near = (distance * (slope + 2) - (slope + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * slope;
  const Value outer = Where(Less(distance, ScalarLike(distance, 2)), far, ScalarLike(distance, 0));
  return Where(Less(distance, ScalarLike(distance, 1)), near, outer);
}

Value InterpolateCubic(Value x, const ResampledAxis& grid) {
  const Value centers = grid.Centers(x.dtype());
  const auto tap = [&](double offset) {
    const Value positions = Op("Floor", {centers}) + offset;
    return grid.Weigh(x, positions, CubicWeight(Op("Abs", {positions - centers}), -0.75));
  };
  return tap(-1) + tap(0) + tap(1) + tap(2);
}

// The distance from each output to each input, in a kernel stretched to cover what is skipped.
Value StretchedDistances(Value x, const ResampledAxis& grid) {
  const Value step = grid.Step(x.dtype());
  const Value inputs = Unsqueeze(Cast(Iota(grid.from), x.dtype()), {1}) + 0.5;
  const Value centers = (grid.Outputs(x.dtype()) + 0.5) * step;
  return Op("Abs", {inputs - centers}) / Max(step, ScalarLike(x, 1));
}

Value Filter(Value x, const ResampledAxis& grid, Value weights) {
  const Inputs inputs = {SwapAxes(x, grid.axis, -1), weights / Sum(weights, {0}, true)};
  return SwapAxes(Op("MatMul", inputs), grid.axis, -1);
}

Value AntialiasedLinear(Value x, const ResampledAxis& grid) {
  return Filter(x, grid, Op("Relu", {1 - StretchedDistances(x, grid)}));
}

Value AntialiasedCubic(Value x, const ResampledAxis& grid) {
  return Filter(x, grid, CubicWeight(StretchedDistances(x, grid), -0.5));
}

Value AntialiasedLanczos(Value x, const ResampledAxis& grid) {
  const Value distances = StretchedDistances(x, grid);
  const Value weights = Sinc(distances) * Sinc(distances / 3);
  return Filter(x, grid, Where(Less(distances, ScalarLike(x, 3)), weights, ScalarLike(x, 0)));
}

Value ScaleSize(Value size, double factor) {
  return Cast(Cast(size, DType::kFloat64) * factor, DType::kInt64);
}

// The overloads other than `vec` may give a factor for each axis beside its size.
std::optional<double> ReadScale(Call& call, size_t position, size_t axes_after) {
  constexpr auto kNames = std::to_array<std::string_view>({"scales_w", "scales_h", "scales_d"});
  if (!call.op().overload.empty() || axes_after >= kNames.size()) {
    return std::nullopt;
  }
  const double factor = call.Float(position, kNames[axes_after], 0);
  return factor > 0 ? std::optional(factor) : std::nullopt;
}

using Method = Value (*)(Value x, const ResampledAxis& grid);

// Where PyTorch's CPU kernels use only an axis's sizes, and ignore its scale factor.
enum class Shortcut {
  kNone,
  kSameSize,
  kSmallImage,  // The same size or twice it, if the result's height and width add up to at most
                // 128.
};

// `results` are the sizes of all the result's spatial axes.
Value WithShortcut(Value step, Shortcut shortcut, Value from, Value to,
                   const std::vector<Value>& results) {
  if (shortcut == Shortcut::kNone || (shortcut == Shortcut::kSmallImage && results.size() != 2)) {
    return step;
  }
  const Value copying = Where(Equal(from, to), ScalarLike(step, 1), step);
  if (shortcut == Shortcut::kSameSize) {
    return copying;
  }
  const Value doubling = Where(Equal(from * 2, to), ScalarLike(step, 0.5), copying);
  return Where(Less(Int(step.emitter(), 128), results[0] + results[1]), step, doubling);
}

Value Resample(Call& call, Value x, Method method, Shortcut shortcut, size_t factors_position,
               bool aligns_corners) {
  const bool has_sizes = call.Has(1, "output_size");
  auto sizes = has_sizes ? call.Sizes(1, "output_size") : std::vector<Value>();
  const auto factors =
      has_sizes ? std::vector<double>() : call.Floats(factors_position, "scale_factors");
  const int64_t count = has_sizes ? std::ssize(sizes) : std::ssize(factors);
  if (count + 2 != x.rank()) {
    Fail(ErrorCode::kBadFile, "a tensor of rank {} has not {} spatial axes", x.rank(), count);
  }
  for (int64_t i = std::ssize(sizes); i < count; ++i) {
    sizes.push_back(ScaleSize(SizeOf(x, i + 2), factors[i]));
  }
  for (int64_t i = count - 1; i >= 0; --i) {
    ResampledAxis grid{i + 2, SizeOf(x, i + 2), sizes[i], std::nullopt, aligns_corners};
    if (const std::optional<double> factor =
            has_sizes ? ReadScale(call, factors_position + i, count - 1 - i) : factors[i]) {
      const bool agrees_with_sizes = !has_sizes && std::fmod(*factor, 1) == 0;
      grid.given_step =
          WithShortcut(Scalar(call.emitter(), DType::kFloat64, 1 / *factor),
                       agrees_with_sizes ? Shortcut::kNone : shortcut, grid.from, grid.to, sizes);
    }
    x = method(x, grid);
  }
  return x;
}

template <Method kWhich, Shortcut kShortcut>
Results UpsampleNearest(Call& call) {
  return Resample(call, call.Self(), kWhich, kShortcut, 2, false);
}

template <Method kWhich, Shortcut kShortcut>
Results Interpolate(Call& call) {
  const Value x = ReadImage(call);
  return Cast(Resample(call, Upcast(x), kWhich, kShortcut, 3, call.Flag(2, "align_corners")),
              x.dtype());
}

Results GridSample(Call& call) {
  constexpr auto kModes = std::to_array<std::string_view>({"linear", "nearest", "cubic"});
  constexpr auto kOldModes = std::to_array<std::string_view>({"bilinear", "nearest", "bicubic"});
  constexpr auto kPaddings = std::to_array<std::string_view>({"zeros", "border", "reflection"});
  const Value x = ReadImage(call);
  const int64_t mode = call.Int(2, "interpolation_mode");
  const int64_t padding = call.Int(3, "padding_mode");
  if (mode < 0 || mode >= std::ssize(kModes) || padding < 0 || padding >= std::ssize(kPaddings)) {
    Fail(ErrorCode::kUnsupported, "mode {} with padding mode {} is unknown", mode, padding);
  }
  if (x.rank() != 4 && call.opset() < 20) {
    Fail(ErrorCode::kUnsupported, "sampling a volume needs opset 20");
  }
  const Attributes attributes = {{"align_corners", call.Flag(4, "align_corners")},
                                 {"mode", call.opset() < 20 ? kOldModes[mode] : kModes[mode]},
                                 {"padding_mode", kPaddings[padding]}};
  return Cast(Op("GridSample", {Upcast(x), Upcast(call.Tensor(1, "grid"))}, attributes), x.dtype());
}

// `count` coordinates spread over an axis that runs from -1 to 1.
Value GridCoordinates(Value count, DType dtype, bool aligns_corners) {
  const Value last = Cast(count - 1, dtype);
  const Value span = aligns_corners ? Max(last, ScalarLike(last, 1)) : last + 1;
  return (Cast(Iota(count), dtype) * 2 - last) / span;
}

Results AffineGrid(Call& call) {
  const Value theta = Upcast(ReadImage(call));
  const std::vector<Value> sizes = call.Sizes(1, "size");
  const bool aligns_corners = call.Flag(2, "align_corners");
  const int64_t count = std::ssize(sizes) - 2;
  if (count != 2 && count != 3) {
    Fail(ErrorCode::kBadFile, "a grid has 2 or 3 axes, not {}", count);
  }
  const Shape spatial = infer::AxisRange(1, count + 1);
  const auto column = [&](int64_t index) {
    return Unsqueeze(Gather(theta, 2, Int(theta.emitter(), index)), spatial);
  };
  Value grid = column(count);
  for (int64_t i = 0; i < count; ++i) {
    const Value coordinates = GridCoordinates(sizes[count + 1 - i], theta.dtype(), aligns_corners);
    grid = grid + column(i) * AlongAxis(coordinates, count - i, count + 2);
  }
  return Cast(grid, call.Self().dtype());
}

}  // namespace

std::vector<RuleRow> ResamplingRules() {
  return {
      {"_upsample_bicubic2d_aa", Interpolate<AntialiasedCubic, Shortcut::kSameSize>},
      {"_upsample_bicubic2d_aa.vec", Interpolate<AntialiasedCubic, Shortcut::kSameSize>},
      {"_upsample_bilinear2d_aa", Interpolate<AntialiasedLinear, Shortcut::kSameSize>},
      {"_upsample_bilinear2d_aa.vec", Interpolate<AntialiasedLinear, Shortcut::kSameSize>},
      {"_upsample_lanczos2d_aa.vec", Interpolate<AntialiasedLanczos, Shortcut::kSameSize>},
      {"_upsample_nearest_exact1d.vec", UpsampleNearest<NearestExact, Shortcut::kNone>},
      {"_upsample_nearest_exact2d.vec", UpsampleNearest<NearestExact, Shortcut::kNone>},
      {"_upsample_nearest_exact3d.vec", UpsampleNearest<NearestExact, Shortcut::kNone>},
      {"affine_grid_generator", AffineGrid},
      {"grid_sampler", GridSample},
      {"grid_sampler_2d", GridSample},
      {"grid_sampler_3d", GridSample},
      {"upsample_bicubic2d.vec", Interpolate<InterpolateCubic, Shortcut::kNone>},
      {"upsample_bilinear2d", Interpolate<InterpolateLinear, Shortcut::kSameSize>},
      {"upsample_bilinear2d.vec", Interpolate<InterpolateLinear, Shortcut::kSameSize>},
      {"upsample_linear1d.vec", Interpolate<InterpolateLinear, Shortcut::kSameSize>},
      {"upsample_nearest1d.vec", UpsampleNearest<Nearest, Shortcut::kSmallImage>},
      {"upsample_nearest2d", UpsampleNearest<Nearest, Shortcut::kSmallImage>},
      {"upsample_nearest2d.vec", UpsampleNearest<Nearest, Shortcut::kSmallImage>},
      {"upsample_nearest3d.vec", UpsampleNearest<Nearest, Shortcut::kSmallImage>},
      {"upsample_trilinear3d.vec", Interpolate<InterpolateLinear, Shortcut::kSameSize>},
  };
}

}  // namespace gconv::lower
