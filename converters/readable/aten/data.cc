#include "converters/readable/aten/data.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

#include "base/overloaded.h"
#include "base/text.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/function.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

using ir::CollectionKind;
using ir::Datum;
using Limits = std::numeric_limits<double>;

struct NamedDType {
  std::string_view name;
  DType dtype;
};

// They are read, and never written.
constexpr auto kDTypeAliases = std::to_array<NamedDType>({
    {"torch.cfloat", DType::kComplex64},
    {"torch.cdouble", DType::kComplex128},
    {"torch.half", DType::kFloat16},
    {"torch.float", DType::kFloat32},
    {"torch.double", DType::kFloat64},
    {"torch.short", DType::kInt16},
    {"torch.int", DType::kInt32},
    {"torch.long", DType::kInt64},
});

constexpr auto kSymbols = std::to_array<std::string_view>(
    {"torch.channels_last", "torch.channels_last_3d", "torch.contiguous_format", "torch.jagged",
     "torch.preserve_format", "torch.sparse_bsc", "torch.sparse_bsr", "torch.sparse_coo",
     "torch.sparse_csc", "torch.sparse_csr", "torch.strided"});

// Each may follow `math.` or `torch.`.
constexpr auto kNumbers = std::to_array<std::pair<std::string_view, double>>({
    {"inf", Limits::infinity()},
    {"nan", Limits::quiet_NaN()},
    {"pi", std::numbers::pi},
    {"e", std::numbers::e},
});

// By CollectionKind.
constexpr auto kKindNames =
    std::to_array<std::string_view>({"list", "tuple", "set", "dict", "named_tuple", "object"});

std::string RealCode(double value) {
  if (Datum(value) == Datum(Limits::quiet_NaN())) {
    return "math.nan";
  }
  if (!std::isfinite(value)) {
    return std::isnan(value) ? BitsLiteral(value) : value < 0 ? "-math.inf" : "math.inf";
  }
  const std::string text = Format("{}", value);
  return text + (text.find_first_of(".e") == text.npos ? ".0" : "");
}

std::string TextCode(std::string_view text) {
  return IsUtf8(text) ? StringLiteral(text) : Format("decode_text({})", StringLiteral(text));
}

std::string BytesCode(std::string_view bytes) {
  // A last byte that is not UTF-8 makes it a literal of bytes.
  std::string literal = StringLiteral(std::string(bytes) + "\xff");
  return literal.erase(literal.rfind('\\'), std::string_view("\\xff").size());
}

std::string DTypeCode(DType dtype) {
  const std::optional<std::string_view> name = ir::TorchName(dtype);
  if (!name) {
    Fail(ErrorCode::kUnsupported, "readable code for PyTorch has no dtype {}", DTypeName(dtype));
  }
  return std::string(*name);
}

Code CollectionCode(const ir::Collection& collection, const CustomPrinter& custom) {
  Code items = ItemsCode(collection, custom);
  if (collection.type_name.empty() && collection.kind <= CollectionKind::kDict) {
    return items;
  }
  const std::string_view kind = kKindNames.at(static_cast<size_t>(collection.kind));
  return {"typed_data(", {{StringLiteral(kind)}, {TextCode(collection.type_name)}, items}, ")"};
}

// Each gives nothing for arguments of another kind.
using Arguments = std::span<const Datum>;

template <typename T>
const T* Sole(Arguments arguments) {
  return arguments.size() == 1 ? arguments[0].As<T>() : nullptr;
}

std::optional<Datum> MakeComplex(Arguments arguments) {
  if (arguments.size() != 2 || !AsReal(arguments[0]) || !AsReal(arguments[1])) {
    return std::nullopt;
  }
  return std::complex(*AsReal(arguments[0]), *AsReal(arguments[1]));
}

