#include "trace/rules/quantized/exact.h"

#include <algorithm>
#include <vector>

#include "base/elements.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "trace/rules/quantized/primitives.h"

namespace gconv::trace {
namespace {

// Past this many parts, one matmul in f64 is the better plan.
constexpr int64_t kMostParts = 256;

// A bound on the magnitude of integer levels less their zero points.
double BoundOf(const QuantizedTensor& operand) {
  const auto [lowest, highest] = LimitsOf(operand.levels.dtype());
  const Value zero_point = operand.params.zero_point;
  if (!zero_point.builder().IsConstant(zero_point)) {
    return highest - lowest;
  }
  double bound = 1;
  for (const double zero : ToVector<double>(zero_point.builder().Fold(zero_point))) {
    bound = std::max({bound, highest - zero, zero - lowest});
  }
  return bound;
}

// How many products f32 can add without rounding. For floats that is no concern.
int64_t ExactDepth(const QuantizedTensor& left, const QuantizedTensor& right) {
  for (const Value levels : {left.levels, right.levels}) {
    if (BitWidth(levels.dtype()) != 8 || levels.dtype() == DType::kBool) {
      Fail(ErrorCode::kUnsupported, "it takes 8-bit numbers, not {}", ToString(levels));
    }
  }
  if (IsFloat(left.levels.dtype()) || IsFloat(right.levels.dtype())) {
    return kMaxElements;
  }
  return static_cast<int64_t>(0x1p24 / (BoundOf(left) * BoundOf(right)));
}

// A parameter of a matmul's operand, made constant along the axis of the depth: -1 or -2.
Value PerLine(Value parameter, Value levels, int64_t depth_axis) {
  if (parameter.rank() == 0) {
    return parameter;
  }
  if (parameter.rank() == 1) {
    parameter = AlongAxis(parameter, depth_axis == -1 ? 0 : 1, 2);
  }
  if (levels.rank() < 2 || parameter.shape().end()[depth_axis] != 1) {
    Fail(ErrorCode::kInvalidInput, "scales or zero points of shape {} do not fit {}",
         gconv::ToString(parameter.shape()), ToString(levels));
  }
  return parameter;
}

Value MultiplyInParts(Value left, Value right, int64_t exact_depth) {
  const Value whole = MatMul(left, right);  // This also checks the shapes.
  const int64_t depth = left.shape().back();
  const int64_t parts = (depth + exact_depth - 1) / exact_depth;
  if (parts <= 1) {
    return whole;
  }
  if (parts > kMostParts) {
    return Cast(MatMul(Cast(left, DType::kFloat64), Cast(right, DType::kFloat64)), DType::kInt32);
  }
  const int64_t size = (depth + parts - 1) / parts;
  const auto part_from = [&](int64_t start) {
    const int64_t length = std::min(size, depth - start);
    return Cast(MatMul(Slice(left, left.rank() - 1, start, length),
                       Slice(right, std::max<size_t>(right.rank(), 2) - 2, start, length)),
                DType::kInt32);
  };
  Value sum = part_from(0);
  for (int64_t start = size; start < depth; start += size) {
    sum = sum + part_from(start);
  }
  return sum;
}

// What each position's window covers, as [groups, batch * positions, taps * channels of a group].
// `result` is the convolution's shape.
Value Patches(Value image, const prim::SlidingWindow& window, int64_t groups, const Shape& result) {
  Value x = MoveAxis(image, 1, image.rank() - 1);
  Shape grouped = x.shape();
  grouped.push_back(grouped.back() / groups);
  grouped[x.rank() - 1] = groups;
  x = Reshape(x, grouped);
  for (size_t i = window.sizes.size(); i-- > 0;) {
    x = Pad(x, i + 1, window.pads_before[i], window.pads_after[i], ScalarLike(x, 0));
    std::vector<Value> taps;
    taps.reserve(window.sizes[i]);
    for (int64_t tap = 0; tap < window.sizes[i]; ++tap) {
      taps.push_back(Slice(x, i + 1, tap * window.dilations[i], result[i + 2], window.strides[i]));
    }
    x = prim::expr::Concat(taps, x.rank() - 1);
  }
  return Permute(Reshape(x, {ElementCount(result) / result[1], groups, x.shape().back()}),
                 {1, 0, 2});
}

// A weight less its zero points, as [groups, taps * channels of a group, features of a group].
Value Filters(const QuantizedTensor& weight, int64_t groups) {
  const Shape& shape = weight.levels.shape();
  const int64_t features = shape[0] / groups;
  const int64_t taps = ElementCount(std::span(shape).subspan(2));
  const Value levels =
      Permute(Reshape(weight.levels, {groups, features, shape[1], taps}), {0, 3, 2, 1});
  const Value zero = weight.params.zero_point;
  return Centered(Reshape(levels, {groups, taps * shape[1], features}),
                  zero.rank() == 0 ? zero : Reshape(zero, {groups, 1, features}));
}

}  // namespace

Value ScaledSums::Real() const {
  return Cast(sums, DType::kFloat32) * BroadcastTo(scale, sums.shape());
}

ScaledSums ExactMatMul(const QuantizedTensor& left, const QuantizedTensor& right) {
  const QuantParams rows =
      left.params.Arranged([&](Value x) { return PerLine(x, left.levels, -1); });
  const QuantParams columns =
      right.params.Arranged([&](Value x) { return PerLine(x, right.levels, -2); });
  std::optional<Value> sums = TryIntegerMatMul(left, {right.levels, columns});
  if (!sums) {
    sums = MultiplyInParts(Centered(left.levels, rows.zero_point),
                           Centered(right.levels, columns.zero_point), ExactDepth(left, right));
  }
  // The result lacks the axis that an operand of rank 1 does.
  Shape shape = prim::expr::BroadcastShapes(rows.scale.shape(), columns.scale.shape());
  if (!shape.empty() && (left.levels.rank() == 1 || right.levels.rank() == 1)) {
    shape.erase(shape.end() - (left.levels.rank() == 1 ? 2 : 1));
  }
  return {*sums, Reshape(rows.scale * columns.scale, shape)};
}

ScaledSums ExactConvolution(const QuantizedTensor& image, const QuantizedTensor& weight,
                            const prim::SlidingWindow& window, int64_t groups) {
  if (IsFloat(image.levels.dtype()) || IsFloat(weight.levels.dtype())) {
    Fail(ErrorCode::kUnsupported, "it takes integers");
  }
  if (image.params.scale.rank() > 0 || image.params.zero_point.rank() > 0) {
    Fail(ErrorCode::kInvalidInput, "its image must have one scale and one zero point");
  }
  const int64_t exact_depth = ExactDepth(image, weight);
  const Shape& sizes = weight.levels.shape();
  const Value x = Centered(image.levels, image.params.zero_point);
  const Value direct =
      Conv(x, Centered(weight.levels, PerAxis(weight.params.zero_point, sizes, 0)), window, groups);
  const Value scale = image.params.scale * PerAxis(weight.params.scale, direct.shape(), 1);
  if (const std::optional<Value> sums = TryIntegerConv(image, weight, window, groups)) {
    return {*sums, scale};
  }
  // A backend may convolve by a transform that rounds, but has no reason to for one channel a
  // group.
  const bool depthwise = sizes[1] == 1 && groups > 1 && ElementCount(window.sizes) <= exact_depth;
  if (depthwise || direct.count() == 0 || x.count() == 0) {
    return {prim::expr::Apply(prim::ElementwiseOp::kRound, {direct}), scale};
  }
  const Value sums = MultiplyInParts(Patches(x, window, groups, direct.shape()),
                                     Filters(weight, groups), exact_depth);
  const size_t last = direct.rank() - 1;
  const Value pixels = Reshape(Permute(sums, {1, 0, 2}), MoveAxis(direct, 1, last).shape());
  return {MoveAxis(pixels, last, 1), scale};
}

}  // namespace gconv::trace
