#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/text.h"
#include "trace/rules/call.h"

// Reading and checking what a node is given.

namespace gconv::trace {

// The element of an array that must have just one.
int64_t OneInteger(const Array& array);
double OneNumber(const Array& array);

// The only element of an input. These throw NeedsElements if it is not known yet.
int64_t OneInteger(Call& call, size_t input);
double OneNumber(Call& call, size_t input);

// Each returns its first argument, and throws kInvalidInput if that is not as the name says. A
// positive number also fits 32 bits, so that two may be multiplied.
int64_t Positive(int64_t number, std::string_view name);
Value WithRank(Value x, size_t rank);
Value WithShape(Value x, const Shape& shape);

// Throws kUnsupported unless the flag is absent or 0.
void RequireOff(Call& call, std::string_view flag);

DType ReadDType(Call& call, std::string_view name, DType fallback);

// Nothing if the attribute is absent or 0.
std::optional<DType> ReadOptionalDType(Call& call, std::string_view name);

template <typename T>
struct Choice {
  std::string_view name;
  T value;
};

// What the string in an attribute stands for. One that is not listed throws kUnsupported.
template <typename T, size_t Size>
T Choose(Call& call, std::string_view attribute, std::string_view fallback,
         const std::array<Choice<T>, Size>& choices) {
  const std::string name = call.String(attribute, fallback);
  const auto found = std::ranges::find(choices, name, &Choice<T>::name);
  if (found == choices.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not support its {} {}", attribute, Quote(name));
  }
  return found->value;
}

}  // namespace gconv::trace
