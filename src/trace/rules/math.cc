// Arithmetic, comparisons and logic.

#include <array>
#include <limits>

#include "trace/rules/arguments.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

template <ElementwiseOp Op>
Results Unary(Call& call) {
  return Apply(Op, {call.Input(0)});
}

template <ElementwiseOp Op>
Results Binary(Call& call) {
  return Apply(Op, {call.Input(0), call.Input(1)});
}

template <ElementwiseOp Op>
Results Swapped(Call& call) {
  return Apply(Op, {call.Input(1), call.Input(0)});
}

template <ElementwiseOp Op>
Results Variadic(Call& call) {
  const std::vector<Value> inputs = call.Inputs();
  Value total = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    total = Apply(Op, {total, inputs[i]});
  }
  return total;
}

// The sum may be beyond the range of f16.
Results MeanOfInputs(Call& call) {
  const std::vector<Value> inputs = call.Inputs();
  std::optional<Value> sum;
  for (const Value input : inputs) {
    sum = Plus(Widen(input), sum);
  }
  return Cast(*sum / static_cast<double>(inputs.size()), inputs[0].dtype());
}

Results Reciprocal(Call& call) {
  return ScalarLike(call.Input(0), 1) / call.Input(0);
}

Results Pow(Call& call) {
  const Value base = call.Input(0);
  const Value exponent = call.Input(1);
  // Exported norms and GELUs are full of these, and pow is many times slower.
  if (exponent.count() == 1 && exponent.rank() <= base.rank() &&
      call.builder().IsConstant(exponent)) {
    const double power = ToVector<double>(call.Known(1))[0];
    if (power == 2 || power == 3) {
      const Value x = Widen(base);
      return Cast(power == 2 ? x * x : x * x * x, base.dtype());
    }
  }
  DType common = base.dtype();
  if (exponent.dtype() != common) {
    common = IsFloat(common) || IsFloat(exponent.dtype()) ? DType::kFloat64 : DType::kInt64;
  }
  return Cast(Apply(ElementwiseOp::kPow, {Cast(base, common), Cast(exponent, common)}),
              base.dtype());
}

Results Mod(Call& call) {
  const Value divisor = call.Input(1);
  const Value rest = Apply(ElementwiseOp::kRem, {call.Input(0), divisor});
  if (call.Flag("fmod")) {
    return rest;
  }
  const Value zero = ScalarLike(rest, 0);
  const Value signs_differ = Apply(ElementwiseOp::kXor, {Less(rest, zero), Less(divisor, zero)});
  return Select(Apply(ElementwiseOp::kAnd, {signs_differ, Not(Equal(rest, zero))}), rest + divisor,
                rest);
}

Results Clip(Call& call) {
  Value x = call.Input(0);
  if (call.opset() < 11) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    return Min(Max(x, ScalarLike(x, call.Float("min", -kLargest))),
               ScalarLike(x, call.Float("max", kLargest)));
  }
  if (const std::optional<Value> low = call.Optional(1)) {
    x = Max(x, *low);
  }
  const std::optional<Value> high = call.Optional(2);
  return high ? Min(x, *high) : x;
}

Results IsNan(Call& call) {
  return Not(Equal(call.Input(0), call.Input(0)));
}

Results IsInf(Call& call) {
  const Value x = call.Input(0);
  // Nothing equals NaN.
  const auto matches = [&](std::string_view flag, double sign) {
    using Limits = std::numeric_limits<double>;
    return Equal(
        x, ScalarLike(x, call.Flag(flag, true) ? sign * Limits::infinity() : Limits::quiet_NaN()));
  };
  return Apply(ElementwiseOp::kOr, {matches("detect_negative", -1), matches("detect_positive", 1)});
}

Results Complement(Call& call) {
  return Apply(ElementwiseOp::kXor, {call.Input(0), ScalarLike(call.Input(0), -1)});
}

