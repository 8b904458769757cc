#include "trace/rules/arguments.h"

#include "base/elements.h"

namespace gconv::trace {
namespace {

void RequireOneElement(Call& call, size_t input) {
  if (call.Input(input).count() != 1) {
    Fail(ErrorCode::kInvalidInput, "its input {} must have one element", input);
  }
}

template <typename T>
T OneElement(const Array& array) {
  if (ElementCount(array.shape) != 1) {
    Fail(ErrorCode::kInvalidInput, "it needs one element, not {}",
         ToString(array.dtype, array.shape));
  }
  T element = 0;
  LoadElements<T>(array.dtype, array.data.bytes().data(), {&element, 1});
  return element;
}

}  // namespace

int64_t OneInteger(const Array& array) {
  return OneElement<int64_t>(array);
}

double OneNumber(const Array& array) {
  return OneElement<double>(array);
}

int64_t OneInteger(Call& call, size_t input) {
  RequireOneElement(call, input);
  return call.KnownInts(input)[0];
}

double OneNumber(Call& call, size_t input) {
  RequireOneElement(call, input);
  return ToVector<double>(call.Known(input))[0];
}

int64_t Positive(int64_t number, std::string_view name) {
  if (number < 1 || number > INT32_MAX) {
    Fail(ErrorCode::kInvalidInput, "its {} cannot be {}", name, number);
  }
  return number;
}

Value WithRank(Value x, size_t rank) {
  if (x.rank() != rank) {
    Fail(ErrorCode::kInvalidInput, "it has {} where it needs {} dimensions", ToString(x), rank);
  }
  return x;
}

Value WithShape(Value x, const Shape& shape) {
  if (x.shape() != shape) {
    Fail(ErrorCode::kInvalidInput, "it has {} where it needs the shape {}", ToString(x),
         gconv::ToString(shape));
  }
  return x;
}

void RequireOff(Call& call, std::string_view flag) {
  if (call.Flag(flag)) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its attribute {}", Quote(flag));
  }
}

DType ReadDType(Call& call, std::string_view name, DType fallback) {
  return Required(DTypeFromCode(call.Int(name, static_cast<int64_t>(fallback))), name);
}

std::optional<DType> ReadOptionalDType(Call& call, std::string_view name) {
  const int64_t code = call.Int(name, 0);
  return code == 0 ? std::nullopt : std::optional(Required(DTypeFromCode(code), name));
}

}  // namespace gconv::trace
