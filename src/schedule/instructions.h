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

template <typename... Kernels>
bool IsAnyOf(const Step& step) {
  return (std::holds_alternative<Kernels>(step.kernel) || ...);
}

inline bool IsMatMulOrConv(const Step& step) {
  return IsAnyOf<prim::MatMul, prim::Conv, prim::QuantizedMatMul, prim::IntegerMatMul,
                 prim::IntegerConv>(step);
}

// Returns the inputs that are the kernel's own, rather than its epilogue's.
inline std::span<const View> OperandsOf(const Step& step) {
  return std::span(step.inputs).first(step.inputs.size() - step.epilogue_inputs);
}

// Returns the index of the first step that writes state, or the number of steps if none does.
inline size_t FirstWriteToState(const Schedule& schedule) {
  const auto writes_state = [&](const Step& step) {
    return schedule.buffers[step.output.buffer].space == Space::kState;
  };
  return std::ranges::find_if(schedule.steps, writes_state) - schedule.steps.begin();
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
