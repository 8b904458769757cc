#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>

#include "base/overloaded.h"
#include "schedule/schedule.h"

// Queries on a step's kernel, and on the instructions of an elementwise program.

namespace gconv::schedule {

// Returns the primitive that a step runs. The step must not be a fused Elementwise.
inline prim::Op PrimitiveOf(const Step& step) {
  return std::visit(
      Overloaded{[](const Elementwise&) -> prim::Op { throw std::bad_variant_access(); },
                 [](const auto& op) -> prim::Op { return op; }},
      step.kernel);
}

inline bool IsMatMulOrConv(const Step& step) {
  return std::holds_alternative<prim::MatMul>(step.kernel) ||
         std::holds_alternative<prim::Conv>(step.kernel);
}

// Whether each output pixel of a convolution reads only the input pixel at the same position.
inline bool IsPointwise(const Step& step, const prim::SlidingWindow& window) {
  const Shape ones(window.sizes.size(), 1);
  return window.sizes == ones && window.strides == ones &&
         std::equal(step.output.shape.begin() + 2, step.output.shape.end(),
                    step.inputs[0].shape.begin() + 2);
}

inline std::span<const size_t> OperandsOf(const Apply& apply) {
  return std::span(apply.operands).first(InfoOf(apply.op).arity);
}

inline std::span<const size_t> OperandsOf(const Instruction& instruction) {
  const auto* apply = std::get_if<Apply>(&instruction.action);
  return apply != nullptr ? OperandsOf(*apply) : std::span<const size_t>();
}

// Returns the value of an f32 literal. Any other instruction, and NaN, give nothing.
inline std::optional<float> NumberOf(const Instruction& instruction) {
  const auto* literal = std::get_if<Literal>(&instruction.action);
  if (literal == nullptr || instruction.dtype != DType::kFloat32) {
    return std::nullopt;
  }
  float number = 0;
  std::memcpy(&number, literal->bytes.data(), sizeof(number));
  return std::isnan(number) ? std::nullopt : std::optional(number);
}

}  // namespace gconv::schedule
