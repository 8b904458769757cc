#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ir/number.h"

// The operators and functions that a formula may use.

namespace gconv::ir {

// Python's, from the loosest to the tightest.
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
  std::string_view name;      // That of a node in the domain `python`, if one does the same.
  std::string_view spelling;  // In Python.
  Precedence precedence;
  size_t fewest_operands;
  size_t most_operands;  // More than two are combined from the left.
  // Null for those that skip operands: `and`, `or` and the conditional.
  std::optional<Number> (*apply)(std::span<const Number> operands);
  std::string_view aliases;  // What else torch and sympy call it, with spaces between.
};

std::span<const FormulaOperator> FormulaOperators();

// Finds an operator by its name, its spelling or an alias, or gives null. `math.`, `torch.sym_` and
// the like make no difference.
const FormulaOperator* FindFormulaOperator(std::string_view word, size_t operand_count);

}  // namespace gconv::ir
