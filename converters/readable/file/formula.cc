#include "converters/readable/file/formula.h"

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace gconv::readable {
namespace {

std::optional<ir::Formula> Apply(std::string_view word, std::span<const Expression> items) {
  std::vector<ir::Formula> operands;
  for (const Expression& item : items) {
    std::optional<ir::Formula> operand = ToFormula(item);
    if (!operand) {
      return std::nullopt;
    }
    operands.push_back(*std::move(operand));
  }
  if (ir::FindFormulaOperator(word, operands.size()) == nullptr) {
    return std::nullopt;
  }
  return ir::Formula::Apply(word, std::move(operands));
}

}  // namespace

std::optional<ir::Formula> ToFormula(const Expression& size) {
  const std::span<const Expression> items = size.items;
  switch (size.form) {
    case Form::kNumber:
    case Form::kName:
      return ir::ParseFormula(size.text);
    case Form::kNegation:
      return Apply("-", items);
    case Form::kOperation:
      return Apply(size.text, items);
    case Form::kConditional:
      return Apply("if", std::vector{items[1], items[0], items[2]});
    case Form::kCall:
      if (items[0].form == Form::kName || items[0].IsMember("math", items[0].text)) {
        return Apply(items[0].text, items.subspan(1));
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace gconv::readable
