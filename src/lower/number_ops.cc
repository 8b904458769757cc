#include "lower/number_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "lower/ops.h"
#include "lower/rules/elementwise.h"

namespace gconv::lower {
namespace {

using Operands = std::span<const Value>;

Value ToFloat64(Value x) {
  return Cast(x, DType::kFloat64);
}

// Python computes with a bool as with an int.
Value Number(Value x) {
  return x.dtype() == DType::kBool ? Cast(x, DType::kInt64) : x;
}

// `x` in a dtype that holds `other` too.
Value Like(Value x, Value other) {
  if (x.dtype() == other.dtype()) {
    return x;
  }
  return IsFloat(other.dtype()) ? ToFloat64(x) : Number(x);
}

template <Value (*Function)(Value)>
Computed OfNumber(Operands x) {
  return {Function(Number(x[0]))};
}

template <Value (*Function)(Value, Value)>
Computed Arithmetic(Operands x) {
  return {Function(Like(Number(x[0]), x[1]), Like(Number(x[1]), x[0]))};
}

template <Value (*Round)(Value)>
Computed ToInteger(Operands x) {
  return {IsFloat(x[0].dtype()) ? Cast(Round(x[0]), DType::kInt64) : Number(x[0])};
}

Value Greater(Value a, Value b) {
  return Less(b, a);
}

Value IsAtLeast(Value x, double bound) {
  return Not(Less(x, ScalarLike(x, bound)));
}

Value TrueDivide(Value a, Value b) {
  return ToFloat64(a) / ToFloat64(b);
}

template <Value (*Divide)(Value, Value)>
Computed Division(Operands x) {
  const Value divisor = Number(x[1]);
  const Value defined = ToBool(divisor);
  const Value safe = Where(defined, divisor, ScalarLike(divisor, 1));
  return {Arithmetic<Divide>(std::array{x[0], safe}).value, defined};
}

Computed Conditional(Operands x) {
  return {Where(ToBool(x[0]), Like(x[1], x[2]), Like(x[2], x[1]))};
}

// Python's `and` and `or`, which give one of their operands.
template <bool kIsAnd>
Computed ShortCircuit(Operands x) {
  const auto is_dynamic_bool = [](Value operand) {
    return operand.dtype() == DType::kBool && operand.AsConstant() == nullptr;
  };
  if (std::ranges::all_of(x, is_dynamic_bool)) {
    return {Op(kIsAnd ? "And" : "Or", {x[0], x[1]})};
  }
  return Conditional(kIsAnd ? std::array{x[0], x[1], x[0]} : std::array{x[0], x[0], x[1]});
}

Value Both(Value a, Value b) {
  return ShortCircuit<true>(std::array{a, b}).value;
}

Computed Negation(Operands x) {
  return {Not(ToBool(x[0]))};
}

template <OnnxName kName>
Computed PythonBitwise(Operands x) {
  if (x[0].dtype() == DType::kBool && x[1].dtype() == DType::kBool) {
    return {Op(kName.view(), {x[0], x[1]})};
  }
  return {Op(Format("Bitwise{}", kName.view()), {Number(x[0]), Number(x[1])})};
}

// A whole number to a negative power is a float, so the sign must be known or else be checked.
Computed PythonPower(Operands x) {
  const Value base = Number(x[0]);
  const Value exponent = Number(x[1]);
  const auto real = [&] { return Op("Pow", {ToFloat64(base), ToFloat64(exponent)}); };
  if (IsFloat(base.dtype()) || IsFloat(exponent.dtype()) || exponent.AsInt().value_or(0) < 0) {
    return {real()};
  }
  if (exponent.AsInt()) {
    return {Op("Pow", {base, exponent})};
  }
  const Value fits = Less(Op("Abs", {real()}), Scalar(base.emitter(), DType::kFloat64, 0x1p63));
  const Value defined = Both(IsAtLeast(exponent, 0), fits);
  return {Op("Pow", {base, Where(defined, exponent, ScalarLike(exponent, 0))}), defined};
}

Computed PythonShiftLeft(Operands x) {
  const Computed factor = PythonPower(std::array{Int(x[0].emitter(), 2), x[1]});
  return {Number(x[0]) * factor.value, factor.defined};
}

Computed PythonShiftRight(Operands x) {
  const Value count = Number(x[1]);
  const Value kept = Max(Min(count, ScalarLike(count, 62)), ScalarLike(count, 0));
  const Value divisor = Op("Pow", {ScalarLike(count, 2), kept});
  return {FloorDivide(Number(x[0]), divisor), IsAtLeast(count, 0)};
}

template <OnnxName kName>
Computed OfReal(Operands x) {
  return {Op(kName.view(), {ToFloat64(x[0])})};
}

// A function whose result is NaN just where Python raises.
template <OnnxName kName>
Computed RaisingOnNaN(Operands x) {
  const Value result = OfReal<kName>(x).value;
  return {result, Not(Op("IsNaN", {result}))};
}

Computed Log(Operands x) {
  const Value real = ToFloat64(x[0]);
  return {Op("Log", {real}), Less(ScalarLike(real, 0), real)};
}

// Exact at a power of two, where it is often rounded up or down next.
Computed Log2(Operands x) {
  const Computed natural = Log(x);
  const Value log = natural.value / std::numbers::ln2;
  const Value whole = Op("Round", {log});
  const Value is_power = Equal(Op("Pow", {ScalarLike(log, 2), whole}), ToFloat64(x[0]));
  return {Where(is_power, whole, log), natural.defined};
}

// Scaling may round `x` to a tie that it is not, as 0.15 * 10 is 1.5. Python rounds the exact
// value, so the error of the scaling breaks such a tie.
Computed RoundToDigits(Operands x) {
  // Up to this, a power of ten has at most 26 bits, and its product with half a double is exact.
  constexpr int64_t kMaxDigits = 11;
  const std::optional<int64_t> digits = x[1].AsInt();
  if (!digits || *digits < -kMaxDigits || *digits > kMaxDigits) {
    Fail(ErrorCode::kUnsupported, "ONNX can round only to a fixed number of digits, at most {}",
         kMaxDigits);
  }
  if (*digits >= 0 && !IsFloat(x[0].dtype())) {
    return {Number(x[0])};
  }
  const double power = std::pow(10, std::abs(*digits));
  const Value real = ToFloat64(x[0]);
  const Value scaled = *digits >= 0 ? real * power : real / power;
  const Value spread = real * (0x1p27 + 1);
  const Value high = spread - (spread - real);
  const Value error =
      *digits >= 0 ? (high * power - scaled) + (real - high) * power : real - scaled * power;
  const Value is_tie = Equal(scaled - Op("Floor", {scaled}), ScalarLike(real, 0.5));
  const Value whole = Op("Round", {Where(is_tie, scaled + Op("Sign", {error}) / 2, scaled)});
  return {Cast(*digits >= 0 ? whole / power : whole * power, Number(x[0]).dtype())};
}

struct NumberOperator {
  std::string_view name;
  size_t operands;
  Computed (*compute)(Operands);
};

constexpr auto kNumberOperators = std::to_array<NumberOperator>({
    {"_sym_sqrt", 1, RaisingOnNaN<"Sqrt">},
    {"abs", 1, OfNumber<Unary<"Abs">>},
    {"acos", 1, RaisingOnNaN<"Acos">},
    {"add", 2, Arithmetic<operator+ >},
    {"and", 2, ShortCircuit<true>},
    {"and_", 2, PythonBitwise<"And">},
    {"asin", 1, RaisingOnNaN<"Asin">},
    {"asinh", 1, OfReal<"Asinh">},
    {"atan", 1, OfReal<"Atan">},
    {"ceil", 1, ToInteger<Unary<"Ceil">>},
    {"cos", 1, OfReal<"Cos">},
    {"cosh", 1, OfReal<"Cosh">},
    {"eq", 2, Arithmetic<Equal>},
    {"exp", 1, OfReal<"Exp">},
    {"floor", 1, ToInteger<Unary<"Floor">>},
    {"floordiv", 2, Division<FloorDivide>},
    {"ge", 2, Arithmetic<Binary<"GreaterOrEqual">>},
    {"gt", 2, Arithmetic<Greater>},
    {"le", 2, Arithmetic<Binary<"LessOrEqual">>},
    {"log", 1, Log},
    {"log2", 1, Log2},
    {"lshift", 2, PythonShiftLeft},
    {"lt", 2, Arithmetic<Less>},
    {"mod", 2, Division<Remainder>},
    {"mul", 2, Arithmetic<operator*>},
    {"ne", 2, Arithmetic<NotEqual>},
    {"neg", 1, OfNumber<operator- >},
    {"not_", 1, Negation},
    {"or", 2, ShortCircuit<false>},
    {"or_", 2, PythonBitwise<"Or">},
    {"pos", 1, OfNumber<Unary<"Identity">>},
    {"pow", 2, PythonPower},
    {"round", 1, ToInteger<Unary<"Round">>},
    {"round", 2, RoundToDigits},
    {"rshift", 2, PythonShiftRight},
    {"sin", 1, OfReal<"Sin">},
    {"sinh", 1, OfReal<"Sinh">},
    {"sqrt", 1, RaisingOnNaN<"Sqrt">},
    {"sub", 2, Arithmetic<operator- >},
    {"sym_float", 1, OfNumber<ToFloat64>},
    {"sym_int", 1, ToInteger<Truncate>},
    {"sym_ite", 3, Conditional},
    {"sym_max", 2, Arithmetic<Max>},
    {"sym_min", 2, Arithmetic<Min>},
    {"sym_not", 1, Negation},
    {"sym_sqrt", 1, RaisingOnNaN<"Sqrt">},
    {"tan", 1, OfReal<"Tan">},
    {"tanh", 1, OfReal<"Tanh">},
    {"truediv", 2, Division<TrueDivide>},
    {"trunc", 1, ToInteger<Truncate>},
    {"xor", 2, PythonBitwise<"Xor">},
});

}  // namespace

bool IsNumberOperator(std::string_view name) {
  return std::ranges::count(kNumberOperators, name, &NumberOperator::name) > 0;
}

Computed Compute(std::string_view name, std::span<const Value> operands) {
  const auto* row = std::ranges::find_if(kNumberOperators, [&](const NumberOperator& each) {
    return each.name == name && each.operands == operands.size();
  });
  if (row == kNumberOperators.end()) {
    Fail(ErrorCode::kUnsupported, "gconv cannot express {} of {} numbers in ONNX", Quote(name),
         operands.size());
  }
  return row->compute(operands);
}

}  // namespace gconv::lower
