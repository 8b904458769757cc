// Arithmetic on two or more operands.

#include <algorithm>
#include <numbers>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/error.h"
#include "base/text.h"
#include "lower/rules/elementwise.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// An operand, rounded to the result's dtype.
Value ToOpMath(const Operand& operand, DType dtype) {
  return Upcast(Cast(operand.value, dtype));
}

// A factor, divisor or weight, which PyTorch does not round if it is a single number: a loss scale
// of 65536 would be infinite in f16.
Value Unrounded(const Operand& operand, DType dtype) {
  return Cast(operand.value, UpcastDType(dtype));
}

bool HasOneElement(Value x) {
  return std::ranges::all_of(x.dims(), [](const ir::Dim& dim) { return infer::Fixed(dim) == 1; });
}

using Reader = Value (*)(const Operand& operand, DType dtype);

// A rule for a function of several steps, or with a number in it, which rounds once. `read_single`
// reads the second operand if it has one element.
template <typename Function>
Value RoundedOnce(Call& call, bool to_float, Function function, Reader read_single = ToOpMath) {
  const Operand a = call.TensorOrNumber(0, "self");
  const Operand b = call.TensorOrNumber(1, "other");
  const DType dtype = to_float ? FloatDType(ResultType({a, b})) : ResultType({a, b});
  const Value second = (HasOneElement(b.value) ? read_single : ToOpMath)(b, dtype);
  return Cast(function(ToOpMath(a, dtype), second), dtype);
}

template <Value (*Function)(Value, Value)>
Results OfFloats(Call& call) {
  return RoundedOnce(call, true, Function);
}

// Combine(first, alpha * second), where `kSwaps` makes self the second.
template <typename Combine, bool kSwaps = false>
Results AddScaled(Call& call) {
  const auto [self, other] = Promoted(call);
  const Value first = kSwaps ? other : self;
  const Value second = kSwaps ? self : other;
  const Operand alpha = call.TensorOrNumber(2, "alpha", 1);
  if (alpha.value.AsInt() == 1) {
    return Combine()(first, second);
  }
  const DType dtype = self.dtype();
  return Cast(Combine()(Upcast(first), Upcast(second) * ToOpMath(alpha, dtype)), dtype);
}

constexpr Rule kAdd = AddScaled<std::plus<>>;
constexpr Rule kSubtract = AddScaled<std::minus<>>;
constexpr Rule kSubtractFrom = AddScaled<std::minus<>, true>;

Results Multiply(Call& call) {
  if (HasOneElement(call.Tensor(1, "other"))) {
    return RoundedOnce(call, false, std::multiplies(), Unrounded);
  }
  const auto [a, b] = Promoted(call);
  return a * b;
}

Results FloorDivision(Call& call) {
  return RoundedOnce(call, false, FloorDivide, Unrounded);
}

Value TruncatedQuotient(Value a, Value b) {
  return IsFloat(a.dtype()) ? Truncate(a / b) : a / b;
}

Results Divide(Call& call) {
  const std::string mode = call.String(kKeyword, "rounding_mode", "");
  if (mode.empty()) {
    return RoundedOnce(call, true, std::divides(), Unrounded);
  }
  if (mode == "floor") {
    return FloorDivision(call);
  }
  if (mode != "trunc") {
    Fail(ErrorCode::kBadFile, "its rounding_mode is {}", Quote(mode));
  }
  if (HasOneElement(call.Tensor(1, "other"))) {
    return RoundedOnce(call, false, TruncatedQuotient, Unrounded);
  }
  return Promoting<TruncatedQuotient>(call);
}

// Runtimes take the fmod of integers in floating point, which is inexact for large ones.
Value Fmod(Value a, Value b) {
  return IsFloat(a.dtype()) ? Op("Mod", {a, b}, {{"fmod", 1}}) : a - a / b * b;
}

