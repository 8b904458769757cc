#include "converters/readable/syntax/literals.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "base/elements.h"
#include "base/text.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/pytorch.h"

namespace gconv::readable {
namespace {

constexpr int64_t kMaxLiteralElements = 16;
constexpr size_t kMaxLiteralRank = 4;

bool SameBits(double left, double right) {
  return std::bit_cast<uint64_t>(left) == std::bit_cast<uint64_t>(right);
}

// Parses the whole of `text`, which Python lets have underscores between its digits.
template <typename T, typename... Base>
T ParseNumber(const Expression& number, std::string_view text, Base... base) {
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool between =
        i > 0 && i + 1 < text.size() && IsDigit(text[i - 1]) && IsDigit(text[i + 1]);
    if (text[i] != '_' || !between) {
      digits += text[i];
    }
  }
  T value{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base...);
  if (error != std::errc() || stop != end) {
    FailAt(number.offset, "this number is malformed or out of range");
  }
  return value;
}

std::optional<uint64_t> ReadUnsigned(const Expression& expression) {
  if (expression.IsName("True") || expression.IsName("False")) {
    return expression.IsName("True") ? 1 : 0;
  }
  if (expression.form != Form::kNumber) {
    return std::nullopt;
  }
  const std::string_view text = expression.text;
  if (text.starts_with("0x")) {
    return ParseNumber<uint64_t>(expression, text.substr(2), 16);
  }
  if (text.find_first_of(".eE") != text.npos) {
    return std::nullopt;
  }
  const auto value = ParseNumber<uint64_t>(expression, text, 10);
  if (text[0] == '0' && value != 0) {
    FailAt(expression.offset, "an integer may not start with 0");
  }
  return value;
}

// The shortest text that ReadDouble turns into `value`, after rounding to single precision if
// `single`. Nothing, if there is none.
std::optional<std::string> Decimal(double value, bool single) {
  const std::string sign = std::signbit(value) ? "-" : "";
  const double magnitude = std::fabs(value);
  if (std::isinf(value)) {
    return sign + "torch.inf";
  }
  if (SameBits(magnitude, std::numeric_limits<double>::quiet_NaN())) {
    return sign + "torch.nan";
  }
  const auto as_float = static_cast<float>(magnitude);
  if (std::isnan(value) || (single && as_float != magnitude)) {
    return std::nullopt;
  }
  std::string text = Format("{}", as_float);
  // Python rounds twice, first to a double, which now and then gives another float.
  if (!single || static_cast<float>(ParseNumber<double>({}, text)) != as_float) {
    text = Format("{}", magnitude);
  }
  return sign + text + (text.find_first_of(".e") == text.npos ? ".0" : "");
}

template <typename T>
std::optional<std::string> ElementLiteral(DType dtype, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return Decimal(value, dtype != DType::kFloat64);
  } else if (dtype == DType::kBool) {
    return value != 0 ? "True" : "False";
  } else {
    return std::to_string(value);
  }
}

template <typename T>
T ReadElement(const Expression& expression) {
  std::optional<T> value;
  if constexpr (std::is_floating_point_v<T>) {
    value = ReadDouble(expression);
  } else if constexpr (std::is_signed_v<T>) {
    value = ReadInteger(expression);
  } else {
    value = ReadUnsigned(expression);
  }
  if (!value) {
    FailAt(expression.offset, "expected a number of the tensor's dtype");
  }
  return *value;
}

Code Nest(std::span<const std::string> elements, std::span<const int64_t> shape) {
  if (shape.empty()) {
    return {elements[0]};
  }
  Code list{"[", {}, "]"};
  const int64_t step = ElementCount(shape.subspan(1));
  for (int64_t row = 0; row < shape[0]; ++row) {
    list.items.push_back(Nest(elements.subspan(row * step, step), shape.subspan(1)));
  }
  return list;
}

