#include "converters/pt2/size_expression.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/scanner.h"
#include "ir/formula.h"
#include "ir/verify.h"

namespace gconv::pt2 {
namespace {

using ir::Formula;

// A size is copied into every result and guard that mentions it.
constexpr size_t kMaxLength = 1000;

// The opposite of a term that sympy has written as a negative number, or as a multiple of one.
std::optional<Formula> Subtracted(const Formula& term) {
  if (term.Is("-") && term.operands().size() == 1) {
    return term.operands()[0];
  }
  std::optional<Formula> first = term.Is("*") ? Subtracted(term.operands()[0]) : std::nullopt;
  if (!first) {
    return std::nullopt;
  }
  std::vector<Formula> factors(term.operands().begin() + 1, term.operands().end());
  if (first->number() == nullptr || *first->number() != ir::Number(ir::Integer{1})) {
    factors.insert(factors.begin(), *std::move(first));
  }
  return factors.size() == 1 ? std::move(factors[0]) : Formula::Apply("*", std::move(factors));
}

// The terms that are added, less those that are subtracted.
Formula Sum(std::vector<Formula> terms) {
  std::vector<Formula> added;
  std::vector<Formula> subtracted;
  for (Formula& term : terms) {
    if (std::optional<Formula> opposite = added.empty() ? std::nullopt : Subtracted(term)) {
      subtracted.push_back(*std::move(opposite));
    } else {
      added.push_back(std::move(term));
    }
  }
  Formula sum = added.size() == 1 ? std::move(added[0]) : Formula::Apply("+", std::move(added));
  if (subtracted.empty()) {
    return sum;
  }
  subtracted.insert(subtracted.begin(), std::move(sum));
  return Formula::Apply("-", std::move(subtracted));
}

// `cases` has each value and then its condition. The last is taken if no other is.
Formula Piecewise(std::vector<Formula> cases) {
  Formula choice = cases[cases.size() - 2];
  for (size_t end = cases.size() - 2; end > 0; end -= 2) {
    choice = Formula::Apply("if", {cases[end - 1], cases[end - 2], choice});
  }
  return choice;
}

// Nothing if a formula cannot say it.
std::optional<Formula> Call(std::string_view name, std::vector<Formula> operands) {
  const size_t count = operands.size();
  if (name == "Add") {
    return Sum(std::move(operands));
  }
  if (name == "Piecewise" && count % 2 == 0) {
    return Piecewise(std::move(operands));
  }
  if (name == "ModularIndexing" && count == 3) {
    return Formula::Apply("%", {Formula::Apply("//", {operands[0], operands[1]}), operands[2]});
  }
  if (name == "TruncToFloat" && count == 1) {
    return Formula::Apply("float", {Formula::Apply("int", std::move(operands))});
  }
  if (ir::FindFormulaOperator(name, count) == nullptr) {
    return std::nullopt;
  }
  return Formula::Apply(name, std::move(operands));
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), scanner_(text) {}

  ir::Dim Run() {
    std::vector<Formula> size;
    Parse(0, size);
    Require(scanner_.done());
    const std::string python = known_ && size.size() == 1 ? ToString(size[0]) : "";
    if (python.empty() || python.size() > kMaxLength) {
      return {};
    }
    const std::optional<int64_t> fixed =
        SymbolsOf(size[0]).empty() ? ir::EvaluateSize(python, {}) : std::nullopt;
    return fixed ? ir::Dim(*fixed) : ir::Dim(python);
  }

 private:
  void Require(bool holds) const {
    if (!holds) {
      Fail(ErrorCode::kBadFile, "the size {} is malformed or nests too deeply", Quote(text_));
    }
  }

  std::optional<Formula> ParseNumber(Scanner& scanner) const {
    const bool negative = scanner.Accept("-");
    const std::string_view digits = scanner.Number();
    Require(!digits.empty());
    return ir::ParseFormula(Format("{}{}", negative ? "-" : "", digits));
  }

  // Reads `'text', name=value, ...)`, of which only the text matters.
  std::string_view ParseQuotedArgument() {
    const std::optional<std::string_view> text = scanner_.Quoted();
    Require(text.has_value());
    while (scanner_.Accept(", ")) {
      Require(!scanner_.Identifier().empty() && scanner_.Accept("="));
      Require(!scanner_.Identifier().empty() || !scanner_.Number().empty());
    }
    Require(scanner_.Accept(")"));
    return *text;
  }

  void Append(std::optional<Formula> formula, std::vector<Formula>& list) {
    known_ = known_ && formula;
    if (known_) {
      list.push_back(*std::move(formula));
    }
  }

  // Appends an expression to `list`, or both parts of a case of a Piecewise.
  void Parse(int depth, std::vector<Formula>& list) {
    Require(depth <= ir::kMaxNesting);
    const std::string_view name = scanner_.Identifier();
    if (!scanner_.Accept("(")) {
      // A bare number such as those of `Rational(1, 2)`, or a constant such as `true`.
      const bool is_constant = ir::FindFormulaOperator(name, 0) != nullptr;
      Append(name.empty()  ? ParseNumber(scanner_)
             : is_constant ? std::optional(Formula::Apply(name, {}))
                           : std::nullopt,
             list);
    } else if (name == "Symbol") {
      const std::string_view symbol = ParseQuotedArgument();
      Require(IsIdentifier(symbol));
      Append(Formula::Symbol(std::string(symbol)), list);
    } else if (name == "Integer") {
      Append(ParseNumber(scanner_), list);
      Require(scanner_.Accept(")"));
    } else if (name == "Float") {
      Scanner digits(ParseQuotedArgument());
      Append(ParseNumber(digits), list);
      Require(digits.done());
    } else if (name == "ExprCondPair") {
      ParseOperands(depth, list);
    } else {
      std::vector<Formula> operands;
      ParseOperands(depth, operands);
      Append(known_ ? Call(name, std::move(operands)) : std::nullopt, list);
    }
  }

  void ParseOperands(int depth, std::vector<Formula>& list) {
    do {
      Parse(depth + 1, list);
    } while (scanner_.Accept(", "));
    Require(scanner_.Accept(")"));
  }

  std::string_view text_;
  Scanner scanner_;
  bool known_ = true;
};

}  // namespace

ir::Dim ParseSize(std::string_view srepr) {
  return Parser(srepr).Run();
}

}  // namespace gconv::pt2
