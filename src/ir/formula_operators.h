#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ir/number.h"

// The operators and functions that a formula may use.

namespace gconv::ir {

// Python's operator precedence, from the loosest binding to the tightest.
enum class Precedence : uint8_t {
  kConditional,
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
  kPower,
  kAtom,  // A call, or a named constant.
};

inline constexpr size_t kAnyCount = SIZE_MAX;

struct FormulaOperator {
  std::string_view name;      // Of the equivalent operator in the domain `python`, if any.
  std::string_view spelling;  // In Python.
  Precedence precedence;
  size_t fewest_operands;
  size_t most_operands;  // More than two are combined from the left.
  // Null for the operators that short-circuit: `and`, `or` and the conditional.
  std::optional<Number> (*apply)(std::span<const Number> operands);
  std::string_view aliases;  // Its other names in torch and sympy, separated by spaces.
};

std::span<const FormulaOperator> FormulaOperators();

// Finds an operator by its name, its spelling or an alias, or returns null. Prefixes such as
// `math.` and `torch.sym_` are ignored.
const FormulaOperator* FindFormulaOperator(std::string_view word, size_t operand_count);

}  // namespace gconv::ir