void Flatten(const Expression& nest, std::span<const int64_t> shape,
             std::vector<const Expression*>& elements) {
  if (shape.empty()) {
    elements.push_back(&nest);
    return;
  }
  if (nest.form != Form::kList || std::ssize(nest.items) != shape[0]) {
    FailAt(nest.offset, "expected a list of {} items, like the first", shape[0]);
  }
  for (const Expression& item : nest.items) {
    Flatten(item, shape.subspan(1), elements);
  }
}

template <typename T>
Array ReadElements(DType dtype, const Shape& shape,
                   const std::vector<const Expression*>& elements) {
  std::vector<T> values;
  values.reserve(elements.size());
  for (const Expression* element : elements) {
    values.push_back(ReadElement<T>(*element));
    // PyTorch makes its short floats by way of single precision.
    if (IsFloat(dtype) && dtype != DType::kFloat64) {
      values.back() = static_cast<T>(static_cast<float>(values.back()));
    }
  }
  Array array = MakeArray(dtype, shape, values);
  const std::vector<T> stored = ToVector<T>(array);
  for (size_t i = 0; i < values.size() && !IsFloat(dtype); ++i) {
    if (stored[i] != values[i]) {
      FailAt(elements[i]->offset, "this number does not fit in {}", DTypeName(dtype));
    }
  }
  return array;
}

// The dtype that `torch.tensor` gives these elements.
std::string_view DefaultDType(const Expression& elements) {
  if (elements.form != Form::kList) {
    const bool is_flag = elements.IsName("True") || elements.IsName("False");
    return is_flag ? "bool" : ReadInteger(elements) ? "int64" : "float32";
  }
  std::string_view widest = elements.items.empty() ? "float32" : "bool";
  for (const Expression& item : elements.items) {
    const std::string_view dtype = DefaultDType(item);
    widest = widest == "float32" || dtype == "bool" ? widest : dtype;
  }
  return widest;
}

}  // namespace

std::string StringLiteral(std::string_view text, char quote) {
  const bool bytes = !IsUtf8(text);
  std::string literal = Format("{}{}", bytes ? "b" : "", quote);
  while (!text.empty()) {
    const CodePoint code = bytes ? CodePoint{static_cast<uint8_t>(text[0]), 1} : *DecodeUtf8(text);
    const auto number = static_cast<uint32_t>(code.value);
    if (text[0] == quote || text[0] == '\\') {
      literal += {'\\', text[0]};
    } else if (text[0] == '\n') {
      literal += "\\n";
    } else if (number >= ' ' && number <= '~') {
      literal += text[0];
    } else if (number <= 0xff) {
      literal += Format("\\x{:02x}", number);
    } else {
      literal += number <= 0xffff ? Format("\\u{:04x}", number) : Format("\\U{:08x}", number);
    }
    text.remove_prefix(code.length);
  }
  return literal + quote;
}

std::string FloatLiteral(double value) {
  const std::optional<std::string> decimal = Decimal(value, true);
  return decimal ? *decimal : BitsLiteral(value);
}

std::string BitsLiteral(double value) {
  return Format("from_bits(0x{:016X})", std::bit_cast<uint64_t>(value));
}

std::optional<int64_t> ReadInteger(const Expression& expression) {
  const bool negative = expression.form == Form::kNegation;
  const std::optional<uint64_t> magnitude =
      ReadUnsigned(negative ? expression.items[0] : expression);
  if (!magnitude) {
    return std::nullopt;
  }
  if (*magnitude > uint64_t{std::numeric_limits<int64_t>::max()} + (negative ? 1 : 0)) {
    FailAt(expression.offset, "this integer does not fit in 64 bits");
  }
  return static_cast<int64_t>(negative ? 0 - *magnitude : *magnitude);
}

std::optional<double> ReadDouble(const Expression& expression) {
  if (expression.IsMember("torch", "inf")) {
    return std::numeric_limits<double>::infinity();
  }
  if (expression.IsMember("torch", "nan")) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (const std::optional<int64_t> integer = ReadInteger(expression)) {
    return static_cast<double>(*integer);
  }
  if (expression.form == Form::kNegation) {
    const std::optional<double> magnitude = ReadDouble(expression.items[0]);
    return magnitude ? std::optional(-*magnitude) : std::nullopt;
  }
  if (expression.form == Form::kNumber) {
    return ParseNumber<double>(expression, expression.text);
  }
  return std::nullopt;
}

