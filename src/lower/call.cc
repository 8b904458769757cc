#include "lower/call.h"

#include <algorithm>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/pytorch.h"
#include "lower/infer/promotion.h"
#include "lower/ops.h"
#include "lower/translator.h"

namespace gconv::lower {
namespace {

[[noreturn]] void Mistyped(const ir::Datum& datum, std::string_view name, std::string_view kind) {
  if (datum.Is<ir::ValueId>()) {
    Fail(ErrorCode::kUnsupported, "gconv needs its {} to be a literal {}", name, kind);
  }
  if (datum.Is<std::complex<double>>()) {
    Fail(ErrorCode::kUnsupported, "gconv needs its {} to be real", name);
  }
  Fail(ErrorCode::kBadFile, "its {} is not a {}", name, kind);
}

template <typename T>
const T& Literal(const ir::Datum& datum, std::string_view name, std::string_view kind) {
  if (!datum.Is<T>()) {
    Mistyped(datum, name, kind);
  }
  return *datum.As<T>();
}

// A list's items, or else the datum alone.
std::span<const ir::Datum> Items(const ir::Datum& datum) {
  const auto* list = datum.As<ir::Collection>();
  return list != nullptr ? std::span(list->items) : std::span(&datum, 1);
}

Operand ToOperand(const Translator& translator, const ir::Datum& datum, std::string_view name) {
  Emitter& emitter = translator.emitter();
  if (const auto* id = datum.As<ir::ValueId>()) {
    return {translator.Lookup(*id), IsNumber(translator.function().values[*id].type)};
  }
  if (const auto* id = datum.As<ir::TensorId>()) {
    return {Constant(emitter, ToArray(translator.state(), *id))};
  }
  if (const auto* number = datum.As<int64_t>()) {
    return {Int(emitter, *number), true};
  }
  if (const auto* flag = datum.As<bool>()) {
    return {Scalar(emitter, DType::kBool, *flag ? 1 : 0), true};
  }
  return {Scalar(emitter, DType::kFloat64, Literal<double>(datum, name, "tensor or number")), true};
}

Value ToSize(const Translator& translator, const ir::Datum& datum, std::string_view name) {
  const Value size = ToOperand(translator, datum, name).value;
  if (size.dtype() != DType::kInt64 || size.rank() != 0) {
    Fail(ErrorCode::kBadFile, "its {} is not a whole number", name);
  }
  return size;
}

// A symbolic number serves if it has turned out to be fixed.
int64_t ToInt(const Translator& translator, const ir::Datum& datum, std::string_view name) {
  if (const auto* id = datum.As<ir::ValueId>(); id != nullptr && translator.Lookup(*id).AsInt()) {
    return *translator.Lookup(*id).AsInt();
  }
  return datum.Is<bool>() ? int64_t{*datum.As<bool>()} : Literal<int64_t>(datum, name, "integer");
}

double ToDouble(const Translator& translator, const ir::Datum& datum, std::string_view name) {
  return datum.Is<double>() ? *datum.As<double>()
                            : static_cast<double>(ToInt(translator, datum, name));
}

}  // namespace

DType ResultType(const std::vector<Operand>& operands) {
  std::vector<infer::PromotionOperand> promoted;
  for (const auto& [value, is_number] : operands) {
    const auto priority = value.rank() == 0 ? infer::Priority::kZeroRank : infer::Priority::kTensor;
    promoted.push_back({value.dtype(), is_number ? infer::Priority::kNumber : priority});
  }
  return infer::ResultType(promoted);
}

std::vector<Value> PromoteTensors(std::vector<Value> tensors) {
  const auto operands = MapTo<Operand>(tensors, [&](Value tensor) { return Operand{tensor}; });
  const DType dtype = ResultType(operands);
  for (Value& tensor : tensors) {
    tensor = Cast(tensor, dtype);
  }
  return tensors;
}

Call::Call(Translator& translator, const ir::Node& node) : translator_(translator), node_(node) {}

Emitter& Call::emitter() const {
  return translator_.emitter();
}

int64_t Call::opset() const {
  return emitter().opset();
}

bool Call::Needs(size_t result) const {
  return result < result_count() && node_.outputs[result] &&
         translator_.IsRead(*node_.outputs[result]);
}

const ir::Datum* Call::Find(size_t position, std::string_view name) {
  const ir::Datum* datum = FindArgument(node_, position, name);
  read_.push_back(datum);
  return datum == nullptr || datum->Is<ir::None>() ? nullptr : datum;
}

const ir::Datum& Call::Require(size_t position, std::string_view name) {
  const ir::Datum* datum = Find(position, name);
  if (datum == nullptr) {
    Fail(ErrorCode::kBadFile, "it lacks its {}", name);
  }
  return *datum;
}

Operand Call::Read(const ir::Datum& datum, std::string_view name) const {
  const auto* id = datum.As<ir::ValueId>();
  if (part_ == nullptr) {
    return ToOperand(translator_, datum, name);
  }
  if (id == nullptr || !translator_.IsComplex(*id)) {
    Fail(ErrorCode::kUnsupported, "it mixes real and complex numbers");
  }
  return {translator_.LookupComplex(*id).*part_};
}

bool Call::Has(size_t position, std::string_view name) {
  const bool found = Find(position, name) != nullptr;
  read_.pop_back();
  return found;
}

Value Call::Tensor(size_t position, std::string_view name) {
  return TensorOrNumber(position, name).value;
}

std::optional<Value> Call::OptionalTensor(size_t position, std::string_view name) {
  return Has(position, name) ? std::optional(Tensor(position, name)) : std::nullopt;
}

std::vector<Value> Call::Tensors(size_t position, std::string_view name) {
  return MapTo<Value>(Items(Require(position, name)),
                      [&](const ir::Datum& item) { return Read(item, name).value; });
}

std::vector<std::optional<Value>> Call::OptionalTensors(size_t position, std::string_view name) {
  return MapTo<std::optional<Value>>(Items(Require(position, name)), [&](const ir::Datum& item) {
    return item.Is<ir::None>() ? std::nullopt
                               : std::optional(ToOperand(translator_, item, name).value);
  });
}

Operand Call::TensorOrNumber(size_t position, std::string_view name,
                             std::optional<int64_t> fallback) {
  if (fallback && !Has(position, name)) {
    return {lower::Int(emitter(), *fallback), true};
  }
  return Read(Require(position, name), name);
}

OperandParts Call::ComplexOperand(size_t position, std::string_view name) {
  const ir::Datum& datum = Require(position, name);
  if (const auto* id = datum.As<ir::ValueId>(); id != nullptr && translator_.IsComplex(*id)) {
    return {translator_.LookupComplex(*id)};
  }
  if (const auto* number = datum.As<std::complex<double>>()) {
    return {{Scalar(emitter(), DType::kFloat64, number->real()),
             Scalar(emitter(), DType::kFloat64, number->imag())},
            true};
  }
  const auto [real, is_number] = Read(datum, name);
  return {{real, Expand(ScalarLike(real, 0), SizesOf(real))}, is_number};
}

Value Call::Size(size_t position, std::string_view name, std::optional<int64_t> fallback) {
  if (fallback && !Has(position, name)) {
    return lower::Int(emitter(), *fallback);
  }
  return ToSize(translator_, Require(position, name), name);
}

std::vector<Value> Call::Sizes(size_t position, std::string_view name) {
  return MapTo<Value>(Items(Require(position, name)),
                      [&](const ir::Datum& item) { return ToSize(translator_, item, name); });
}

int64_t Call::Int(size_t position, std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !Has(position, name) ? *fallback
                                          : ToInt(translator_, Require(position, name), name);
}

Shape Call::Ints(size_t position, std::string_view name, const std::optional<Shape>& fallback) {
  if (fallback && !Has(position, name)) {
    return *fallback;
  }
  return MapTo<int64_t>(Items(Require(position, name)),
                        [&](const ir::Datum& item) { return ToInt(translator_, item, name); });
}

double Call::Float(size_t position, std::string_view name, std::optional<double> fallback) {
  return fallback && !Has(position, name) ? *fallback
                                          : ToDouble(translator_, Require(position, name), name);
}

std::vector<double> Call::Floats(size_t position, std::string_view name) {
  return MapTo<double>(Items(Require(position, name)),
                       [&](const ir::Datum& item) { return ToDouble(translator_, item, name); });
}

bool Call::Flag(size_t position, std::string_view name, std::optional<bool> fallback) {
  return Int(position, name, fallback) != 0;
}

std::string Call::String(size_t position, std::string_view name,
                         std::optional<std::string_view> fallback) {
  return fallback && !Has(position, name)
             ? std::string(*fallback)
             : Literal<std::string>(Require(position, name), name, "string");
}

DType Call::ElementType(size_t position, std::string_view name, std::optional<DType> fallback) {
  if (fallback && !Has(position, name)) {
    return *fallback;
  }
  const DType dtype = Literal<DType>(Require(position, name), name, "dtype");
  if (part_ != nullptr && !PartType(dtype)) {
    Fail(ErrorCode::kUnsupported, "it makes {} of complex numbers", DTypeName(dtype));
  }
  return part_ != nullptr ? *PartType(dtype) : dtype;
}

ir::GraphId Call::Region(std::string_view name) {
  return Literal<ir::GraphId>(Require(kKeyword, name), name, "region");
}

void Call::RequireAllRead() const {
  const auto is_unread = [&](const ir::Datum& datum) {
    return !datum.Is<ir::None>() && std::ranges::find(read_, &datum) == read_.end();
  };
  for (size_t position = 0; position < node_.inputs.size(); ++position) {
    if (is_unread(node_.inputs[position])) {
      Fail(ErrorCode::kUnsupported, "gconv does not know its argument {}", position);
    }
  }
  for (const ir::Attribute& attribute : node_.attributes) {
    if (is_unread(attribute.value)) {
      Fail(ErrorCode::kUnsupported, "gconv does not know its argument {}", Quote(attribute.name));
    }
  }
}

}  // namespace gconv::lower
