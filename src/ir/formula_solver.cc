#include <algorithm>
#include <utility>

#include "ir/formula.h"

namespace gconv::ir {
namespace {

// Nothing unless it is an integer, whatever the symbols are.
std::optional<Number> ConstantInteger(const Formula& formula) {
  const std::optional<Number> value = Evaluate(formula, {});
  return value && std::holds_alternative<Integer>(*value) ? value : std::nullopt;
}

// Takes a formula apart as `scale * symbol + constant + terms`.
class LinearForm {
 public:
  explicit LinearForm(const std::string& symbol) : symbol_(symbol) {}

  // Adds `factor * formula`. Returns whether that is linear in the symbol.
  bool Include(const Formula& formula, Number factor) {
    if (const std::optional<Number> value = ConstantInteger(formula)) {
      constant_ = *Add(constant_, *Multiply(factor, *value));
    } else if (!SymbolsOf(formula).contains(symbol_)) {
      const bool is_one = factor == Number(Integer{1});
      terms_.push_back(is_one ? formula : Formula::Apply("*", {Formula::Literal(factor), formula}));
    } else if (formula.symbol() != nullptr) {
      scale_ = *Add(scale_, factor);
    } else {
      return formula.Is("*") ? IncludeProduct(formula, factor) : IncludeSum(formula, factor);
    }
    return true;
  }

  std::optional<Formula> Solve(Formula target) && {
    if (!IsTrue(scale_)) {
      return std::nullopt;
    }
    if (IsTrue(constant_)) {
      target = Formula::Apply(ToDouble(constant_) > 0 ? "-" : "+",
                              {std::move(target), Formula::Literal(*Absolute(constant_))});
    }
    if (!terms_.empty()) {
      terms_.insert(terms_.begin(), std::move(target));
      target = Formula::Apply("-", std::move(terms_));
    }
    if (scale_ == Number(Integer{1})) {
      return target;
    }
    return Formula::Apply("//", {std::move(target), Formula::Literal(scale_)});
  }

 private:
  bool IncludeSum(const Formula& sum, Number factor) {
    const std::vector<Formula>& terms = sum.operands();
    const auto include = [&](const Formula& term) {
      const bool negated = sum.Is("-") && (terms.size() == 1 || &term != terms.data());
      return Include(term, negated ? *Negate(factor) : factor);
    };
    return (sum.Is("+") || sum.Is("-")) && std::ranges::all_of(terms, include);
  }

  bool IncludeProduct(const Formula& product, Number factor) {
    std::vector<const Formula*> variable;
    for (const Formula& operand : product.operands()) {
      if (const std::optional<Number> value = ConstantInteger(operand)) {
        factor = *Multiply(factor, *value);
      } else {
        variable.push_back(&operand);
      }
    }
    return variable.size() == 1 && Include(*variable[0], factor);
  }

  const std::string& symbol_;
  Number scale_;
  Number constant_;
  std::vector<Formula> terms_;
};

}  // namespace

std::optional<Formula> Solve(const Formula& formula, const std::string& symbol, Formula target) {
  LinearForm form(symbol);
  return form.Include(formula, Integer{1}) ? std::move(form).Solve(std::move(target))
                                           : std::nullopt;
}

}  // namespace gconv::ir
