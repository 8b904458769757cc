#include "trace/rules/call.h"

#include <algorithm>

#include "base/elements.h"
#include "base/ranges.h"
#include "base/text.h"

namespace gconv::trace {
namespace {

template <typename T>
T Expect(const ir::Datum& datum, std::string_view name) {
  if (const auto* value = datum.As<T>()) {
    return *value;
  }
  if constexpr (std::is_same_v<T, double>) {
    if (const auto* integer = datum.As<int64_t>()) {
      return static_cast<double>(*integer);
    }
  }
  Fail(ErrorCode::kBadFile, "its attribute {} has the wrong type", Quote(name));
}

template <typename T>
std::vector<T> ExpectList(const ir::Datum& datum, std::string_view name) {
  return MapTo<T>(Expect<ir::Collection>(datum, name).items,
                  [&](const ir::Datum& item) { return Expect<T>(item, name); });
}

}  // namespace

Call::Call(const Scope& scope, const ir::Node& node, std::vector<std::optional<Value>> inputs,
           prim::expr::Builder& builder)
    : scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      builder_(builder),
      inputs_read_(inputs_.size()) {}

std::optional<Value> Call::Optional(size_t index) {
  if (index >= inputs_.size()) {
    return std::nullopt;
  }
  inputs_read_[index] = true;
  return inputs_[index];
}

Value Call::Input(size_t index) {
  if (const std::optional<Value> input = Optional(index)) {
    return *input;
  }
  Fail(ErrorCode::kBadFile, "it lacks its input {}", index);
}

std::vector<Value> Call::Inputs() {
  std::vector<Value> values = {Input(0)};
  while (values.size() < inputs_.size()) {
    values.push_back(Input(values.size()));
  }
  return values;
}

const Array& Call::Known(size_t index) {
  const Value value = Input(index);
  if (!builder_.IsConstant(value)) {
    throw NeedsElements{*node_.inputs[index].As<ir::ValueId>()};
  }
  return builder_.Fold(value);
}

Shape Call::KnownInts(size_t index) {
  if (!IsInteger(Input(index).dtype())) {
    Fail(ErrorCode::kBadFile, "its input {} must be integers, not {}", index,
         ToString(Input(index)));
  }
  return ToVector<int64_t>(Known(index));
}

std::optional<Shape> Call::IntsOrInput(std::string_view name, int64_t since, size_t index) {
  if (opset() < since) {
    return Ints(name);
  }
  return Optional(index) ? std::optional(KnownInts(index)) : std::nullopt;
}

int64_t Call::Int(std::string_view name, std::optional<int64_t> fallback) {
  const std::optional<Argument> found = Find(name);
  return found ? Expect<int64_t>(*found->value, name) : Required(fallback, name);
}

double Call::Float(std::string_view name, double fallback) {
  const std::optional<Argument> found = Find(name);
  // ONNX's float attributes are f32, and so are their defaults.
  return static_cast<float>(found ? Expect<double>(*found->value, name) : fallback);
}

std::string Call::String(std::string_view name, std::string_view fallback) {
  const std::optional<Argument> found = Find(name);
  return found ? Expect<std::string>(*found->value, name) : std::string(fallback);
}

std::optional<Shape> Call::Ints(std::string_view name) {
  const std::optional<Argument> found = Find(name);
  return found ? std::optional(ExpectList<int64_t>(*found->value, name)) : std::nullopt;
}

std::optional<std::vector<double>> Call::Floats(std::string_view name) {
  const std::optional<Argument> found = Find(name);
  return found ? std::optional(ExpectList<double>(*found->value, name)) : std::nullopt;
}

std::optional<std::vector<std::string>> Call::Strings(std::string_view name) {
  const std::optional<Argument> found = Find(name);
  return found ? std::optional(ExpectList<std::string>(*found->value, name)) : std::nullopt;
}

std::optional<Array> Call::Tensor(std::string_view name) {
  const std::optional<Argument> found = Find(name);
  if (!found) {
    return std::nullopt;
  }
  return ToArray(*found->state, Expect<ir::TensorId>(*found->value, name));
}

const ir::Graph* Call::Graph(std::string_view name) {
  const std::optional<Argument> found = Find(name);
  if (found && found->value != FindAttribute(node_, name)) {
    Fail(ErrorCode::kUnsupported, "gconv does not take its graph {} from a caller", Quote(name));
  }
  return found ? &scope_.function().graphs[Expect<ir::GraphId>(*found->value, name)] : nullptr;
}

void Call::RequireAllRead() const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !inputs_read_[i]) {
      Fail(ErrorCode::kUnsupported, "gconv does not support its input {}", i);
    }
  }
  for (const ir::Attribute& attribute : node_.attributes) {
    if (std::ranges::count(attributes_read_, attribute.name) == 0 && Has(attribute.name)) {
      Fail(ErrorCode::kUnsupported, "gconv does not support its attribute {}",
           Quote(attribute.name));
    }
  }
}

std::optional<Argument> Call::Find(std::string_view name) {
  attributes_read_.push_back(name);
  return scope_.FindArgument(node_, name);
}

size_t Axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    Fail(ErrorCode::kInvalidInput, "axis {} is out of range for {} dimensions", axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<size_t> Axes(const Shape& axes, size_t rank) {
  std::vector<size_t> checked;
  for (const int64_t axis : axes) {
    if (std::ranges::count(checked, Axis(axis, rank)) > 0) {
      Fail(ErrorCode::kInvalidInput, "axis {} is given twice", axis);
    }
    checked.push_back(Axis(axis, rank));
  }
  return checked;
}

}  // namespace gconv::trace
