#include "ir/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace gconv::ir {
namespace {

__extension__ using Unsigned = unsigned __int128;

constexpr int kValueBits = 127;
constexpr double kIntegerLimit = 0x1p127;
// No double has a digit that matters past this place.
constexpr int kMostDigits = 323;

void RequireFit(bool fits) {
  if (!fits) {
    Fail(ErrorCode::kUnsupported, "a formula computes an integer of more than {} bits", kValueBits);
  }
}

std::optional<std::pair<Integer, Integer>> AsIntegers(Number a, Number b) {
  if (std::holds_alternative<double>(a) || std::holds_alternative<double>(b)) {
    return std::nullopt;
  }
  return std::pair(std::get<Integer>(a), std::get<Integer>(b));
}

Unsigned Magnitude(Integer x) {
  return x < 0 ? -static_cast<Unsigned>(x) : static_cast<Unsigned>(x);
}

// __builtin_mul_overflow would need a routine that not every runtime library has.
Integer Product(Integer a, Integer b) {
  RequireFit(b == 0 || Magnitude(a) <= (~Unsigned{0} >> 1) / Magnitude(b));
  return a * b;
}

// Rounded once: long division finds more bits than a double has, and the last records a remainder.
double Quotient(Integer a, Integer b) {
  const Unsigned divisor = Magnitude(b);
  Unsigned quotient = Magnitude(a) / divisor;
  Unsigned remainder = Magnitude(a) % divisor;
  int exponent = 0;
  for (; remainder != 0 && quotient < Unsigned{1} << 55; --exponent) {
    quotient = quotient * 2 + remainder * 2 / divisor;
    remainder = remainder * 2 % divisor;
  }
  const double size = std::ldexp(static_cast<double>(quotient | (remainder != 0)), exponent);
  return (a < 0) == (b < 0) ? size : -size;
}

// Python's divmod, for a divisor other than 0.
std::pair<Number, Number> DivideWithRemainder(Number a, Number b) {
  if (const auto integers = AsIntegers(a, b)) {
    const auto [x, y] = *integers;
    if (y == -1) {
      return {*Negate(x), Integer{0}};
    }
    const bool wrong_sign = x % y != 0 && (x < 0) != (y < 0);
    return {x / y - (wrong_sign ? 1 : 0), x % y + (wrong_sign ? y : 0)};
  }
  const double x = ToDouble(a);
  const double y = ToDouble(b);
  const double remainder = std::fmod(x, y);
  const bool wrong_sign = remainder != 0 && (remainder < 0) != (y < 0);
  // This is whole but for rounding, whereas x / y may round up to the next whole number.
  const double quotient = (x - remainder) / y - (wrong_sign ? 1 : 0);
  const double floor = std::floor(quotient);
  return {quotient == 0 ? std::copysign(0, x / y) : floor + (quotient - floor > 0.5 ? 1 : 0),
          remainder == 0 ? std::copysign(0, y) : remainder + (wrong_sign ? y : 0)};
}

// The nearest multiple of `unit` to a number that is not negative, or the even one of two.
Number NearestMultiple(Number x, Number unit) {
  const auto [count, remainder] = DivideWithRemainder(x, unit);
  const std::partial_ordering side = Compare(remainder, *Subtract(unit, remainder));
  const bool up = std::is_gt(side) || (std::is_eq(side) && IsTrue(*Modulo(count, Integer{2})));
  return *Multiply(*Add(count, Integer{up ? 1 : 0}), unit);
}

}  // namespace

bool IsTrue(Number x) {
  return ToDouble(x) != 0;
}

double ToDouble(Number x) {
  return std::visit([](auto value) { return static_cast<double>(value); }, x);
}

std::optional<int64_t> ToInt64(Number x) {
  if (!std::is_gteq(Compare(x, Integer{INT64_MIN})) || std::is_gt(Compare(x, Integer{INT64_MAX}))) {
    return std::nullopt;
  }
  const int64_t whole = std::visit([](auto value) { return static_cast<int64_t>(value); }, x);
  return std::is_eq(Compare(x, Integer{whole})) ? std::optional(whole) : std::nullopt;
}

std::string ToString(Number x) {
  const std::string text = std::visit([](auto value) { return Format("{}", value); }, x);
  const bool looks_whole = text.find_first_of(".e") == std::string::npos;
  return std::holds_alternative<double>(x) && looks_whole ? text + ".0" : text;
}

