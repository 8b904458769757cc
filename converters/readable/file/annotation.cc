#include "converters/readable/file/annotation.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "base/overloaded.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/formula.h"
#include "ir/pytorch.h"

namespace gconv::readable {
namespace {

using ir::TypeKind;

struct PlainType {
  TypeKind kind;
  std::string_view name;
};

constexpr auto kPlainTypes = std::to_array<PlainType>({
    {TypeKind::kUnknown, "unknown"},
    {TypeKind::kInt, "int"},
    {TypeKind::kFloat, "float"},
    {TypeKind::kBool, "bool"},
    {TypeKind::kString, "str"},
});

std::string SizeText(const ir::Dim& size) {
  return std::visit(Overloaded{[](std::monostate) { return std::string("?"); },
                               [](int64_t fixed) { return std::to_string(fixed); },
                               [](const std::string& symbol) {
                                 const bool bare = IsIdentifier(symbol) && IsLetter(symbol[0]);
                                 return bare ? symbol : StringLiteral(symbol, '\'');
                               }},
                    size);
}

std::string TensorText(const ir::Type& type) {
  const auto sizes = MapTo<std::string>(type.shape.value_or(std::vector<ir::Dim>()), SizeText);
  return Format("{}[{}]", DTypeName(type.dtype), type.shape ? Join(sizes, ", ") : "...");
}

DType ReadDTypeName(const Expression& name) {
  const std::optional<DType> dtype = DTypeFromName(name.text == "b8" ? "bool" : name.text);
  if (name.form != Form::kName || !dtype) {
    FailAt(name.offset, "expected a dtype such as f32 or i64");
  }
  return *dtype;
}

std::optional<ir::Formula> ToFormula(const Expression& size);

std::optional<ir::Formula> ApplyOperator(std::string_view word, std::span<const Expression> items) {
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

// A size as PyTorch prints it in an annotation. Nothing if no formula can say it.
std::optional<ir::Formula> ToFormula(const Expression& size) {
  const std::span<const Expression> items = size.items;
  switch (size.form) {
    case Form::kNumber:
    case Form::kName:
      return ir::ParseFormula(size.text);
    case Form::kNegation:
      return ApplyOperator("-", items);
    case Form::kOperation:
      return ApplyOperator(size.text, items);
    case Form::kConditional:
      return ApplyOperator("if", std::vector{items[1], items[0], items[2]});
    case Form::kCall:
      if (items[0].form == Form::kName || items[0].IsMember("math", items[0].text)) {
        return ApplyOperator(items[0].text, items.subspan(1));
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

ir::Dim ReadSize(const Expression& size) {
  if (size.IsName("?")) {
    return {};
  }
  if (size.form == Form::kString || (size.form == Form::kName && IsIdentifier(size.text))) {
    return size.text;
  }
  if (const std::optional<int64_t> fixed = ReadInteger(size)) {
    return *fixed;
  }
  if (size.form != Form::kOperation && size.form != Form::kCall && size.form != Form::kNegation &&
      size.form != Form::kNumber) {
    FailAt(size.offset, "a size is a number, a name, a formula, a string or ?");
  }
  const std::optional<ir::Formula> formula = ToFormula(size);
  return formula ? ir::Dim(ToString(*formula)) : ir::Dim();
}

ir::Type ReadTensorType(TypeKind kind, const Expression& expression) {
  if (expression.form != Form::kSubscript) {
    FailAt(expression.offset, "expected a type such as f32[batch, 64]");
  }
  // PyTorch may print the strides after the sizes.
  if (expression.items[0].form == Form::kSubscript) {
    return ReadTensorType(kind, expression.items[0]);
  }
  ir::Type type{.kind = kind, .dtype = ReadDTypeName(expression.items[0])};
  const auto sizes = std::span(expression.items).subspan(1);
  if (sizes.size() != 1 || !sizes[0].IsName("...")) {
    std::ranges::transform(sizes, std::back_inserter(type.shape.emplace()), ReadSize);
  }
  return type;
}

ir::Type ReadType(const Expression& expression) {
  const std::vector<Expression>& items = expression.items;
  const auto is = [&](std::string_view name, size_t arguments) {
    return expression.form == Form::kSubscript && items[0].IsName(name) &&
           items.size() == arguments + 1;
  };
  for (const PlainType& plain : kPlainTypes) {
    if (expression.IsName(plain.name)) {
      return {plain.kind};
    }
  }
  if (expression.IsCallOf("Sym") && items.size() == 2) {
    const ir::Dim size = ReadSize(items[1]);
    const auto* formula = std::get_if<std::string>(&size);
    return {.kind = TypeKind::kInt, .name = formula != nullptr ? *formula : items[1].text};
  }
  if (is("sparse", 1)) {
    return ReadTensorType(TypeKind::kSparseTensor, items[1]);
  }
  if (is("list", 1)) {
    return {.kind = TypeKind::kList, .element = {ReadType(items[1])}};
  }
  if (is("optional", 1)) {
    return {.kind = TypeKind::kOptional, .element = {ReadType(items[1])}};
  }
  if (is("map", 2)) {
    return {
        .kind = TypeKind::kMap, .dtype = ReadDTypeName(items[1]), .element = {ReadType(items[2])}};
  }
  if (is("opaque", 1) && items[1].form == Form::kString) {
    return {.kind = TypeKind::kOpaque, .name = items[1].text};
  }
  return ReadTensorType(TypeKind::kTensor, expression);
}

std::string TextWithoutDevice(const ir::Type& type) {
  if (type.kind == TypeKind::kInt && !type.name.empty()) {
    return Format("Sym({})", SizeText(type.name));
  }
  switch (type.kind) {
    case TypeKind::kTensor:
      return TensorText(type);
    case TypeKind::kSparseTensor:
      return Format("sparse[{}]", TensorText(type));
    case TypeKind::kList:
      return Format("list[{}]", TypeText(type.element[0]));
    case TypeKind::kOptional:
      return Format("optional[{}]", TypeText(type.element[0]));
    case TypeKind::kMap:
      return Format("map[{}, {}]", DTypeName(type.dtype), TypeText(type.element[0]));
    case TypeKind::kOpaque:
      return Format("opaque[{}]", StringLiteral(type.name, '\''));
    default:
      return std::string(std::ranges::find(kPlainTypes, type.kind, &PlainType::kind)->name);
  }
}

}  // namespace

std::string DeviceText(const ir::Device& device) {
  return device.index ? Format("{}:{}", device.kind, *device.index) : device.kind;
}

std::string TypeText(const ir::Type& type) {
  return TextWithoutDevice(type) + (type.device ? DeviceText(*type.device) : "");
}

bool IsKnown(const ir::Type& type) {
  return type != ir::Type();
}

std::string Annotation(const ir::Type& type) {
  return StringLiteral(TypeText(type));
}

ir::Type ParseType(std::string_view text) {
  const size_t end = text.rfind(']');
  if (end == text.npos || end + 1 == text.size() || !IsLetter(text[end + 1])) {
    return ReadType(ParseExpression(text));
  }
  ir::Type type = ReadType(ParseExpression(text.substr(0, end + 1)));
  type.device = ir::ParseDevice(text.substr(end + 1));
  if (!type.device) {
    FailAt(0, "expected a device such as cpu or cuda:0");
  }
  return type;
}

ir::Type ReadAnnotation(const Expression& annotation) {
  if (annotation.form != Form::kString) {
    FailAt(annotation.offset, "expected a type in quotes, such as \"f32[batch, 64]\"");
  }
  try {
    return ParseType(annotation.text);
  } catch (const SourceError& error) {
    FailAt(annotation.offset, "in this type: {}", error.what());
  }
}

Record& AddType(Record& record, const ir::Type& type) {
  return IsKnown(type) ? record.Add("type", TypeText(type)) : record;
}

ir::Type RecordedType(const Record& record) {
  const std::string text = record.Get("type");
  try {
    return text.empty() ? ir::Type() : ParseType(text);
  } catch (const SourceError&) {
    FailDamaged(text);
  }
}

}  // namespace gconv::readable
