#include "converters/readable/tree/constants.h"

#include <algorithm>
#include <utility>

#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::tree {
namespace {

constexpr size_t kLeastAllowance = size_t{1} << 20;
constexpr size_t kAllowancePerCharacter = 4;
constexpr int kDeepestCopy = 256;
// No sum or product of two such numbers overflows.
constexpr int64_t kLargestFolded = int64_t{1} << 31;

bool IsDisplay(const Expression& expression) {
  return expression.form == Form::kList || expression.form == Form::kTuple;
}

Expression FlagOf(bool flag) {
  return NameOf(flag ? "True" : "False");
}

std::optional<double> RealOf(const Expression& expression) {
  return expression.text.ends_with('j') ? std::nullopt : ReadDouble(expression);
}

// A weight is written as its path from `self`.
bool IsWeight(const Expression& expression) {
  const bool is_getattr = expression.IsCallOf("getattr") && expression.items.size() == 3;
  return expression.IsName("self") ||
         ((is_getattr || expression.form == Form::kMember || expression.form == Form::kSubscript) &&
          expression.text != "grad" && IsWeight(expression.items[is_getattr ? 1 : 0]));
}

std::optional<int64_t> SmallInteger(const Expression& expression) {
  const std::optional<int64_t> integer = ReadInteger(expression);
  return integer > -kLargestFolded && integer < kLargestFolded ? integer : std::nullopt;
}

std::optional<Expression> FoldArithmetic(std::string_view symbol, int64_t left, int64_t right) {
  if (symbol == "+" || symbol == "-" || symbol == "*") {
    return NumberOf(symbol == "*" ? left * right : left + (symbol == "+" ? right : -right));
  }
  if ((symbol == "//" || symbol == "%") && left >= 0 && right > 0) {
    return NumberOf(symbol == "%" ? left % right : left / right);
  }
  return std::nullopt;
}

std::optional<bool> Compare(std::string_view symbol, const Expression& left,
                            const Expression& right) {
  const std::optional<double> a = RealOf(left);
  const std::optional<double> b = RealOf(right);
  if (a && b && (symbol[0] == '<' || symbol[0] == '>') && symbol != "<<" && symbol != ">>") {
    return (symbol[0] == '<' ? a < b : a > b) || (symbol.size() == 2 && a == b);
  }
  const bool are_literals =
      TruthOf(left) && TruthOf(right) && !(IsDisplay(left) && IsDisplay(right));
  if (are_literals && (symbol == "==" || symbol == "!=")) {
    return (a && b ? a == b : left == right) == (symbol == "==");
  }
  if (symbol.starts_with("is") && right.IsName("None") && (IsConstant(left) || IsWeight(left))) {
    return (left == right) == (symbol == "is");
  }
  return std::nullopt;
}

std::optional<Expression> FoldOperation(const Expression& operation) {
  const std::string& symbol = operation.text;
  const Expression& left = operation.items[0];
  const Expression& right = operation.items.back();
  const std::optional<bool> truth = TruthOf(left);
  if (operation.items.size() == 1) {
    return symbol == "not" && truth ? std::optional(FlagOf(!*truth)) : std::nullopt;
  }
  if (truth && (symbol == "and" || symbol == "or")) {
    return *truth == (symbol == "or") ? left : right;
  }
  if (const std::optional<bool> holds = Compare(symbol, left, right)) {
    return FlagOf(*holds);
  }
  return SmallInteger(left) && SmallInteger(right)
             ? FoldArithmetic(symbol, *SmallInteger(left), *SmallInteger(right))
             : std::nullopt;
}

std::optional<Expression> FoldSubscript(const Expression& subscript) {
  const Expression& whole = subscript.items[0];
  const int64_t count = std::ssize(whole.items);
  const int64_t index = SmallInteger(subscript.items.back()).value_or(count);
  if (!IsDisplay(whole) || !IsConstant(whole) || subscript.items.size() != 2 || index < -count ||
      index >= count) {
    return std::nullopt;
  }
  return whole.items[index < 0 ? index + count : index];
}

std::optional<Expression> FoldCall(const Expression& call, Allowance& allowance) {
  const std::span<const Expression> arguments = std::span(call.items).subspan(1);
  const std::optional<int64_t> last = SmallInteger(call.items.back());
  Expression list{Form::kList, call.offset};
  if (call.IsCallOf("len") && arguments.size() == 1 && IsDisplay(arguments[0])) {
    return NumberOf(std::ssize(arguments[0].items));
  }
  if (call.IsCallOf("spread") && arguments.size() == 2 && last >= 0) {
    const bool repeats = !IsDisplay(arguments[0]);
    list.items = repeats ? list.items : arguments[0].items;
    while (repeats && std::ssize(list.items) < *last) {
      list.items.push_back(allowance.Copy(arguments[0], call.offset));
    }
    return list;
  }
  if (call.IsCallOf("range") && last && arguments.size() <= 2 && SmallInteger(arguments[0])) {
    for (int64_t i = arguments.size() == 2 ? *SmallInteger(arguments[0]) : 0; i < *last; ++i) {
      list.items.push_back(allowance.Copy(NumberOf(i), call.offset));
    }
    return list;
  }
  return std::nullopt;
}

void SpliceStarred(Expression& expression) {
  const auto is_spliced = [](const Expression& item) {
    return item.form == Form::kStarred && IsDisplay(item.items[0]);
  };
  if (std::ranges::none_of(expression.items, is_spliced)) {
    return;
  }
  for (Expression& item : std::exchange(expression.items, {})) {
    const std::span<Expression> parts =
        is_spliced(item) ? item.items[0].items : std::span(&item, 1);
    std::ranges::move(parts, std::back_inserter(expression.items));
  }
}

void Relocate(Expression& expression, size_t offset, int depth, Allowance& allowance) {
  if (depth > kDeepestCopy) {
    FailAt(offset, "this nests more than {} deep", kDeepestCopy);
  }
  allowance.Spend(1 + expression.text.size() / sizeof(Expression), offset);
  expression.offset = offset;
  for (Expression& item : expression.items) {
    Relocate(item, offset, depth + 1, allowance);
  }
}

}  // namespace

