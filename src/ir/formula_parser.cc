#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "ir/formula.h"

namespace gconv::ir {
namespace {

// torch puts most operands in parentheses, each pair of which is a level here.
constexpr int kMaxDepth = 4 * Formula::kMaxHeight;

bool IsDigit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool InWord(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

void Require(bool holds) {
  if (!holds) {
    Fail(ErrorCode::kUnsupported, "the text is no formula");
  }
}

// An initializer list would copy them.
template <typename... Formulas>
std::vector<Formula> ListOf(Formulas... formulas) {
  std::vector<Formula> list;
  (list.push_back(std::move(formulas)), ...);
  return list;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Formula Run() {
    Formula formula = Conditional(0);
    SkipSpaces();
    Require(rest_.empty());
    return formula;
  }

 private:
  Formula Conditional(int depth) {
    Formula then = Operation(Precedence::kConditional, depth);
    if (!Accept("if")) {
      return then;
    }
    Formula condition = Operation(Precedence::kConditional, depth);
    Require(Accept("else"));
    return Formula::Apply("if",
                          ListOf(std::move(condition), std::move(then), Conditional(depth + 1)));
  }

  // Takes every operator that binds more tightly than `floor`.
  Formula Operation(Precedence floor, int depth) {
    Formula left = Operand(floor, depth + 1);
    for (const FormulaOperator* op = NextInfix(); op != nullptr && op->precedence > floor;
         op = NextInfix()) {
      left = op->precedence == Precedence::kComparison ? Comparisons(std::move(left), depth + 1)
                                                       : Series(*op, std::move(left), depth + 1);
    }
    return left;
  }

  Formula Series(const FormulaOperator& op, Formula first, int depth) {
    // A power groups from the right, and its exponent may have a sign.
    const Precedence floor =
        op.precedence == Precedence::kPower ? Precedence::kSign : op.precedence;
    std::vector<Formula> operands = ListOf(std::move(first));
    while (operands.size() < op.most_operands && NextInfix() == &op) {
      Accept(op.spelling);
      operands.push_back(Operation(floor, depth));
    }
    return Formula::Apply(op.spelling, std::move(operands));
  }

  // `a < b < c` is `a < b and b < c`. If b could hold such a chain, the copies would multiply.
  Formula Comparisons(Formula left, int depth) {
    std::vector<Formula> comparisons;
    while (true) {
      const std::string_view relation = NextInfix()->spelling;
      Accept(relation);
      const size_t chains_before = chains_;
      Formula right = Operation(Precedence::kComparison, depth);
      if (NextInfix() == nullptr || NextInfix()->precedence != Precedence::kComparison) {
        comparisons.push_back(Formula::Apply(relation, ListOf(std::move(left), std::move(right))));
        break;
      }
      Require(chains_++ == chains_before);
      comparisons.push_back(Formula::Apply(relation, ListOf(std::move(left), right)));
      left = std::move(right);
    }
    return comparisons.size() == 1 ? std::move(comparisons[0])
                                   : Formula::Apply("and", std::move(comparisons));
  }

  Formula Operand(Precedence floor, int depth) {
    Require(depth <= kMaxDepth);
    if (Accept("not")) {
      Require(floor <= Precedence::kNot);
      return Formula::Apply("not", ListOf(Operation(Precedence::kNot, depth)));
    }
    for (const std::string_view sign : {"-", "+"}) {
      if (Accept(sign)) {
        return Formula::Apply(sign, ListOf(Operation(Precedence::kSign, depth)));
      }
    }
    if (Accept("(")) {
      Formula inner = Conditional(depth);
      Require(Accept(")"));
      return inner;
    }
    Require(!rest_.empty() && InWord(rest_[0]));
    return IsDigit(rest_[0]) || rest_[0] == '.' ? Literal() : Named(depth);
  }

  Formula Literal() {
    double real = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real);
    Require(error == std::errc());
    const std::string_view text = Take(end - rest_.data());
    if (!std::ranges::all_of(text, IsDigit)) {
      return Formula::Literal(real);
    }
    Number whole;
    for (const char digit : text) {
      whole = *Add(*Multiply(whole, Integer{10}), Integer{digit - '0'});
    }
    return Formula::Literal(whole);
  }

  Formula Named(int depth) {
    const std::string_view word = Take(std::ranges::find_if_not(rest_, InWord) - rest_.begin());
    std::vector<Formula> operands;
    if (Accept("(")) {
      do {
        operands.push_back(Conditional(depth));
      } while (Accept(","));
      Require(Accept(")"));
    }
    const bool is_constant = word == "True" || word == "False" || word == "int_oo" ||
                             word.find('.') != std::string_view::npos;
    return operands.empty() && !is_constant ? Formula::Symbol(std::string(word))
                                            : Formula::Apply(word, std::move(operands));
  }

  const FormulaOperator* NextInfix() {
    for (const FormulaOperator& op : FormulaOperators()) {
      if (op.fewest_operands == 2 && op.precedence != Precedence::kAtom && Peek(op.spelling)) {
        return &op;
      }
    }
    return nullptr;
  }

  // Whether `token` comes next, and not as the start of a longer word.
  bool Peek(std::string_view token) {
    SkipSpaces();
    return rest_.starts_with(token) &&
           !(InWord(token.back()) && rest_.size() > token.size() && InWord(rest_[token.size()]));
  }

  bool Accept(std::string_view token) { return Peek(token) && !Take(token.size()).empty(); }

  void SkipSpaces() { Take(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  std::string_view Take(size_t count) {
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view rest_;
  size_t chains_ = 0;
};

}  // namespace

std::optional<Formula> ParseFormula(std::string_view text) {
  try {
    return Parser(text).Run();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace gconv::ir