std::optional<Datum> MakeFloat(Arguments arguments) {
  const auto* text = Sole<std::string>(arguments);
  if (text == nullptr) {
    return arguments.size() == 1 ? std::optional<Datum>(AsReal(arguments[0])) : std::nullopt;
  }
  if (*text == "-inf") {
    return -Limits::infinity();
  }
  return *text == "inf" || *text == "nan" ? FindConstant(*text) : std::nullopt;
}

std::optional<Datum> MakeDevice(Arguments arguments) {
  const auto* text = arguments.empty() ? nullptr : arguments[0].As<std::string>();
  const auto* index = arguments.size() == 2 ? arguments[1].As<int64_t>() : nullptr;
  if (text == nullptr || (arguments.size() > 1 && index == nullptr)) {
    return std::nullopt;
  }
  return ir::ParseDevice(index != nullptr ? Format("{}:{}", *text, *index) : *text);
}

std::optional<Datum> MakeEmptySet(Arguments arguments) {
  return arguments.empty() ? std::optional<Datum>(ir::Collection{CollectionKind::kSet})
                           : std::nullopt;
}

std::optional<Datum> MakeSize(Arguments arguments) {
  const auto* sizes = Sole<ir::Collection>(arguments);
  return sizes != nullptr ? std::optional(MakeTuple(sizes->items)) : std::nullopt;
}

std::optional<Datum> MakeText(Arguments arguments) {
  const auto* blob = Sole<ir::Blob>(arguments);
  return blob != nullptr ? std::optional<Datum>(blob->bytes) : std::nullopt;
}

std::optional<Datum> MakeSymbol(Arguments arguments) {
  const auto* name = Sole<std::string>(arguments);
  return name != nullptr ? std::optional<Datum>(ir::Symbol{*name}) : std::nullopt;
}

std::optional<Datum> MakeStored(Arguments arguments) {
  const auto* index = Sole<int64_t>(arguments);
  return index != nullptr && std::in_range<uint32_t>(*index)
             ? std::optional<Datum>(static_cast<ir::TensorId>(*index))
             : std::nullopt;
}

std::optional<Datum> MakeTyped(Arguments arguments) {
  if (arguments.size() != 3 || !arguments[0].Is<std::string>() || !arguments[1].Is<std::string>() ||
      !arguments[2].Is<ir::Collection>()) {
    return std::nullopt;
  }
  ir::Collection collection = *arguments[2].As<ir::Collection>();
  collection.kind = static_cast<CollectionKind>(
      std::ranges::find(kKindNames, *arguments[0].As<std::string>()) - kKindNames.begin());
  collection.type_name = *arguments[1].As<std::string>();
  const bool keyed = collection.kind >= CollectionKind::kDict;
  const bool sound = collection.kind <= CollectionKind::kObject &&
                     collection.keys.size() == (keyed ? collection.items.size() : 0);
  return sound ? std::optional<Datum>(std::move(collection)) : std::nullopt;
}

struct Constructor {
  std::string_view name;
  std::optional<Datum> (*make)(Arguments);
  std::array<std::string_view, 2> keywords;
};

constexpr auto kConstructors = std::to_array<Constructor>({
    {"complex", MakeComplex},
    {"float", MakeFloat},
    {"torch.device", MakeDevice, {"type", "index"}},
    {"device", MakeDevice, {"type", "index"}},
    {"set", MakeEmptySet},
    {"torch.Size", MakeSize},
    {"decode_text", MakeText},
    {"torch_symbol", MakeSymbol},
    {"stored_tensor", MakeStored},
    {"typed_data", MakeTyped},
});

}  // namespace