Value Power(Value base, Value exponent) {
  const Array* constant = exponent.rank() == 0 ? exponent.AsConstant() : nullptr;
  const double power = constant != nullptr ? ToVector<double>(*constant)[0] : 0;
  if (power == 2) {
    return base * base;
  }
  if (power == 3) {
    return base * base * base;
  }
  return power == 0.5 ? Op("Sqrt", {base}) : Op("Pow", {base, exponent});
}

Results Pow(Call& call) {
  return RoundedOnce(call, false, Power);
}

Value XLogY(Value x, Value y) {
  const Value zero = ScalarLike(x, 0);
  return Where(Op("And", {Equal(x, zero), Equal(y, y)}), zero, x * Op("Log", {y}));
}

// The other operand wins over a NaN.
template <Value (*Extreme)(Value, Value)>
Value IgnoringNaN(Value a, Value b) {
  return Where(NotEqual(a, a), b, Where(NotEqual(b, b), a, Extreme(a, b)));
}

Value Clamped(const Operand& x, const std::optional<Operand>& low,
              const std::optional<Operand>& high) {
  const DType dtype = ResultType({x, low.value_or(x), high.value_or(x)});
  Value result = Cast(x.value, dtype);
  result = low ? Max(result, Cast(low->value, dtype)) : result;
  return high ? Min(result, Cast(high->value, dtype)) : result;
}

Results Clamp(Call& call) {
  const auto bound = [&](size_t position, std::string_view name) {
    return call.Has(position, name) ? std::optional(call.TensorOrNumber(position, name))
                                    : std::nullopt;
  };
  return Clamped({call.Self()}, bound(1, "min"), bound(2, "max"));
}

// self + value * Combine(tensor1, tensor2).
template <Value (*Combine)(Value, Value)>
Results AddCombined(Call& call) {
  const Operand self{call.Self()};
  const Operand a{call.Tensor(1, "tensor1")};
  const Operand b{call.Tensor(2, "tensor2")};
  const DType dtype = ResultType({self, a, b});
  const Value scale = Unrounded(call.TensorOrNumber(kKeyword, "value", 1), dtype);
  return Cast(ToOpMath(self, dtype) + Combine(scale * ToOpMath(a, dtype), ToOpMath(b, dtype)),
              dtype);
}

Results Lerp(Call& call) {
  const DType dtype = call.Self().dtype();
  const Value start = Upcast(call.Self());
  const Value end = ToOpMath({call.Tensor(1, "end")}, dtype);
  const Operand given = call.TensorOrNumber(2, "weight");
  const Value weight = given.is_number ? Unrounded(given, dtype) : ToOpMath(given, dtype);
  const Value near_start = Less(Op("Abs", {weight}), ScalarLike(weight, 0.5));
  const Value span = end - start;
  return Cast(Where(near_start, start + weight * span, end - span * (1 - weight)), dtype);
}

Value LogAddExp2(Value a, Value b) {
  return LogAddExp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
}

Value XLog1pY(Value x, Value y) {
  const Value zero = ScalarLike(x, 0);
  return Where(Op("And", {Equal(x, zero), Equal(y, y)}), zero, x * Log1p(y));
}

Value ScaleByPowerOfTwo(Value x, Value exponent) {
  const Value power =
      Op("Pow", {Scalar(x.emitter(), DType::kFloat64, 2), Cast(exponent, DType::kFloat64)});
  return Cast(Cast(x, DType::kFloat64) * power, x.dtype());
}

Value Heaviside(Value x, Value at_zero) {
  const Value zero = ScalarLike(x, 0);
  return Where(Equal(x, zero), at_zero, Cast(Less(zero, x), x.dtype()));
}

Results FloatPower(Call& call) {
  return Op("Pow", {Cast(call.Tensor(0, "self"), DType::kFloat64),
                    Cast(call.Tensor(1, "exponent"), DType::kFloat64)});
}

}  // namespace

