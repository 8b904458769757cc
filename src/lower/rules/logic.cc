// Comparisons, logic, bits, and choosing by a condition.

#include <cmath>

#include "base/dtype.h"
#include "base/format.h"
#include "lower/reduce.h"
#include "lower/rules/elementwise.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

template <OnnxName kName>
Results Logical(Call& call) {
  return Op(kName.view(), {ToBool(call.Self()), ToBool(call.Tensor(1, "other"))});
}

Results LogicalNot(Call& call) {
  return Not(ToBool(call.Self()));
}

template <OnnxName kName>
Value Bitwise(Value a, Value b) {
  return Op(Format("{}{}", a.dtype() == DType::kBool ? "" : "Bitwise", kName.view()), {a, b});
}

Results BitwiseNot(Call& call) {
  const Value x = call.Self();
  return x.dtype() == DType::kBool ? Not(x) : Op("BitwiseNot", {x});
}

// 2 to the power of `count`, from 0 to 63, as an i64. ONNX shifts only unsigned integers.
Value PowerOfTwo(Value count) {
  Shape powers;
  for (int bit = 0; bit < 64; ++bit) {
    powers.push_back(static_cast<int64_t>(uint64_t{1} << bit));
  }
  return Gather(Ints(count.emitter(), powers), 0, count);
}

// Whether a shift by `count`, an i64, is by at least 0 and less than `limit`.
Value IsShiftBelow(Value count, int limit) {
  return Op("And", {Less(ScalarLike(count, -1), count), Less(count, ScalarLike(count, limit))});
}

Value ShiftLeft(Value x, Value by) {
  const Value count = Cast(by, DType::kInt64);
  const Value valid = IsShiftBelow(count, BitWidth(x.dtype()));
  const Value zero = ScalarLike(count, 0);
  const Value factor = Where(valid, PowerOfTwo(Where(valid, count, zero)), zero);
  return Cast(Cast(x, DType::kInt64) * factor, x.dtype());
}

Value ShiftRight(Value x, Value by) {
  const Value wide = Cast(x, DType::kInt64);
  const Value count = Cast(by, DType::kInt64);
  const Value valid = IsShiftBelow(count, 63);
  const Value zero = ScalarLike(count, 0);
  const Value sign = Where(Less(wide, zero), ScalarLike(count, -1), zero);
  const Value shifted = FloorDivide(wide, PowerOfTwo(Where(valid, count, zero)));
  return Cast(Where(valid, shifted, sign), x.dtype());
}

Value Magnitude(Value x) {
  return Op("Abs", {Upcast(ToFloat(x))});
}

Value IsFinite(Value x) {
  return Less(Magnitude(x), ScalarLike(Magnitude(x), HUGE_VAL));
}

Value IsNaN(Value x) {
  return Op("IsNaN", {Upcast(ToFloat(x))});
}

template <int kSign>
Value IsSignedInfinity(Value x) {
  return Equal(ToFloat(x), ScalarLike(ToFloat(x), kSign * HUGE_VAL));
}

Value IsInfinity(Value x) {
  return IsSignedInfinity<1>(Magnitude(x));
}

template <Value (*Test)(Value)>
Results Predicate(Call& call) {
  return Test(call.Self());
}

Results IsClose(Call& call) {
  const auto [a, b] = Promoted(call);
  const Value gap = Magnitude(ToFloat(a) - ToFloat(b));
  const Value allowed = Magnitude(b) * call.Float(2, "rtol", 1e-5) + call.Float(3, "atol", 1e-8);
  const Value near = Op("And", {IsFinite(gap), Op("LessOrEqual", {gap, allowed})});
  const Value close = Op("Or", {Equal(a, b), near});
  return call.Flag(4, "equal_nan", false) ? Op("Or", {close, Op("And", {IsNaN(a), IsNaN(b)})})
                                          : close;
}

Results WhereRule(Call& call) {
  const Operand then = call.TensorOrNumber(1, "self");
  const Operand otherwise = call.TensorOrNumber(2, "other");
  const DType dtype = ResultType({then, otherwise});
  return Where(ToBool(call.Tensor(0, "condition")), Cast(then.value, dtype),
               Cast(otherwise.value, dtype));
}

Results MaskedFill(Call& call) {
  const Value x = call.Self();
  return Where(ToBool(call.Tensor(1, "mask")), Cast(call.Tensor(2, "value"), x.dtype()), x);
}

Results IsIn(Call& call) {
  const auto [elements, tests] = Promoted(call);
  call.Ignore(kKeyword, "assume_unique");
  const Value found = Any(Equal(Unsqueeze(elements, {-1}), Flatten(tests)), {-1}, false);
  return call.Flag(kKeyword, "invert", false) ? Not(found) : found;
}

}  // namespace

