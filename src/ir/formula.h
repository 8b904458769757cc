#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/formula_operators.h"
#include "ir/number.h"

// Symbolic sizes and guards. The IR and files hold them as text: a subset of Python's expressions,
// with Python's meaning.
//
//   formula   = operation ["if" operation "else" formula]
//   operation = operand {infix operand}                       with Python's precedence
//   operand   = ("not" | "-" | "+") operation | "(" formula ")" | number | call | constant | symbol
//   infix     = "or" | "and" | "==" | "!=" | "<" | "<=" | ">" | ">=" | "|" | "^" | "&" | "<<"
//             | ">>" | "+" | "-" | "*" | "/" | "//" | "%" | "**"
//   call      = function "(" formula {"," formula} ")"        formula_operators.cc lists them
//   constant  = "True" | "False" | "math.inf" | "math.nan" | "int_oo"

namespace gconv::ir {

// A number, a symbol, or an operator and its operands.
class Formula {
 public:
  // Building a deeper tree throws kUnsupported, so recursion is safe and Python can compile it.
  static constexpr int kMaxHeight = 128;

  static Formula Literal(Number number);
  static Formula Symbol(std::string name);
  // `word` is as for FindFormulaOperator, and throws kUnsupported if that finds nothing. The
  // operands of "if" are the condition and then the two choices.
  static Formula Apply(std::string_view word, std::vector<Formula> operands);

  // Exactly one of these three is not null.
  const Number* number() const { return number_ ? &*number_ : nullptr; }
  const std::string* symbol() const { return number_ || op_ != nullptr ? nullptr : &symbol_; }
  const FormulaOperator* op() const { return op_; }

  const std::vector<Formula>& operands() const { return operands_; }
  bool Is(std::string_view spelling) const { return op_ != nullptr && op_->spelling == spelling; }

 private:
  Formula() = default;

  std::optional<Number> number_;
  std::string symbol_;
  const FormulaOperator* op_ = nullptr;
  std::vector<Formula> operands_;
  int height_ = 1;
};

using SizeBindings = std::map<std::string, int64_t, std::less<>>;
using SymbolSpeller = std::function<std::string(const std::string&)>;

// Returns nothing if the text is not a formula, or nests too deeply.
std::optional<Formula> ParseFormula(std::string_view text);

// Prints a Python expression with no needless parentheses. It may use the builtins and `math`.
std::string ToString(const Formula& formula, const SymbolSpeller& spell = std::identity());

std::set<std::string> SymbolsOf(const Formula& formula);

// Returns nothing where Python would raise an exception, as it would for an unbound symbol.
std::optional<Number> Evaluate(const Formula& formula, const SizeBindings& bindings);

// Returns nothing unless the text is a formula whose value is a whole number.
std::optional<int64_t> EvaluateSize(std::string_view text, const SizeBindings& bindings);

// Solves `formula == target` for `symbol`: `2 * n + 1` gives `(target - 1) // 2`, which is the
// solution if there is one. Returns nothing unless the formula is an integer multiple of the symbol
// plus terms that do not contain it.
std::optional<Formula> Solve(const Formula& formula, const std::string& symbol, Formula target);

}  // namespace gconv::ir
