#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "lower/value.h"

// Python's arithmetic, for nodes of the domain `python` and for formulas. A number is an i64, an
// f64 or a bool of rank 0.

namespace gconv::lower {

struct Computed {
  Value value;
  // For an operator at which Python may raise: whether it does not. Where it does, `value` is
  // arbitrary, but computing it causes no runtime error.
  std::optional<Value> defined;
};

// Whether Compute knows this operator.
bool IsNumberOperator(std::string_view name);

// Throws kUnsupported for another operator, or for another number of operands than it takes.
Computed Compute(std::string_view name, std::span<const Value> operands);

}  // namespace gconv::lower
