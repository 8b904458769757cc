#include "converters/readable/syntax/unparser.h"

#include <utility>

#include "base/format.h"
#include "base/ranges.h"
#include "converters/readable/syntax/expression_parser.h"
#include "converters/readable/syntax/literals.h"

namespace gconv::readable {
namespace {

constexpr int kTrailerPrecedence = kSignPrecedence + 2;

int PrecedenceOf(const Expression& expression) {
  if (expression.form == Form::kConditional) {
    return 0;
  }
  if (expression.form == Form::kOperation && expression.items.size() == 2) {
    return Precedence(expression.text);
  }
  if (expression.form == Form::kOperation || expression.form == Form::kNegation) {
    return expression.text == "not" ? kNotPrecedence : kSignPrecedence;
  }
  return kTrailerPrecedence;
}

// In parentheses, if it binds more weakly than `weakest`.
Code Operand(const Expression& expression, int weakest) {
  Code code = Unparse(expression);
  return PrecedenceOf(expression) < weakest ? std::move(code).Between("(", ")") : code;
}

Code OperationCode(const Expression& operation) {
  const int precedence = PrecedenceOf(operation);
  if (operation.items.size() == 1) {
    return Operand(operation.items[0], precedence)
        .Between(operation.text + (operation.text == "not" ? " " : ""));
  }
  const bool groups_left = operation.text != "**" && precedence != kComparisonPrecedence;
  const Code left = Operand(operation.items[0], precedence + (groups_left ? 0 : 1));
  return Operand(operation.items[1], precedence + 1)
      .Between(Format("{} {} ", OneLine(left), operation.text));
}

std::string SliceText(const Expression& slice) {
  const auto part = [&](size_t i) {
    return slice.items[i].IsName("None") ? "" : TextOf(slice.items[i]);
  };
  return Format("{}:{}{}{}", part(0), part(1), part(2).empty() ? "" : ":", part(2));
}

std::string LiteralText(const Expression& literal) {
  // A last byte that is not UTF-8 makes it a literal of bytes.
  constexpr std::string_view kEscaped = "\\xff";
  std::string text = StringLiteral(literal.text + (literal.bytes ? "\xff" : ""));
  return literal.bytes ? text.erase(text.rfind(kEscaped), kEscaped.size()) : text;
}

// A tuple that needs no parentheses goes without, if it fits on its line.
Code Bare(const Expression& expression, size_t indent) {
  Code code = Unparse(expression);
  if (expression.form != Form::kTuple || expression.items.size() < 2) {
    return code;
  }
  const std::string items = OneLine({"", code.items});
  return indent + kReturned.size() + items.size() < kLineWidth ? Code{items} : code;
}

std::string SimpleLines(const Statement& statement, size_t indent) {
  if (statement.target && statement.target->IsName(kReturned)) {
    return Lines(Bare(*statement.value, indent).Between("return "), indent);
  }
  const bool unpacks = statement.target && statement.target->form == Form::kTuple;
  std::vector<Target> targets;
  if (unpacks) {
    targets = MapTo<Target>(statement.target->items, TextOf);
  } else if (statement.target) {
    targets = {
        {TextOf(*statement.target), statement.annotation ? TextOf(*statement.annotation) : ""}};
  }
  return statement.value ? AssignmentLines(targets, unpacks, Unparse(*statement.value), indent)
                         : Lines({targets[0].Text()}, indent);
}

bool Returns(std::span<const Statement> block) {
  if (block.empty()) {
    return false;
  }
  const Statement& last = block.back();
  return last.target ? last.target->IsName(kReturned) : Returns(last.block);
}

std::string BlockLines(Code header, std::span<const Statement> block, size_t indent) {
  const size_t inner = indent + kIndentWidth;
  return Lines(std::move(header).Between("", ":"), indent) +
         (block.empty() ? Lines({"pass"}, inner) : StatementLines(block, inner));
}

// A block that is the only statement in another is printed in the same `with`.
std::string WithLines(const Statement& outermost, size_t indent) {
  const Statement* with = &outermost;
  Code header = Unparse(*with->value).Between("with ");
  while (with->block.size() == 1 && with->block[0].kind == Statement::Kind::kWith) {
    with = with->block.data();
    header = Unparse(*with->value).Between(OneLine(header) + ", ");
  }
  return BlockLines(std::move(header), with->block, indent);
}

std::string IfLines(const Statement& statement, size_t indent) {
  const std::string then =
      BlockLines(Unparse(*statement.value).Between("if "), statement.block, indent);
  return then + (Returns(statement.block) || statement.otherwise.empty()
                     ? StatementLines(statement.otherwise, indent)
                     : BlockLines({"else"}, statement.otherwise, indent));
}

std::string LinesOfOne(const Statement& statement, size_t indent) {
  switch (statement.kind) {
    case Statement::Kind::kSimple:
      return SimpleLines(statement, indent);
    case Statement::Kind::kDefinition:
      return Format("\n{}\n", DefinitionLines(statement.definition[0], indent));
    case Statement::Kind::kWith:
      return WithLines(statement, indent);
    case Statement::Kind::kDelete:
      return Lines(Bare(*statement.target, indent).Between("del "), indent);
    case Statement::Kind::kFor:
      return BlockLines(
          Unparse(*statement.value).Between(Format("for {} in ", TextOf(*statement.target))),
          statement.block, indent);
    case Statement::Kind::kIf:
      break;
  }
  return IfLines(statement, indent);
}

}  // namespace

Expression NameOf(std::string name) {
  return {.text = std::move(name)};
}

Expression NumberOf(int64_t number) {
  const std::string digits = std::to_string(number);
  const Expression magnitude{Form::kNumber, 0, digits.substr(number < 0 ? 1 : 0)};
  return number < 0 ? Expression{Form::kNegation, 0, "-", {magnitude}} : magnitude;
}

Expression StringOf(std::string text) {
  return {Form::kString, 0, std::move(text)};
}

Expression CallOf(Expression callee, std::vector<Expression> arguments) {
  const size_t offset = callee.offset;
  arguments.insert(arguments.begin(), std::move(callee));
  return {Form::kCall, offset, "", std::move(arguments)};
}

Expression AttributeOf(Expression owner, const std::string& name) {
  return IsPlainIdentifier(name) ? Expression{Form::kMember, owner.offset, name, {std::move(owner)}}
                                 : CallOf(NameOf("getattr"), {std::move(owner), StringOf(name)});
}

Statement AssignmentOf(Expression target, Expression value) {
  return {.offset = value.offset, .target = std::move(target), .value = std::move(value)};
}

Code Unparse(const Expression& expression) {
  const std::span<const Expression> items = expression.items;
  const auto owner = [&] { return OneLine(Operand(items[0], kTrailerPrecedence)); };
  const auto each = [&](size_t first) { return MapTo<Code>(items.subspan(first), Unparse); };
  switch (expression.form) {
    case Form::kName:
    case Form::kNumber:
      return {expression.text};
    case Form::kString:
      return {LiteralText(expression)};
    case Form::kNegation:
    case Form::kStarred:
    case Form::kOperation:
      return OperationCode(expression);
    case Form::kConditional:
      return {Format("{} if {} else {}", OneLine(Operand(items[0], 1)),
                     OneLine(Operand(items[1], 1)), TextOf(items[2]))};
    case Form::kMember:
      return {Format("{}.{}", owner(), expression.text)};
    case Form::kSubscript:
      return {owner() + "[", each(1), "]"};
    case Form::kSlice:
      return {SliceText(expression)};
    case Form::kCall:
      return {owner() + "(", each(1), ")"};
    case Form::kKeyword:
      return IsPlainIdentifier(expression.text)
                 ? Unparse(items[0]).Between(expression.text + "=")
                 : Unparse(items[0]).Between(Format("**{{{}: ", StringLiteral(expression.text)),
                                             "}");
    case Form::kComprehension:
      return Unparse(items[0]).Between("[",
                                       Format(" for {} in {}]", expression.text, TextOf(items[1])));
    case Form::kList:
      return {"[", each(0), "]"};
    case Form::kTuple:
      return {"(", each(0), ")", true};
    case Form::kSet:
      return {"{", each(0), "}"};
    case Form::kDict:
      break;
  }
  Code dict{"{", {}, "}"};
  for (size_t i = 0; i < items.size(); i += 2) {
    dict.items.push_back(Unparse(items[i + 1]).Between(TextOf(items[i]) + ": "));
  }
  return dict;
}

std::string TextOf(const Expression& expression) {
  return OneLine(Unparse(expression));
}

std::string StatementLines(std::span<const Statement> statements, size_t indent) {
  std::string lines;
  for (const Statement& statement : statements) {
    const std::string added = LinesOfOne(statement, indent);
    const bool has_gap = lines.empty() || lines.ends_with("\n\n");
    lines += added.substr(has_gap && added.starts_with('\n') ? 1 : 0);
  }
  return lines;
}

std::string DefinitionLines(const Definition& definition, size_t indent) {
  Code header{Format("def {}(", definition.name), {}, ")"};
  bool has_star = false;
  for (const Parameter& parameter : definition.parameters) {
    if (parameter.keyword_only && !std::exchange(has_star, true)) {
      header.items.push_back({"*"});
    }
    const Target target{parameter.name, parameter.annotation ? TextOf(*parameter.annotation) : ""};
    header.items.push_back(parameter.default_value
                               ? Unparse(*parameter.default_value)
                                     .Between(target.Text() + (parameter.annotation ? " = " : "="))
                               : Code{target.Text()});
  }
  return BlockLines(std::move(header), definition.body, indent);
}

}  // namespace gconv::readable