std::vector<RuleRow> ArithmeticRules() {
  return {
      {"add.Scalar", kAdd},
      {"add.Tensor", kAdd},
      {"addcdiv", AddCombined<Binary<"Div">>},
      {"addcmul", AddCombined<Binary<"Mul">>},
      {"arctan2", OfFloats<Atan2>},
      {"atan2", OfFloats<Atan2>},
      {"clamp", Clamp},
      {"clamp.Tensor", Clamp},
      {"clamp_max", Promoting<Min>},
      {"clamp_max.Tensor", Promoting<Min>},
      {"clamp_min", Promoting<Max>},
      {"clamp_min.Tensor", Promoting<Max>},
      {"clip", Clamp},
      {"clip.Tensor", Clamp},
      {"copysign.Scalar", OfFloats<CopySign>},
      {"copysign.Tensor", OfFloats<CopySign>},
      {"div.Scalar", Divide},
      {"div.Scalar_mode", Divide},
      {"div.Tensor", Divide},
      {"div.Tensor_mode", Divide},
      {"divide.Scalar", Divide},
      {"divide.Scalar_mode", Divide},
      {"divide.Tensor", Divide},
      {"divide.Tensor_mode", Divide},
      {"float_power.Scalar", FloatPower},
      {"float_power.Tensor_Scalar", FloatPower},
      {"float_power.Tensor_Tensor", FloatPower},
      {"floor_divide", FloorDivision},
      {"floor_divide.Scalar", FloorDivision},
      {"fmax", Promoting<IgnoringNaN<Max>>},
      {"fmin", Promoting<IgnoringNaN<Min>>},
      {"fmod.Scalar", Promoting<Fmod>},
      {"fmod.Tensor", Promoting<Fmod>},
      {"heaviside", Promoting<Heaviside>},
      {"hypot", OfFloats<Hypot>},
      {"ldexp.Tensor", OfFloats<ScaleByPowerOfTwo>},
      {"lerp.Scalar", Lerp},
      {"lerp.Tensor", Lerp},
      {"logaddexp", OfFloats<LogAddExp>},
      {"logaddexp2", OfFloats<LogAddExp2>},
      {"max.other", Promoting<Max>},
      {"maximum", Promoting<Max>},
      {"min.other", Promoting<Min>},
      {"minimum", Promoting<Min>},
      {"mul.Scalar", Multiply},
      {"mul.Tensor", Multiply},
      {"multiply.Scalar", Multiply},
      {"multiply.Tensor", Multiply},
      {"pow.Scalar", Pow},
      {"pow.Tensor_Scalar", Pow},
      {"pow.Tensor_Tensor", Pow},
      {"remainder.Scalar", Promoting<Remainder>},
      {"remainder.Scalar_Tensor", Promoting<Remainder>},
      {"remainder.Tensor", Promoting<Remainder>},
      {"rsub.Scalar", kSubtractFrom},
      {"rsub.Tensor", kSubtractFrom},
      {"special_xlog1py", OfFloats<XLog1pY>},
      {"special_xlog1py.other_scalar", OfFloats<XLog1pY>},
      {"special_xlog1py.self_scalar", OfFloats<XLog1pY>},
      {"special_xlogy", OfFloats<XLogY>},
      {"special_xlogy.other_scalar", OfFloats<XLogY>},
      {"special_xlogy.self_scalar", OfFloats<XLogY>},
      {"sub.Scalar", kSubtract},
      {"sub.Tensor", kSubtract},
      {"subtract.Scalar", kSubtract},
      {"subtract.Tensor", kSubtract},
      {"true_divide.Scalar", Divide},
      {"true_divide.Tensor", Divide},
      {"xlogy.Scalar_Other", OfFloats<XLogY>},
      {"xlogy.Scalar_Self", OfFloats<XLogY>},
      {"xlogy.Tensor", OfFloats<XLogY>},
  };
}

}  // namespace gconv::lower
