#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "lower/rules/rules.h"

// What the elementwise families share.

namespace gconv::lower {

// An ONNX operator's name as a template argument.
template <size_t kSize>
struct OnnxName {
  // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays): made from a literal.
  constexpr OnnxName(const char (&text)[kSize]) { std::copy_n(text, kSize, letters.begin()); }

  constexpr std::string_view view() const { return {letters.data(), kSize - 1}; }

  std::array<char, kSize> letters{};
};

template <OnnxName kName>
Value Unary(Value x) {
  return Op(kName.view(), {x});
}

template <OnnxName kName>
Value Binary(Value a, Value b) {
  return Op(kName.view(), {a, b});
}

// tanh keeps the digits of a small x, which exp(x) - 1 loses.
inline Value Expm1(Value x) {
  return Op("Tanh", {x * 0.5}) * (Op("Exp", {x}) + 1);
}

// A number, literal or symbolic, in the dtype of `x`.
inline Value NumberLike(Value x, Call& call, size_t position, std::string_view name,
                        std::optional<int64_t> fallback = std::nullopt) {
  return Cast(call.TensorOrNumber(position, name, fallback).value, x.dtype());
}

// The first two arguments, in their common dtype.
inline std::pair<Value, Value> Promoted(Call& call) {
  const Operand a = call.TensorOrNumber(0, "self");
  const Operand b = call.TensorOrNumber(1, "other");
  const DType dtype = ResultType({a, b});
  return {Cast(a.value, dtype), Cast(b.value, dtype)};
}

template <Value (*Function)(Value, Value)>
Results Promoting(Call& call) {
  const auto [a, b] = Promoted(call);
  return Function(a, b);
}

}  // namespace gconv::lower
