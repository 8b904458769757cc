#include "schedule/text.h"

#include <array>
#include <span>
#include <vector>

#include "base/format.h"
#include "base/ranges.h"
#include "prim/text.h"
#include "schedule/instructions.h"

namespace gconv::schedule {
namespace {

std::string FormatView(const View& view, const Schedule& schedule) {
  // In the order of Space.
  constexpr std::array kSpaces = {"input ", "output ", "constant ", "arena+", "state "};
  const Buffer& buffer = schedule.buffers[view.buffer];
  return Format("{}{} as {}{}{}", kSpaces.at(static_cast<size_t>(buffer.space)), buffer.place,
                ToString(view.dtype, view.shape),
                IsContiguous(view.shape, view.strides) ? "" : " strides=" + ToString(view.strides),
                view.offset == 0 ? "" : Format(" offset={}", view.offset));
}

std::string FormatStep(const Step& step, const Schedule& schedule) {
  std::string text;
  std::vector<std::string> inputs;
  for (const View& view : step.inputs) {
    inputs.push_back(Format("in{}", inputs.size()));
    text += Format("  {} = {}\n", inputs.back(), FormatView(view, schedule));
  }
  int next_value = 0;
  const auto define = [&](DType dtype, const prim::Op& op, std::span<const std::string> operands) {
    text += Format("  %{}: {} = {}\n", next_value, DTypeName(dtype),
                   prim::FormatCall(op, {operands.begin(), operands.end()}));
    return Format("%{}", next_value++);
  };

  // Loads and literals get no lines, and are spelled where they are used.
  std::vector<std::string> values;
  const auto* fused = std::get_if<Elementwise>(&step.kernel);
  if (fused == nullptr) {
    // An epilogue loads the kernel's result as input 0.
    inputs[0] = define(step.epilogue.empty() ? step.output.dtype : DType::kFloat32,
                       PrimitiveOf(step), std::span(inputs).first(OperandsOf(step).size()));
  }
  for (const auto& [action, dtype] : fused != nullptr ? fused->program : step.epilogue) {
    if (const auto* apply = std::get_if<Apply>(&action)) {
      const auto operands =
          MapTo<std::string>(OperandsOf(*apply), [&](size_t operand) { return values[operand]; });
      values.push_back(define(dtype, prim::Elementwise{apply->op}, operands));
    } else if (const auto* load = std::get_if<Load>(&action)) {
      values.push_back(inputs[load->input]);
    } else {
      values.push_back(prim::FormatScalar(dtype, std::get<Literal>(action).bytes.data()));
    }
  }
  return text + Format("  store {} to {}\n", values.empty() ? inputs[0] : values.back(),
                       FormatView(step.output, schedule));
}

}  // namespace

std::string ToText(const Schedule& schedule) {
  std::string text = Format("arena: {} bytes\n", schedule.arena_size);
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    const Step& step = schedule.steps[i];
    text += Format("step {}:{}{}\n{}", i, step.label.empty() ? "" : "  # ", step.label,
                   FormatStep(step, schedule));
  }
  return text;
}

}  // namespace gconv::schedule
