#include "ir/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace gconv::ir {
namespace {

Precedence PrecedenceOf(const Formula& formula) {
  if (const Number* number = formula.number()) {
    return std::signbit(ToDouble(*number)) ? Precedence::kSign : Precedence::kAtom;
  }
  return formula.op() != nullptr ? formula.op()->precedence : Precedence::kAtom;
}

bool NeedsNoParentheses(const FormulaOperator& op, size_t position, const Formula& operand) {
  if (op.precedence == Precedence::kAtom || PrecedenceOf(operand) > op.precedence) {
    return true;
  }
  const bool groups_from_left = op.precedence != Precedence::kComparison &&
                                op.precedence != Precedence::kPower &&
                                op.precedence != Precedence::kConditional;
  return PrecedenceOf(operand) == op.precedence && position == 0 && groups_from_left;
}

void CollectSymbols(const Formula& formula, std::set<std::string>& symbols) {
  if (const std::string* name = formula.symbol()) {
    symbols.insert(*name);
  }
  for (const Formula& operand : formula.operands()) {
    CollectSymbols(operand, symbols);
  }
}

}  // namespace

Formula Formula::Literal(Number number) {
  Formula formula;
  formula.number_ = number;
  return formula;
}

Formula Formula::Symbol(std::string name) {
  Formula formula;
  formula.symbol_ = std::move(name);
  return formula;
}

Formula Formula::Apply(std::string_view word, std::vector<Formula> operands) {
  Formula formula;
  formula.op_ = FindFormulaOperator(word, operands.size());
  if (formula.op_ == nullptr) {
    Fail(ErrorCode::kUnsupported, "no formula has {} of {} operands", Quote(word), operands.size());
  }
  for (const Formula& operand : operands) {
    formula.height_ = std::max(formula.height_, operand.height_ + 1);
  }
  if (formula.height_ > kMaxHeight) {
    Fail(ErrorCode::kUnsupported, "a formula nests more than {} deep", kMaxHeight);
  }
  formula.operands_ = std::move(operands);
  return formula;
}

std::string ToString(const Formula& formula, const SymbolSpeller& spell) {
  if (formula.op() == nullptr) {
    return formula.number() != nullptr ? ToString(*formula.number()) : spell(*formula.symbol());
  }
  const FormulaOperator& op = *formula.op();
  std::vector<std::string> texts;
  for (const Formula& operand : formula.operands()) {
    const std::string text = ToString(operand, spell);
    texts.push_back(NeedsNoParentheses(op, texts.size(), operand) ? text : Format("({})", text));
  }
  switch (op.precedence) {
    case Precedence::kConditional:
      return Format("{} if {} else {}", texts[1], texts[0], texts[2]);
    case Precedence::kNot:
      return Format("not {}", texts[0]);
    case Precedence::kSign:
      return Format("{}{}", op.spelling, texts[0]);
    case Precedence::kAtom:
      return texts.empty() ? std::string(op.spelling)
                           : Format("{}({})", op.spelling, Join(texts, ", "));
    default:
      return Join(texts, Format(" {} ", op.spelling));
  }
}

std::set<std::string> SymbolsOf(const Formula& formula) {
  std::set<std::string> symbols;
  CollectSymbols(formula, symbols);
  return symbols;
}

std::optional<Number> Evaluate(const Formula& formula, const SizeBindings& bindings) {
  if (const Number* number = formula.number()) {
    return *number;
  }
  if (const std::string* name = formula.symbol()) {
    const auto bound = bindings.find(*name);
    return bound != bindings.end() ? std::optional<Number>(Integer{bound->second}) : std::nullopt;
  }
  const FormulaOperator& op = *formula.op();
  const std::span<const Formula> operands = formula.operands();
  if (operands.empty()) {
    return op.apply({});
  }
  std::optional<Number> value = Evaluate(operands[0], bindings);
  if (value && op.precedence == Precedence::kConditional) {
    return Evaluate(operands[IsTrue(*value) ? 1 : 2], bindings);
  }
  if (value && operands.size() == 1) {
    return op.apply({&*value, 1});
  }
  for (const Formula& operand : operands.subspan(1)) {
    if (!value || (op.apply == nullptr && IsTrue(*value) == (op.precedence == Precedence::kOr))) {
      break;
    }
    const std::optional<Number> next = Evaluate(operand, bindings);
    value = next && op.apply != nullptr ? op.apply(std::array{*value, *next}) : next;
  }
  return value;
}

std::optional<int64_t> EvaluateSize(std::string_view text, const SizeBindings& bindings) {
  const std::optional<Formula> formula = ParseFormula(text);
  try {
    const std::optional<Number> value = formula ? Evaluate(*formula, bindings) : std::nullopt;
    return value ? ToInt64(*value) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // It is far too large to be a size.
  }
}

}  // namespace gconv::ir