bool IsConstant(const Expression& expression) {
  const std::string name =
      DottedName(expression.form == Form::kCall ? expression.items[0] : expression);
  switch (expression.form) {
    case Form::kName:
      return name == "None" || name == "True" || name == "False";
    case Form::kMember:
      return name.starts_with("torch.") || name.starts_with("math.");
    case Form::kCall:
      return (name == "torch.device" || name == "float" || name == "complex" ||
              name == "from_bits") &&
             std::ranges::all_of(std::span(expression.items).subspan(1), IsConstant);
    default:
      return std::ranges::all_of(expression.items, IsConstant);
  }
}

std::optional<bool> TruthOf(const Expression& expression) {
  if (const std::optional<double> number = RealOf(expression)) {
    return *number != 0;
  }
  if (expression.form == Form::kString || (IsDisplay(expression) && IsConstant(expression))) {
    return !expression.text.empty() || !expression.items.empty();
  }
  return expression.IsName("None") ? std::optional(false) : std::nullopt;
}

Allowance::Allowance(size_t code_size)
    : left_(kLeastAllowance + kAllowancePerCharacter * code_size) {}

void Allowance::Spend(size_t count, size_t offset) {
  if (count > left_) {
    FailAt(offset, "this code is too long, once its loops and calls are written out");
  }
  left_ -= count;
}

Expression Allowance::Copy(const Expression& expression, size_t offset) {
  Expression copy = expression;
  Relocate(copy, offset, 0, *this);
  return copy;
}

Expression Fold(Expression expression, Allowance& allowance) {
  SpliceStarred(expression);
  std::optional<Expression> folded;
  if (expression.form == Form::kOperation) {
    folded = FoldOperation(expression);
  } else if (expression.form == Form::kSubscript) {
    folded = FoldSubscript(expression);
  } else if (expression.form == Form::kCall) {
    folded = FoldCall(expression, allowance);
  }
  if (folded && folded->offset == 0) {
    folded = allowance.Copy(*folded, expression.offset);
  }
  return folded ? *std::move(folded) : expression;
}

}  // namespace gconv::readable::tree
