// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include "base/dtype.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "trace/rules/arguments.h"
#include "trace/rules/quantized/affine.h"
#include "trace/rules/quantized/dequantized.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// Inputs 1 and 2, for the whole of input 0, for each place along an axis, or for each block.
QuantParams ReadQuantParams(Call& call, DType dtype) {
  const Shape& shape = call.Input(0).shape();
  const int64_t given_axis = call.Int("axis", 1);
  const int64_t block_size = call.Int("block_size", 0);
  return QuantParams{ReadScale(call, 1), ReadZeroPoint(call, 2, dtype)}.Arranged(
      [&](Value parameter) {
        if (parameter.rank() == 0) {
          return parameter;
        }
        const size_t axis = Axis(given_axis, shape.size());
        return block_size == 0 ? PerAxis(parameter, shape, axis)
                               : PerBlock(parameter, shape, axis, block_size);
      });
}

// The scale's dtype if it is one to compute in, and otherwise f32.
DType RealDType(Value scale) {
  return IsFloat(scale.dtype()) && IsArithmetic(scale.dtype()) ? scale.dtype() : DType::kFloat32;
}

// `precision` is that of the division, unless the node names another.
Value QuantizeInput(Call& call, DType precision) {
  const std::optional<Value> zero_point = call.Optional(2);
  const DType dtype = ReadOptionalDType(call, "output_dtype")
                          .value_or(zero_point ? zero_point->dtype() : DType::kUInt8);
  precision = ReadOptionalDType(call, "precision").value_or(precision);
  if (!IsFloat(precision)) {
    Fail(ErrorCode::kUnsupported, "gconv does not divide in {}", DTypeName(precision));
  }
  const auto rounded = [&](Value x) { return Widen(Cast(x, precision)); };
  const QuantParams params = ReadQuantParams(call, dtype);
  const Value steps = rounded(rounded(call.Input(0)) / rounded(params.scale));
  return NearestLevels(steps, params.zero_point, dtype, call.Flag("saturate", true));
}

// Where no opset says how precisely to divide, this follows onnxruntime.
Results QuantizeInF32(Call& call) {
  return QuantizeInput(call, DType::kFloat32);
}

Results QuantizeLinear(Call& call) {
  return call.opset() >= 23 ? QuantizeInput(call, RealDType(call.Input(1))) : QuantizeInF32(call);
}

// Describes the inputs, which ReadQuantParams has checked.
Dequantized DescribeLevels(Call& call) {
  const Value levels = call.Input(0);
  const Value stored = call.Input(1);
  const QuantParams params = {RealDType(stored) == stored.dtype() ? stored : ReadScale(call, 1),
                              ReadZeroPoint(call, 2, levels.dtype())};
  const int64_t block_size = call.Int("block_size", 0);
  Shape blocks = levels.shape();
  const auto arrange = [&](Value x) {
    if (x.count() == 1) {
      return Reshape(x, Shape(levels.rank(), 1));
    }
    const size_t axis = Axis(call.Int("axis", 1), levels.rank());
    if (block_size == 0) {
      blocks[axis] = 1;
      return AlongAxis(x, axis, levels.rank());
    }
    blocks.assign(levels.rank(), 1);
    blocks[axis] = block_size;
    return x;
  };
  const QuantParams arranged = params.Arranged(arrange);
  return {levels, arranged, blocks};
}

Results DequantizeLinear(Call& call) {
  const Value levels = call.Input(0);
  const Value result =
      Cast(Dequantize(levels, ReadQuantParams(call, levels.dtype())),
           ReadOptionalDType(call, "output_dtype").value_or(RealDType(call.Input(1))));
  if (IsInteger(levels.dtype()) && result.dtype() != DType::kFloat64 &&
      call.Input(1).dtype() != DType::kFloat64) {
    call.builder().Annotate(result, DescribeLevels(call));
  }
  return result;
}

Results DynamicQuantizeLinear(Call& call) {
  const auto [levels, params] = QuantizeDynamically(call.Input(0));
  return std::vector{levels, params.scale, Cast(params.zero_point, levels.dtype())};
}

}  // namespace

const RuleTable kQuantizeLinearRules = {
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"QuantizeLinear", QuantizeLinear},
};

const RuleTable kMicrosoftQuantizeLinearRules = {
    {"DequantizeLinear", DequantizeLinear},
    {"QuantizeLinear", QuantizeInF32},
};

}  // namespace gconv::trace
