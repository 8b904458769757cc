// Functions of one tensor, element by element.

#include <cmath>
#include <limits>
#include <numbers>

#include "base/dtype.h"
#include "lower/rules/elementwise.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// A function of floats that is a single ONNX operator.
template <OnnxName kName>
Results Real(Call& call) {
  return Op(kName.view(), {ToFloat(call.Self())});
}

// A function of floats that takes several operators, and is rounded only once.
template <Value (*Function)(Value)>
Results Composite(Call& call) {
  const Value x = ToFloat(call.Self());
  return Cast(Function(Upcast(x)), x.dtype());
}

template <Value (*Function)(Value)>
Results KeepingDType(Call& call) {
  return Function(call.Self());
}

template <Value (*Function)(Value)>
Results Rounding(Call& call) {
  return IsFloat(call.Self().dtype()) ? Function(call.Self()) : call.Self();
}

Value Rsqrt(Value x) {
  return Op("Reciprocal", {Op("Sqrt", {x})});
}

Value Exp2(Value x) {
  return Op("Pow", {ScalarLike(x, 2), x});
}

// In f64, so that the logarithm of an exact power rounds to its exponent.
template <int kBase>
Value Logarithm(Value x) {
  return Cast(Op("Log", {Cast(x, DType::kFloat64)}) / std::log(kBase), x.dtype());
}

Value Radians(Value x) {
  return x * (std::numbers::pi / 180);
}

Value Degrees(Value x) {
  return x * (180 / std::numbers::pi);
}

Value Square(Value x) {
  const Value number = x.dtype() == DType::kBool ? Cast(x, DType::kInt64) : x;
  return number * number;
}

// Unlike ONNX's Sign, it is 0 for NaN.
Value Sign(Value x) {
  const Value zero = ScalarLike(x, 0);
  return Cast(Less(zero, x), x.dtype()) - Cast(Less(x, zero), x.dtype());
}

Value Fraction(Value x) {
  return x - Truncate(x);
}

Results RoundToDecimals(Call& call) {
  const Value x = Upcast(call.Self());
  const int64_t decimals = call.Int(kKeyword, "decimals");
  const double scale = std::pow(10, std::abs(static_cast<double>(decimals)));
  const Value rounded =
      decimals < 0 ? Op("Round", {x / scale}) * scale : Op("Round", {x * scale}) / scale;
  return Cast(rounded, call.Self().dtype());
}

Results Logit(Call& call) {
  const Value input = ToFloat(call.Self());
  Value x = Upcast(input);
  if (const double eps = call.Float(1, "eps", -1); eps >= 0) {
    const Value low = ScalarLike(x, eps);
    x = Where(Less(x, low), low, Min(x, 1 - low));
  }
  return Cast(Op("Log", {x / (1 - x)}), input.dtype());
}

double LargestFinite(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x1.ffcp15;
    case DType::kBFloat16:
      return 0x1.fep127;
    case DType::kFloat32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

Results NanToNum(Call& call) {
  const Value x = call.Self();
  const double nan = call.Float(1, "nan", 0);
  const double high = call.Float(2, "posinf", LargestFinite(x.dtype()));
  const double low = call.Float(3, "neginf", -LargestFinite(x.dtype()));
  if (!IsFloat(x.dtype())) {
    return x;
  }
  Value result = Where(Equal(x, x), x, ScalarLike(x, nan));
  result = Where(Equal(x, ScalarLike(x, HUGE_VAL)), ScalarLike(x, high), result);
  return Where(Equal(x, ScalarLike(x, -HUGE_VAL)), ScalarLike(x, low), result);
}

Value AngleOfReal(Value x) {
  return Where(Equal(x, x), Cast(Less(x, ScalarLike(x, 0)), x.dtype()) * std::numbers::pi, x);
}

Results SignBit(Call& call) {
  return IsNegative(ToFloat(call.Self()));
}

Results IsReal(Call& call) {
  const Value imaginary = call.ComplexOperand(0, "self").value.imaginary;
  return Equal(imaginary, ScalarLike(imaginary, 0));
}

}  // namespace

std::vector<RuleRow> MathRules() {
  return {
      {"abs", KeepingDType<Unary<"Abs">>},
      {"absolute", KeepingDType<Unary<"Abs">>},
      {"acos", Real<"Acos">},
      {"acosh", Real<"Acosh">},
      {"angle", Composite<AngleOfReal>},
      {"arccos", Real<"Acos">},
      {"arccosh", Real<"Acosh">},
      {"arcsin", Real<"Asin">},
      {"arcsinh", Real<"Asinh">},
      {"arctan", Real<"Atan">},
      {"arctanh", Real<"Atanh">},
      {"asin", Real<"Asin">},
      {"asinh", Real<"Asinh">},
      {"atan", Real<"Atan">},
      {"atanh", Real<"Atanh">},
      {"ceil", Rounding<Unary<"Ceil">>},
      {"cos", Real<"Cos">},
      {"cosh", Real<"Cosh">},
      {"deg2rad", Composite<Radians>},
      {"erf", Real<"Erf">},
      {"exp", Real<"Exp">},
      {"exp2", Composite<Exp2>},
      {"expm1", Composite<Expm1>},
      {"fix", Rounding<Truncate>},
      {"floor", Rounding<Unary<"Floor">>},
      {"frac", KeepingDType<Fraction>},
      {"isreal", IsReal},
      {"log", Real<"Log">},
      {"log10", Composite<Logarithm<10>>},
      {"log1p", Composite<Log1p>},
      {"log2", Composite<Logarithm<2>>},
      {"logit", Logit},
      {"nan_to_num", NanToNum},
      {"neg", KeepingDType<Unary<"Neg">>},
      {"negative", KeepingDType<Unary<"Neg">>},
      {"rad2deg", Composite<Degrees>},
      {"reciprocal", Real<"Reciprocal">},
      {"round", Rounding<Unary<"Round">>},
      {"round.decimals", RoundToDecimals},
      {"rsqrt", Composite<Rsqrt>},
      {"sgn", KeepingDType<Sign>},
      {"sigmoid", Real<"Sigmoid">},
      {"sign", KeepingDType<Sign>},
      {"signbit", SignBit},
      {"sin", Real<"Sin">},
      {"sinc", Composite<Sinc>},
      {"sinh", Real<"Sinh">},
      {"special_erf", Real<"Erf">},
      {"special_exp2", Composite<Exp2>},
      {"special_expit", Real<"Sigmoid">},
      {"special_expm1", Composite<Expm1>},
      {"special_log1p", Composite<Log1p>},
      {"special_logit", Logit},
      {"special_sinc", Composite<Sinc>},
      {"sqrt", Real<"Sqrt">},
      {"square", KeepingDType<Square>},
      {"tan", Real<"Tan">},
      {"tanh", Real<"Tanh">},
      {"trunc", Rounding<Truncate>},
  };
}

}  // namespace gconv::lower