// A shift by the whole width, or more, leaves 0.
Results BitShift(Call& call) {
  constexpr auto kDirections = std::to_array<Choice<ElementwiseOp>>(
      {{"LEFT", ElementwiseOp::kMul}, {"RIGHT", ElementwiseOp::kDiv}});
  const Value x = call.Input(0);
  if (KindOf(x.dtype()) != DTypeKind::kUnsigned) {
    Fail(ErrorCode::kUnsupported, "it takes unsigned integers, not {}", ToString(x));
  }
  const Value zero = ScalarLike(x, 0);
  const Value fits = Less(call.Input(1), IntegerLike(x, BitWidth(x.dtype())));
  const Value power =
      Apply(ElementwiseOp::kPow, {ScalarLike(x, 2), Select(fits, call.Input(1), zero)});
  return Select(fits, Apply(Choose(call, "direction", "", kDirections), {x, power}), zero);
}

Results Where(Call& call) {
  return Select(call.Input(0), call.Input(1), call.Input(2));
}

}  // namespace

const RuleTable kMathRules = {
    {"Abs", Unary<ElementwiseOp::kAbs>},
    {"Acos", Unary<ElementwiseOp::kAcos>},
    {"Acosh", Unary<ElementwiseOp::kAcosh>},
    {"Add", Binary<ElementwiseOp::kAdd>},
    {"And", Binary<ElementwiseOp::kAnd>},
    {"Asin", Unary<ElementwiseOp::kAsin>},
    {"Asinh", Unary<ElementwiseOp::kAsinh>},
    {"Atan", Unary<ElementwiseOp::kAtan>},
    {"Atanh", Unary<ElementwiseOp::kAtanh>},
    {"BitShift", BitShift},
    {"BitwiseAnd", Binary<ElementwiseOp::kAnd>},
    {"BitwiseNot", Complement},
    {"BitwiseOr", Binary<ElementwiseOp::kOr>},
    {"BitwiseXor", Binary<ElementwiseOp::kXor>},
    {"Ceil", Unary<ElementwiseOp::kCeil>},
    {"Clip", Clip},
    {"Cos", Unary<ElementwiseOp::kCos>},
    {"Cosh", Unary<ElementwiseOp::kCosh>},
    {"Div", Binary<ElementwiseOp::kDiv>},
    {"Equal", Binary<ElementwiseOp::kEqual>},
    {"Erf", Unary<ElementwiseOp::kErf>},
    {"Exp", Unary<ElementwiseOp::kExp>},
    {"Floor", Unary<ElementwiseOp::kFloor>},
    {"Greater", Swapped<ElementwiseOp::kLess>},
    {"GreaterOrEqual", Swapped<ElementwiseOp::kLessEqual>},
    {"IsInf", IsInf},
    {"IsNaN", IsNan},
    {"Less", Binary<ElementwiseOp::kLess>},
    {"LessOrEqual", Binary<ElementwiseOp::kLessEqual>},
    {"Log", Unary<ElementwiseOp::kLog>},
    {"Max", Variadic<ElementwiseOp::kMax>},
    {"Mean", MeanOfInputs},
    {"Min", Variadic<ElementwiseOp::kMin>},
    {"Mod", Mod},
    {"Mul", Binary<ElementwiseOp::kMul>},
    {"Neg", Unary<ElementwiseOp::kNeg>},
    {"Not", Complement},
    {"Or", Binary<ElementwiseOp::kOr>},
    {"Pow", Pow},
    {"Reciprocal", Reciprocal},
    {"Round", Unary<ElementwiseOp::kRound>},
    {"Sigmoid", Unary<ElementwiseOp::kSigmoid>},
    {"Sign", Unary<ElementwiseOp::kSign>},
    {"Sin", Unary<ElementwiseOp::kSin>},
    {"Sinh", Unary<ElementwiseOp::kSinh>},
    {"Sqrt", Unary<ElementwiseOp::kSqrt>},
    {"Sub", Binary<ElementwiseOp::kSub>},
    {"Sum", Variadic<ElementwiseOp::kAdd>},
    {"Tan", Unary<ElementwiseOp::kTan>},
    {"Tanh", Unary<ElementwiseOp::kTanh>},
    {"Where", Where},
    {"Xor", Binary<ElementwiseOp::kXor>},
};

}  // namespace gconv::trace
