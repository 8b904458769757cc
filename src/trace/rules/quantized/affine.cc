#include "trace/rules/quantized/affine.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "trace/rules/idioms.h"
#include "trace/rules/quantized/low_precision.h"

namespace gconv::trace {
namespace {

Value AsParameter(Value x) {
  const Value numbers = Convert(x, DType::kFloat32);
  return x.count() == 1 ? Reshape(numbers, {}) : numbers;
}

bool IsZero(Value x) {
  const auto zero = [](double number) { return number == 0; };
  return x.rank() == 0 && x.builder().IsConstant(x) &&
         std::ranges::all_of(ToVector<double>(x.builder().Fold(x)), zero);
}

}  // namespace

Limits LimitsOf(DType dtype) {
  const double count = std::ldexp(1.0, BitWidth(dtype));
  const double lowest = KindOf(dtype) == DTypeKind::kSigned ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

Value ReadScale(Call& call, size_t index) {
  return AsParameter(call.Input(index));
}

Value ReadZeroPoint(Call& call, size_t index, DType dtype) {
  const std::optional<Value> given = call.Optional(index);
  if (given && given->dtype() != dtype) {
    Fail(ErrorCode::kInvalidInput, "its zero point is {} where {} is needed", ToString(*given),
         DTypeName(dtype));
  }
  return given ? AsParameter(*given) : Scalar(call.builder(), DType::kFloat32, 0);
}

QuantParams ReadPerTensor(Call& call, size_t first, DType dtype) {
  const QuantParams params = {ReadScale(call, first), ReadZeroPoint(call, first + 1, dtype)};
  if (params.scale.rank() > 0 || params.zero_point.rank() > 0) {
    Fail(ErrorCode::kInvalidInput, "its inputs {} and {} must have one element each", first,
         first + 1);
  }
  return params;
}

QuantizedTensor ReadOperand(Call& call, size_t levels, size_t scale, size_t zero_point) {
  const Value x = call.Input(levels);
  return {x, {ReadScale(call, scale), ReadZeroPoint(call, zero_point, x.dtype())}};
}

QuantizedTensor ReadOperand(Call& call, size_t first) {
  return ReadOperand(call, first, first + 1, first + 2);
}

Value PerAxis(Value parameter, const Shape& shape, size_t axis) {
  if (parameter.rank() == 0) {
    return parameter;
  }
  if (axis >= shape.size() || parameter.shape() != Shape{shape[axis]}) {
    Fail(ErrorCode::kInvalidInput, "scales or zero points of shape {} do not fit axis {} of {}",
         gconv::ToString(parameter.shape()), axis, gconv::ToString(shape));
  }
  return AlongAxis(parameter, axis, shape.size());
}

Value PerBlock(Value parameter, const Shape& shape, size_t axis, int64_t block_size) {
  if (parameter.rank() == 0) {
    return parameter;
  }
  const int64_t size = std::max<int64_t>(std::min(block_size, shape[axis]), 1);
  Shape blocks = shape;
  blocks[axis] = (shape[axis] + size - 1) / size;
  if (block_size < 1 || parameter.shape() != blocks) {
    Fail(ErrorCode::kInvalidInput,
         "scales or zero points of shape {} do not fit blocks of {} along axis {} of {}",
         gconv::ToString(parameter.shape()), block_size, axis, gconv::ToString(shape));
  }
  return Slice(RepeatEach(parameter, axis, size), axis, 0, shape[axis]);
}

Value Centered(Value levels, Value zero_point) {
  const Value numbers = Convert(levels, DType::kFloat32);
  return IsZero(zero_point) ? numbers : numbers - BroadcastTo(zero_point, levels.shape());
}

Value Dequantize(Value levels, const QuantParams& params) {
  return Centered(levels, params.zero_point) * BroadcastTo(params.scale, levels.shape());
}

Value NearestLevels(Value steps, Value zero_point, DType dtype, bool saturate) {
  const Value offset = BroadcastTo(Cast(zero_point, steps.dtype()), steps.shape());
  if (IsInteger(dtype) && BitWidth(dtype) <= 16) {
    const auto [lowest, highest] = LimitsOf(dtype);
    return Convert(Clamp(Apply(ElementwiseOp::kRound, {steps}) + offset, lowest, highest), dtype);
  }
  if (!IsFloat(dtype) || BitWidth(dtype) > 8) {
    Fail(ErrorCode::kUnsupported, "gconv does not quantise to {}", DTypeName(dtype));
  }
  return Convert(steps + offset, dtype, {.saturate = saturate});
}

Value Quantize(Value x, const QuantParams& params, DType dtype) {
  return NearestLevels(x / BroadcastTo(params.scale, x.shape()), params.zero_point, dtype);
}

QuantizedTensor QuantizeDynamically(Value x) {
  x = Convert(x, DType::kFloat32);
  const double highest = LimitsOf(DType::kUInt8).highest;
  const auto extreme = [&](Reduction kind) {
    return Reshape(ReduceAlong(Reshape(x, {x.count()}), kind, 0), {});
  };
  const Value zero = ScalarLike(x, 0);
  const Value least = Min(extreme(Reduction::kMin), zero);
  const Value range = Max(extreme(Reduction::kMax), zero) - least;
  // Any scale suits a tensor of zeros, and onnxruntime's is 1.
  const Value scale = Select(Equal(range, zero), ScalarLike(x, 1), range / highest);
  const QuantParams params = {
      scale, Apply(ElementwiseOp::kRound, {Clamp(zero - least / scale, 0, highest)})};
  return {Quantize(x, params, DType::kUInt8), params};
}

}  // namespace gconv::trace