Code DataCode(const Datum& datum, const CustomPrinter& custom) {
  if (std::optional<Code> code = custom ? custom(datum) : std::nullopt) {
    return *std::move(code);
  }
  return std::visit(
      Overloaded{
          [](ir::None) { return Code{"None"}; },
          [](bool flag) { return Code{flag ? "True" : "False"}; },
          [](int64_t number) { return Code{std::to_string(number)}; },
          [](double number) { return Code{RealCode(number)}; },
          [](std::complex<double> number) {
            return Code{
                Format("complex({}, {})", RealCode(number.real()), RealCode(number.imag()))};
          },
          [](const std::string& text) { return Code{TextCode(text)}; },
          [](const ir::Blob& blob) { return Code{BytesCode(blob.bytes)}; },
          [](const ir::Symbol& symbol) {
            const bool known = std::ranges::count(kSymbols, symbol.name) > 0;
            return Code{known ? symbol.name : Format("torch_symbol({})", TextCode(symbol.name))};
          },
          [](DType dtype) { return Code{DTypeCode(dtype)}; },
          [](const ir::Device& device) {
            return Code{Format("torch.device({})", StringLiteral(DeviceText(device)))};
          },
          [](ir::TensorId id) { return Code{Format("stored_tensor({})", Index(id))}; },
          [&](const ir::Collection& collection) { return CollectionCode(collection, custom); },
          [](const auto&) -> Code {
            Fail(ErrorCode::kUnsupported, "a PyTorch graph cannot hold an attribute of ONNX's");
          }},
      datum.variant());
}

Code ItemsCode(const ir::Collection& collection, const CustomPrinter& custom) {
  Code code{"{", {}, "}"};
  if (collection.kind == CollectionKind::kList) {
    code = {"[", {}, "]"};
  } else if (collection.kind == CollectionKind::kTuple) {
    code = {"(", {}, ")", true};
  } else if (collection.kind == CollectionKind::kSet && collection.items.empty()) {
    return {"set()"};
  }
  for (size_t i = 0; i < collection.items.size(); ++i) {
    const std::string key =
        collection.keys.empty() ? "" : OneLine(DataCode(collection.keys[i], custom)) + ": ";
    code.items.push_back(DataCode(collection.items[i], custom).Between(key));
  }
  return code;
}

Datum MakeDict(const std::vector<ir::Attribute>& fields) {
  ir::Collection dict{CollectionKind::kDict};
  for (const ir::Attribute& field : fields) {
    dict.keys.emplace_back(field.name);
    dict.items.push_back(field.value);
  }
  return dict;
}

Datum MakeTuple(std::vector<Datum> items) {
  return ir::Collection{.kind = CollectionKind::kTuple, .items = std::move(items)};
}

std::string SkeletonText(ir::Collection collection) {
  std::ranges::fill(collection.items, Datum());
  return OneLine(DataCode(collection));
}

Datum ReadLiteral(const Expression& literal) {
  if (literal.form == Form::kString) {
    return literal.bytes ? Datum(ir::Blob{literal.text}) : Datum(literal.text);
  }
  if (literal.text.ends_with('j')) {
    const std::string digits = literal.text.substr(0, literal.text.size() - 1);
    return std::complex(0.0, *ReadDouble({Form::kNumber, literal.offset, digits}));
  }
  const std::optional<int64_t> integer = ReadInteger(literal);
  return integer ? Datum(*integer) : Datum(*ReadDouble(literal));
}

Datum ReadDisplay(const Expression& display, const ItemReader& read_item) {
  constexpr std::array kForms = {Form::kList, Form::kTuple, Form::kSet, Form::kDict};
  ir::Collection collection{
      static_cast<CollectionKind>(std::ranges::find(kForms, display.form) - kForms.begin())};
  for (size_t i = 0; i < display.items.size(); ++i) {
    const bool is_key = display.form == Form::kDict && i % 2 == 0;
    (is_key ? collection.keys : collection.items).push_back(read_item(display.items[i]));
  }
  return collection;
}

ir::Node ReadArguments(const Expression& call, const ItemReader& read_item) {
  ir::Node node;
  for (const Expression& argument : std::span(call.items).subspan(1)) {
    if (argument.form != Form::kKeyword) {
      node.inputs.push_back(read_item(argument));
    } else if (FindAttribute(node, argument.text) == nullptr) {
      node.attributes.push_back({argument.text, read_item(argument.items[0])});
    } else {
      FailAt(argument.offset, "this keyword is given twice");
    }
  }
  return node;
}