std::partial_ordering Compare(Number a, Number b) {
  if (const auto integers = AsIntegers(a, b)) {
    return integers->first <=> integers->second;
  }
  // Rounding keeps an order, but may make a tie.
  const std::partial_ordering order = ToDouble(a) <=> ToDouble(b);
  if (std::is_neq(order) || a.index() == b.index()) {
    return order;
  }
  if (ToDouble(a) == kIntegerLimit) {
    return std::holds_alternative<double>(a) <=> std::holds_alternative<double>(b);
  }
  const auto exact = [](auto value) { return static_cast<Integer>(value); };
  return std::visit(exact, a) <=> std::visit(exact, b);
}

std::optional<Number> Add(Number a, Number b) {
  if (const auto integers = AsIntegers(a, b)) {
    Integer sum = 0;
    RequireFit(!__builtin_add_overflow(integers->first, integers->second, &sum));
    return sum;
  }
  return ToDouble(a) + ToDouble(b);
}

std::optional<Number> Subtract(Number a, Number b) {
  return AsIntegers(a, b) ? Add(a, *Negate(b)) : ToDouble(a) - ToDouble(b);
}

std::optional<Number> Multiply(Number a, Number b) {
  if (const auto integers = AsIntegers(a, b)) {
    return Product(integers->first, integers->second);
  }
  return ToDouble(a) * ToDouble(b);
}

std::optional<Number> TrueDivide(Number a, Number b) {
  if (!IsTrue(b)) {
    return std::nullopt;
  }
  const auto integers = AsIntegers(a, b);
  return integers ? Quotient(integers->first, integers->second) : ToDouble(a) / ToDouble(b);
}

std::optional<Number> FloorDivide(Number a, Number b) {
  return IsTrue(b) ? std::optional(DivideWithRemainder(a, b).first) : std::nullopt;
}

std::optional<Number> Modulo(Number a, Number b) {
  return IsTrue(b) ? std::optional(DivideWithRemainder(a, b).second) : std::nullopt;
}

std::optional<Number> Power(Number base, Number exponent) {
  if (const auto integers = AsIntegers(base, exponent); integers && integers->second >= 0) {
    auto [factor, count] = *integers;
    Integer power = 1;
    for (; count > 0; count /= 2) {
      power = count % 2 == 1 ? Product(power, factor) : power;
      factor = count > 1 ? Product(factor, factor) : factor;
    }
    return power;
  }
  const double x = ToDouble(base);
  const double y = ToDouble(exponent);
  const double power = std::pow(x, y);
  const bool raises = std::isfinite(x) && std::isfinite(y) && !std::isfinite(power);
  return raises ? std::nullopt : std::optional<Number>(power);
}

std::optional<Number> ShiftLeft(Number x, Number count) {
  if (const auto integers = AsIntegers(x, count); !integers || integers->second < 0) {
    return std::nullopt;
  }
  return IsTrue(x) ? Multiply(x, *Power(Integer{2}, count)) : x;
}

std::optional<Number> ShiftRight(Number x, Number count) {
  const auto integers = AsIntegers(x, count);
  if (!integers || integers->second < 0) {
    return std::nullopt;
  }
  return integers->first >> std::min<Integer>(integers->second, kValueBits);
}

std::optional<Number> Negate(Number x) {
  return Multiply(x, Integer{-1});
}

std::optional<Number> Absolute(Number x) {
  return std::signbit(ToDouble(x)) ? Negate(x) : x;
}

std::optional<Number> ToInteger(Number x, double (*round)(double)) {
  const auto* real = std::get_if<double>(&x);
  if (real == nullptr) {
    return x;
  }
  if (!std::isfinite(*real)) {
    return std::nullopt;
  }
  RequireFit(std::fabs(*real) < kIntegerLimit);
  return static_cast<Integer>(round(*real));
}

std::optional<Number> RoundToDigits(Number x, Number digits) {
  const auto* places = std::get_if<Integer>(&digits);
  if (places == nullptr) {
    return std::nullopt;
  }
  if (!std::isfinite(ToDouble(x))) {
    return x;
  }
  if (*places < 0) {
    const Number nearest = NearestMultiple(*Absolute(x), *Power(Integer{10}, *Negate(digits)));
    return std::signbit(ToDouble(x)) ? Negate(nearest) : nearest;
  }
  if (auto* real = std::get_if<double>(&x); real != nullptr && *places <= kMostDigits) {
    const std::string text = Format("{:.{}f}", *real, static_cast<int>(*places));
    std::from_chars(text.data(), text.data() + text.size(), *real);
  }
  return x;
}

}  // namespace gconv::ir