std::vector<RuleRow> LogicRules() {
  return {
      {"__and__.Scalar", Promoting<Bitwise<"And">>},
      {"__and__.Tensor", Promoting<Bitwise<"And">>},
      {"__lshift__.Scalar", Promoting<ShiftLeft>},
      {"__lshift__.Tensor", Promoting<ShiftLeft>},
      {"__or__.Scalar", Promoting<Bitwise<"Or">>},
      {"__or__.Tensor", Promoting<Bitwise<"Or">>},
      {"__rshift__.Scalar", Promoting<ShiftRight>},
      {"__rshift__.Tensor", Promoting<ShiftRight>},
      {"__xor__.Scalar", Promoting<Bitwise<"Xor">>},
      {"__xor__.Tensor", Promoting<Bitwise<"Xor">>},
      {"bitwise_and.Scalar", Promoting<Bitwise<"And">>},
      {"bitwise_and.Scalar_Tensor", Promoting<Bitwise<"And">>},
      {"bitwise_and.Tensor", Promoting<Bitwise<"And">>},
      {"bitwise_left_shift.Scalar_Tensor", Promoting<ShiftLeft>},
      {"bitwise_left_shift.Tensor", Promoting<ShiftLeft>},
      {"bitwise_left_shift.Tensor_Scalar", Promoting<ShiftLeft>},
      {"bitwise_not", BitwiseNot},
      {"bitwise_or.Scalar", Promoting<Bitwise<"Or">>},
      {"bitwise_or.Scalar_Tensor", Promoting<Bitwise<"Or">>},
      {"bitwise_or.Tensor", Promoting<Bitwise<"Or">>},
      {"bitwise_right_shift.Scalar_Tensor", Promoting<ShiftRight>},
      {"bitwise_right_shift.Tensor", Promoting<ShiftRight>},
      {"bitwise_right_shift.Tensor_Scalar", Promoting<ShiftRight>},
      {"bitwise_xor.Scalar", Promoting<Bitwise<"Xor">>},
      {"bitwise_xor.Scalar_Tensor", Promoting<Bitwise<"Xor">>},
      {"bitwise_xor.Tensor", Promoting<Bitwise<"Xor">>},
      {"eq.Scalar", Promoting<Equal>},
      {"eq.Tensor", Promoting<Equal>},
      {"ge.Scalar", Promoting<Binary<"GreaterOrEqual">>},
      {"ge.Tensor", Promoting<Binary<"GreaterOrEqual">>},
      {"greater.Scalar", Promoting<Binary<"Greater">>},
      {"greater.Tensor", Promoting<Binary<"Greater">>},
      {"greater_equal.Scalar", Promoting<Binary<"GreaterOrEqual">>},
      {"greater_equal.Tensor", Promoting<Binary<"GreaterOrEqual">>},
      {"gt.Scalar", Promoting<Binary<"Greater">>},
      {"gt.Tensor", Promoting<Binary<"Greater">>},
      {"isclose", IsClose},
      {"isfinite", Predicate<IsFinite>},
      {"isin.Tensor_Scalar", IsIn},
      {"isin.Tensor_Tensor", IsIn},
      {"isinf", Predicate<IsInfinity>},
      {"isnan", Predicate<IsNaN>},
      {"isneginf", Predicate<IsSignedInfinity<-1>>},
      {"isposinf", Predicate<IsSignedInfinity<1>>},
      {"le.Scalar", Promoting<Binary<"LessOrEqual">>},
      {"le.Tensor", Promoting<Binary<"LessOrEqual">>},
      {"less.Scalar", Promoting<Less>},
      {"less.Tensor", Promoting<Less>},
      {"less_equal.Scalar", Promoting<Binary<"LessOrEqual">>},
      {"less_equal.Tensor", Promoting<Binary<"LessOrEqual">>},
      {"logical_and", Logical<"And">},
      {"logical_not", LogicalNot},
      {"logical_or", Logical<"Or">},
      {"logical_xor", Logical<"Xor">},
      {"lt.Scalar", Promoting<Less>},
      {"lt.Tensor", Promoting<Less>},
      {"masked_fill.Scalar", MaskedFill},
      {"masked_fill.Tensor", MaskedFill},
      {"ne.Scalar", Promoting<NotEqual>},
      {"ne.Tensor", Promoting<NotEqual>},
      {"not_equal.Scalar", Promoting<NotEqual>},
      {"not_equal.Tensor", Promoting<NotEqual>},
      {"python::lshift", Promoting<ShiftLeft>},
      {"python::rshift", Promoting<ShiftRight>},
      {"where.Scalar", WhereRule},
      {"where.ScalarOther", WhereRule},
      {"where.ScalarSelf", WhereRule},
      {"where.self", WhereRule},
  };
}

}  // namespace gconv::lower
