#include "converters/readable/onnx/patterns.h"

#include <utility>
#include <vector>

#include "converters/readable/onnx/names.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::onnx {

std::string Decoded(const Expression& member_or_keyword) {
  const std::string& identifier = member_or_keyword.text;
  std::optional<std::string> name = DecodeName(identifier);
  if (!name) {
    FailAt(member_or_keyword.offset, "`{}` cannot name an operator or an attribute; write `{}`",
           identifier, EncodeName(identifier));
  }
  return *std::move(name);
}

std::optional<std::string> ReadPath(const Expression& expression) {
  std::string part = expression.text;
  if (expression.form == Form::kSubscript && expression.items.size() == 2 &&
      expression.items[1].form == Form::kNumber && !expression.items[0].IsName("self")) {
    part = std::to_string(ReadInteger(expression.items[1]).value_or(-1));
  } else if (expression.form != Form::kMember) {
    return std::nullopt;
  }
  if (expression.items[0].IsName("self")) {
    return part;
  }
  const std::optional<std::string> parent = ReadPath(expression.items[0]);
  return parent ? std::optional(Format("{}.{}", *parent, part)) : std::nullopt;
}

const Expression* ReadDefault(const Statement& statement) {
  if (!statement.value || !statement.value->IsCallOf("default")) {
    return nullptr;
  }
  const std::vector<Expression>& items = statement.value->items;
  if (!statement.target || statement.annotation || items.size() != 3 ||
      statement.target->form != Form::kName || !items[1].IsName(statement.target->text)) {
    FailAt(statement.offset, "write a default like `gain = default(gain, self.gain)`");
  }
  return &items[2];
}

}  // namespace gconv::readable::onnx
