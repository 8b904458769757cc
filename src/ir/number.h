#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

// Python's arithmetic. A function returns nothing where Python would raise an exception or return a
// complex number.

namespace gconv::ir {

// Wide enough for the product of any two sizes. A result that it cannot hold throws kUnsupported.
__extension__ using Integer = __int128;

// A bool is the integer 0 or 1.
using Number = std::variant<Integer, double>;

bool IsTrue(Number x);
double ToDouble(Number x);

// Returns nothing unless the number is whole and fits.
std::optional<int64_t> ToInt64(Number x);

// A literal that Python reads as the same number, which must be finite.
std::string ToString(Number x);

// Exact, even between an integer and a float.
std::partial_ordering Compare(Number a, Number b);

std::optional<Number> Add(Number a, Number b);
std::optional<Number> Subtract(Number a, Number b);
std::optional<Number> Multiply(Number a, Number b);
std::optional<Number> TrueDivide(Number a, Number b);
std::optional<Number> FloorDivide(Number a, Number b);
std::optional<Number> Modulo(Number a, Number b);
std::optional<Number> Power(Number base, Number exponent);
std::optional<Number> ShiftLeft(Number x, Number count);
std::optional<Number> ShiftRight(Number x, Number count);
std::optional<Number> Negate(Number x);
std::optional<Number> Absolute(Number x);

// Converts to an integer. A float is first rounded by `round`, such as std::floor.
std::optional<Number> ToInteger(Number x, double (*round)(double));

// `round(x, digits)`.
std::optional<Number> RoundToDigits(Number x, Number digits);

}  // namespace gconv::ir
