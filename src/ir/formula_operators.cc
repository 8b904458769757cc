#include "ir/formula_operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

namespace gconv::ir {
namespace {

using Operands = std::span<const Number>;
using MaybeNumber = std::optional<Number>;
using enum Precedence;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Number Truth(bool holds) {
  return Integer{holds ? 1 : 0};
}

template <MaybeNumber (*Function)(Number)>
MaybeNumber Unary(Operands x) {
  return Function(x[0]);
}

template <MaybeNumber (*Function)(Number, Number)>
MaybeNumber Binary(Operands x) {
  return Function(x[0], x[1]);
}

template <typename Relation>
MaybeNumber Comparison(Operands x) {
  const std::partial_ordering order = Compare(x[0], x[1]);
  // Every relation but != is false of a NaN.
  const double sign = std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : std::is_eq(order) ? 0 : NAN;
  return Truth(Relation()(sign, 0.0));
}

template <typename Combine>
MaybeNumber Bitwise(Operands x) {
  const auto* a = std::get_if<Integer>(&x.front());
  const auto* b = std::get_if<Integer>(&x.back());
  return a != nullptr && b != nullptr ? MaybeNumber(Combine()(*a, *b)) : std::nullopt;
}

template <double (*Round)(double)>
MaybeNumber Rounded(Operands x) {
  return ToInteger(x[0], Round);
}

// A function of `math` raises an exception if it would create a NaN or an infinity.
template <double (*Function)(double)>
MaybeNumber Real(Operands x) {
  const double given = ToDouble(x[0]);
  const double result = Function(given);
  const bool raises =
      std::isnan(result) ? !std::isnan(given) : std::isinf(result) && std::isfinite(given);
  return raises ? std::nullopt : MaybeNumber(result);
}

MaybeNumber Largest(Operands x) {
  return std::is_gt(Compare(x[1], x[0])) ? x[1] : x[0];
}

MaybeNumber Smallest(Operands x) {
  return std::is_lt(Compare(x[1], x[0])) ? x[1] : x[0];
}

// A spelling comes before any that it starts with.
constexpr auto kOperators = std::to_array<FormulaOperator>({
    {"sym_ite", "if", kConditional, 3, 3, nullptr, "ite Where"},
    {"or", "or", kOr, 2, kAnyCount, nullptr, "Or"},
    {"and", "and", kAnd, 2, kAnyCount, nullptr, "And"},
    {"not_", "not", kNot, 1, 1, [](Operands x) -> MaybeNumber { return Truth(!IsTrue(x[0])); },
     "Not"},
    {"lshift", "<<", kShift, 2, 2, Binary<ShiftLeft>, "LShift"},
    {"rshift", ">>", kShift, 2, 2, Binary<ShiftRight>, "RShift"},
    {"eq", "==", kComparison, 2, 2, Comparison<std::equal_to<>>, "Eq Equality"},
    {"ne", "!=", kComparison, 2, 2, Comparison<std::not_equal_to<>>, "Ne Unequality"},
    {"le", "<=", kComparison, 2, 2, Comparison<std::less_equal<>>, "LessThan"},
    {"ge", ">=", kComparison, 2, 2, Comparison<std::greater_equal<>>, "GreaterThan"},
    {"lt", "<", kComparison, 2, 2, Comparison<std::less<>>, "StrictLessThan"},
    {"gt", ">", kComparison, 2, 2, Comparison<std::greater<>>, "StrictGreaterThan"},
    {"or_", "|", kBitOr, 2, kAnyCount, Bitwise<std::bit_or<>>, "BitwiseFn_bitwise_or"},
    {"xor", "^", kBitXor, 2, kAnyCount, Bitwise<std::bit_xor<>>, "BitwiseFn_bitwise_xor"},
    {"and_", "&", kBitAnd, 2, kAnyCount, Bitwise<std::bit_and<>>, "BitwiseFn_bitwise_and"},
    {"add", "+", kSum, 2, kAnyCount, Binary<Add>, "Add"},
    {"sub", "-", kSum, 2, kAnyCount, Binary<Subtract>},
    {"pow", "**", kPower, 2, 2, Binary<Power>, "Pow PowByNatural FloatPow"},
    {"mul", "*", kProduct, 2, kAnyCount, Binary<Multiply>, "Mul"},
    {"floordiv", "//", kProduct, 2, 2, Binary<FloorDivide>, "FloorDiv CleanDiv"},
    {"truediv", "/", kProduct, 2, 2, Binary<TrueDivide>, "IntTrueDiv FloatTrueDiv"},
    {"mod", "%", kProduct, 2, 2, Binary<Modulo>, "Mod PythonMod"},
    {"neg", "-", kSign, 1, 1, Unary<Negate>},
    {"pos", "+", kSign, 1, 1, [](Operands x) -> MaybeNumber { return x[0]; }, "Identity"},
    {"abs", "abs", kAtom, 1, 1, Unary<Absolute>, "Abs"},
    {"sym_max", "max", kAtom, 2, kAnyCount, Largest, "Max"},
    {"sym_min", "min", kAtom, 2, kAnyCount, Smallest, "Min"},
    {"sym_float", "float", kAtom, 1, 1, [](Operands x) -> MaybeNumber { return ToDouble(x[0]); },
     "ToFloat"},
    {"trunc", "int", kAtom, 1, 1, Rounded<std::trunc>, "TruncToInt"},
    {"round", "round", kAtom, 1, 1, Rounded<std::nearbyint>, "RoundToInt"},
    {"round", "round", kAtom, 2, 2, Binary<RoundToDigits>, "RoundDecimal"},
    {"floor", "math.floor", kAtom, 1, 1, Rounded<std::floor>, "FloorToInt"},
    {"ceil", "math.ceil", kAtom, 1, 1, Rounded<std::ceil>, "CeilToInt ceiling"},
    {"sqrt", "math.sqrt", kAtom, 1, 1, Real<std::sqrt>},
    {"exp", "math.exp", kAtom, 1, 1, Real<std::exp>},
    {"log", "math.log", kAtom, 1, 1, Real<std::log>},
    {"log2", "math.log2", kAtom, 1, 1, Real<std::log2>},
    {"sin", "math.sin", kAtom, 1, 1, Real<std::sin>},
    {"cos", "math.cos", kAtom, 1, 1, Real<std::cos>},
    {"tan", "math.tan", kAtom, 1, 1, Real<std::tan>},
    {"sinh", "math.sinh", kAtom, 1, 1, Real<std::sinh>},
    {"cosh", "math.cosh", kAtom, 1, 1, Real<std::cosh>},
    {"tanh", "math.tanh", kAtom, 1, 1, Real<std::tanh>},
    {"asin", "math.asin", kAtom, 1, 1, Real<std::asin>},
    {"acos", "math.acos", kAtom, 1, 1, Real<std::acos>},
    {"atan", "math.atan", kAtom, 1, 1, Real<std::atan>},
    {"asinh", "math.asinh", kAtom, 1, 1, Real<std::asinh>},
    {"True", "True", kAtom, 0, 0, [](Operands) -> MaybeNumber { return Truth(true); }, "true"},
    {"False", "False", kAtom, 0, 0, [](Operands) -> MaybeNumber { return Truth(false); }, "false"},
    {"inf", "math.inf", kAtom, 0, 0, [](Operands) -> MaybeNumber { return kInfinity; },
     "oo int_oo"},
    {"nan", "math.nan", kAtom, 0, 0, [](Operands) -> MaybeNumber { return std::nan(""); }},
});

constexpr auto kQualifiers =
    std::to_array<std::string_view>({"math.", "torch.sym_", "torch._sym_", "OpaqueUnaryFn_"});

bool Lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::string_view first = words.substr(0, words.find(' '));
    if (first == word) {
      return true;
    }
    words.remove_prefix(std::min(first.size() + 1, words.size()));
  }
  return false;
}

}  // namespace

std::span<const FormulaOperator> FormulaOperators() {
  return kOperators;
}

const FormulaOperator* FindFormulaOperator(std::string_view word, size_t operand_count) {
  for (const std::string_view qualifier : kQualifiers) {
    word.remove_prefix(word.starts_with(qualifier) ? qualifier.size() : 0);
  }
  const auto* found = std::ranges::find_if(kOperators, [&](const FormulaOperator& op) {
    return operand_count >= op.fewest_operands && operand_count <= op.most_operands &&
           (word == op.name || word == op.spelling || Lists(op.aliases, word));
  });
  return found != kOperators.end() ? found : nullptr;
}

}  // namespace gconv::ir