std::optional<double> ReadFloat(const Expression& expression) {
  if (expression.IsCallOf("from_bits") && expression.items.size() == 2) {
    const std::optional<uint64_t> bits = ReadUnsigned(expression.items[1]);
    return bits ? std::optional(std::bit_cast<double>(*bits)) : std::nullopt;
  }
  const std::optional<double> value = ReadDouble(expression);
  return value ? std::optional<double>(static_cast<float>(*value)) : std::nullopt;
}

std::optional<std::string> DTypeLiteral(DType dtype) {
  return IsArithmetic(dtype) ? std::optional<std::string>(ir::TorchName(dtype)) : std::nullopt;
}

std::optional<DType> ReadDType(const Expression& expression) {
  const std::optional<DType> dtype = expression.IsMember("torch", expression.text)
                                         ? ir::DTypeFromTorchName("torch." + expression.text)
                                         : std::nullopt;
  return dtype && IsArithmetic(*dtype) ? dtype : std::nullopt;
}

std::optional<Code> TensorLiteral(const Array& array) {
  const std::optional<std::string> dtype = DTypeLiteral(array.dtype);
  const int64_t count = ElementCount(array.shape);
  if (!dtype || count > kMaxLiteralElements || array.shape.size() > kMaxLiteralRank ||
      (count == 0 && array.shape.size() > 1)) {
    return std::nullopt;
  }
  std::vector<std::string> elements;
  const bool exact = WithWideType(array.dtype, [&]<typename T>(T /*wide*/) {
    const std::vector<T> values = ToVector<T>(array);
    for (const T value : values) {
      const std::optional<std::string> element = ElementLiteral(array.dtype, value);
      if (!element) {
        return false;
      }
      elements.push_back(*element);
    }
    const Array again = MakeArray(array.dtype, array.shape, values);
    return AsText(again.data.bytes()) == AsText(array.data.bytes());
  });
  if (!exact) {
    return std::nullopt;
  }
  return Code{"torch.tensor(", {Nest(elements, array.shape), {"dtype=" + *dtype}}, ")"};
}

std::optional<Array> ReadTensorLiteral(const Expression& expression) {
  if (expression.form != Form::kCall || !expression.items[0].IsMember("torch", "tensor")) {
    return std::nullopt;
  }
  if (expression.items.size() == 2) {
    Expression typed = expression;
    const Expression dtype{Form::kMember,
                           typed.offset,
                           std::string(DefaultDType(typed.items[1])),
                           {{.text = "torch"}}};
    typed.items.push_back({Form::kKeyword, typed.offset, "dtype", {dtype}});
    return ReadTensorLiteral(typed);
  }
  const Expression& last = expression.items.back();
  const bool well_formed =
      expression.items.size() == 3 && last.form == Form::kKeyword && last.text == "dtype";
  const std::optional<DType> dtype = well_formed ? ReadDType(last.items[0]) : std::nullopt;
  if (!dtype) {
    FailAt(expression.offset, "write a tensor like torch.tensor([1.0, 2.0], dtype=torch.float32)");
  }
  Shape shape;
  for (const Expression* nest = &expression.items[1]; nest != nullptr && nest->form == Form::kList;
       nest = nest->items.empty() ? nullptr : nest->items.data()) {
    shape.push_back(std::ssize(nest->items));
  }
  if (std::ssize(shape) > kMaxRank) {
    FailAt(expression.offset, "this tensor has more than {} dimensions", kMaxRank);
  }
  std::vector<const Expression*> elements;
  Flatten(expression.items[1], shape, elements);
  return WithWideType(
      *dtype, [&]<typename T>(T /*wide*/) { return ReadElements<T>(*dtype, shape, elements); });
}

}  // namespace gconv::readable