std::optional<Datum> FindConstant(std::string_view dotted) {
  if (dotted == "None" || dotted == "True" || dotted == "False") {
    return dotted == "None" ? Datum() : Datum(dotted == "True");
  }
  const std::string_view last = dotted.substr(dotted.find('.') + 1);
  const bool in_torch = dotted.starts_with("torch.");
  for (const auto& [name, number] : kNumbers) {
    if (last == name &&
        (in_torch || dotted.starts_with("math.") || (dotted == name && !std::isfinite(number)))) {
      return number;
    }
  }
  if (std::ranges::count(kSymbols, dotted) > 0) {
    return ir::Symbol{std::string(dotted)};
  }
  const auto* alias = std::ranges::find(kDTypeAliases, dotted, &NamedDType::name);
  return alias != kDTypeAliases.end() ? alias->dtype : ir::DTypeFromTorchName(dotted);
}

std::optional<Datum> Construct(std::string_view dotted, const ir::Node& call, size_t offset) {
  const auto* row = std::ranges::find(kConstructors, dotted, &Constructor::name);
  if (row == kConstructors.end()) {
    return std::nullopt;
  }
  std::vector<Datum> arguments = call.inputs;
  bool in_order = true;
  for (const ir::Attribute& keyword : call.attributes) {
    in_order = in_order && arguments.size() < row->keywords.size() &&
               row->keywords.at(arguments.size()) == keyword.name;
    arguments.push_back(keyword.value);
  }
  std::optional<Datum> made = in_order ? row->make(arguments) : std::nullopt;
  if (!made) {
    FailAt(offset, "gconv cannot make a constant of `{}` with these arguments", dotted);
  }
  return made;
}

std::optional<double> AsReal(const Datum& datum) {
  if (const auto* integer = datum.As<int64_t>()) {
    return static_cast<double>(*integer);
  }
  return datum.Is<double>() ? std::optional(*datum.As<double>()) : std::nullopt;
}

std::optional<Datum> Negated(const Datum& number) {
  if (const auto* integer = number.As<int64_t>(); integer != nullptr && *integer != INT64_MIN) {
    return -*integer;
  }
  if (const auto* pair = number.As<std::complex<double>>()) {
    return -*pair;
  }
  return number.Is<double>() ? std::optional<Datum>(-*number.As<double>()) : std::nullopt;
}

std::optional<Datum> ReadWideNumber(const Expression& expression) {
  if (expression.IsCallOf("from_bits")) {
    return ReadFloat(expression);
  }
  const bool negative =
      expression.form == Form::kNegation && expression.items[0].form == Form::kNumber;
  return negative && !expression.items[0].text.ends_with('j')
             ? std::optional<Datum>(ReadInteger(expression))
             : std::nullopt;
}

Datum ReadData(const Expression& expression) {
  std::optional<Datum> datum = ReadWideNumber(expression);
  if (datum) {
    return *datum;
  }
  if (expression.form == Form::kNumber || expression.form == Form::kString) {
    return ReadLiteral(expression);
  }
  if (expression.form >= Form::kList) {
    return ReadDisplay(expression, ReadData);
  }
  if (expression.form == Form::kNegation) {
    datum = Negated(ReadData(expression.items[0]));
  } else if (expression.form == Form::kCall) {
    datum = Construct(DottedName(expression.items[0]), ReadArguments(expression, ReadData),
                      expression.offset);
  } else {
    datum = FindConstant(DottedName(expression));
  }
  if (!datum) {
    FailAt(expression.offset, "expected a constant");
  }
  return *std::move(datum);
}

Datum ReadStoredData(std::string_view text, std::string_view what) {
  try {
    return ReadData(ParseExpression(text));
  } catch (const SourceError&) {
    FailDamaged(what);
  }
}

}  // namespace gconv::readable::aten
