// Symbolic numbers, Python's arithmetic on them, and assertions.

#include <array>

#include "base/dtype.h"
#include "base/format.h"
#include "lower/emitter.h"
#include "lower/rules/elementwise.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Results SymbolicSize(Call& call) {
  return SizeOf(call.Self(), call.Int(1, "dim"));
}

Results SymbolicCount(Call& call) {
  return Product(call.emitter(), SizesOf(call.Self()));
}

Value OnlyElement(Value x) {
  return Reshape(x, Shape());
}

Results Item(Call& call) {
  const Value x = OnlyElement(call.Self());
  if (x.dtype() == DType::kBool) {
    return x;
  }
  return Cast(x, IsFloat(x.dtype()) ? DType::kFloat64 : DType::kInt64);
}

// Python computes with a bool as with an int.
Value Number(Call& call, size_t position) {
  const Value x = call.Tensor(position, "operand");
  return x.dtype() == DType::kBool ? Cast(x, DType::kInt64) : x;
}

template <Value (*Function)(Value, Value)>
Results Arithmetic(Call& call) {
  const Value a = Number(call, 0);
  const Value b = Number(call, 1);
  const DType dtype = IsFloat(a.dtype()) ? a.dtype() : b.dtype();
  return Function(Cast(a, dtype), Cast(b, dtype));
}

Value Real(Value x) {
  return Cast(x, DType::kFloat64);
}

Value TrueDivide(Value a, Value b) {
  return Real(a) / Real(b);
}

// A whole number to a negative power is a float, so the sign must be known or else be checked.
Value Power(Value base, Value exponent) {
  if (exponent.AsInt().value_or(0) < 0) {
    return Op("Pow", {Real(base), Real(exponent)});
  }
  if (!IsFloat(exponent.dtype())) {
    exponent.emitter().Assert(Not(Less(exponent, ScalarLike(exponent, 0))));
  }
  return Op("Pow", {base, exponent});
}

Value Greater(Value a, Value b) {
  return Less(b, a);
}

Value NotEqual(Value a, Value b) {
  return Not(Equal(a, b));
}

template <Value (*Function)(Value)>
Results OfNumber(Call& call) {
  return Function(Number(call, 0));
}

template <OnnxName kName>
Results OfReal(Call& call) {
  return Op(kName.view(), {Real(Number(call, 0))});
}

template <Value (*Round)(Value)>
Results ToWhole(Call& call) {
  const Value x = Number(call, 0);
  return IsFloat(x.dtype()) ? Cast(Round(x), DType::kInt64) : x;
}

template <OnnxName kName>
Results Connective(Call& call) {
  const Value a = call.Tensor(0, "operand");
  const Value b = call.Tensor(1, "operand");
  if (a.dtype() == DType::kBool && b.dtype() == DType::kBool) {
    return Op(kName.view(), {a, b});
  }
  return Op(Format("Bitwise{}", kName.view()), {Number(call, 0), Number(call, 1)});
}

Results Negation(Call& call) {
  return Not(Cast(call.Tensor(0, "operand"), DType::kBool));
}

Results Conditional(Call& call) {
  return Where(call.Tensor(0, "condition"), call.Tensor(1, "then"), call.Tensor(2, "otherwise"));
}

Results Assert(Call& call) {
  call.Ignore(1, "assert_msg");
  call.emitter().Assert(Cast(OnlyElement(call.Self()), DType::kBool));
  return std::vector<Value>();
}

template <int64_t kLowest>
Results AssertRange(Call& call) {
  const Value x = call.Size(0, "size");
  call.emitter().Assert(Not(Less(x, call.Size(kKeyword, "min", kLowest))));
  if (call.Has(kKeyword, "max")) {
    call.emitter().Assert(Not(Less(call.Size(kKeyword, "max"), x)));
  }
  return std::vector<Value>();
}

// Export adds this before each `to`, about the type that it has also recorded and that is checked.
Results AssertMetadata(Call& call) {
  call.Ignore(0, "a");
  call.Ignore(1, "size");
  call.Ignore(2, "stride");
  call.Ignore(3, "dtype");
  call.Ignore(kKeyword, "device");
  call.Ignore(kKeyword, "layout");
  return std::vector<Value>();
}

constexpr auto kRules = std::to_array<RuleRow>({
    {"_assert_async", Assert},
    {"_assert_async.msg", Assert},
    {"_assert_scalar", Assert},
    {"_assert_tensor_metadata", AssertMetadata},
    {"_local_scalar_dense", Item},
    {"item", Item},
    {"python::_sym_sqrt", OfReal<"Sqrt">},
    {"python::abs", OfNumber<Unary<"Abs">>},
    {"python::add", Arithmetic<operator+ >},
    {"python::and_", Connective<"And">},
    {"python::ceil", ToWhole<Unary<"Ceil">>},
    {"python::eq", Arithmetic<Equal>},
    {"python::floor", ToWhole<Unary<"Floor">>},
    {"python::floordiv", Arithmetic<FloorDivide>},
    {"python::ge", Arithmetic<Binary<"GreaterOrEqual">>},
    {"python::gt", Arithmetic<Greater>},
    {"python::le", Arithmetic<Binary<"LessOrEqual">>},
    {"python::lt", Arithmetic<Less>},
    {"python::mod", Arithmetic<Remainder>},
    {"python::mul", Arithmetic<operator*>},
    {"python::ne", Arithmetic<NotEqual>},
    {"python::neg", OfNumber<operator- >},
    {"python::not_", Negation},
    {"python::or_", Connective<"Or">},
    {"python::pos", OfNumber<Unary<"Identity">>},
    {"python::pow", Arithmetic<Power>},
    {"python::round", ToWhole<Unary<"Round">>},
    {"python::sqrt", OfReal<"Sqrt">},
    {"python::sub", Arithmetic<operator- >},
    {"python::sym_float", OfNumber<Real>},
    {"python::sym_int", ToWhole<Truncate>},
    {"python::sym_ite", Conditional},
    {"python::sym_max", Arithmetic<Max>},
    {"python::sym_min", Arithmetic<Min>},
    {"python::sym_not", Negation},
    {"python::sym_sqrt", OfReal<"Sqrt">},
    {"python::truediv", Arithmetic<TrueDivide>},
    {"python::trunc", ToWhole<Truncate>},
    {"sym_constrain_range", AssertRange<INT64_MIN>},
    {"sym_constrain_range_for_size", AssertRange<0>},
    {"sym_numel", SymbolicCount},
    {"sym_size.int", SymbolicSize},
});

}  // namespace

std::span<const RuleRow> NumberRules() {
  return kRules;
}

}  // namespace gconv::lower
