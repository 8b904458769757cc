#include "backends/cuda/epilogue.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cuda/convolution.h"
#include "backends/cuda/matmul.h"
#include "base/elements.h"
#include "base/error.h"
#include "schedule/epilogues.h"
#include "schedule/instructions.h"

namespace gconv::cuda {

bool TakesEpilogue(const schedule::Step& step) {
  if (schedule::IsAnyOf<prim::Reduce>(step)) {
    return true;
  }
  return schedule::IsAnyOf<prim::Conv>(step) ? ConvolutionTakesEpilogue(step)
                                             : MatMulTakesEpilogue(step);
}

schedule::Step CoreOf(schedule::Step step) {
  step.inputs.resize(step.inputs.size() - std::exchange(step.epilogue_inputs, 0));
  step.epilogue.clear();
  return step;
}

schedule::Step EpilogueOf(const schedule::Step& step) {
  const size_t operands = OperandsOf(step).size();
  schedule::View result = ResultMatrix(step);
  schedule::Step epilogue = {.inputs = {result}, .output = result, .label = step.label};
  epilogue.inputs[0].dtype = ResultType(step);
  std::ranges::copy(std::span(step.inputs).subspan(operands), std::back_inserter(epilogue.inputs));
  std::vector<schedule::Instruction> program = step.epilogue;
  for (schedule::Instruction& instruction : program) {
    if (auto* load = std::get_if<schedule::Load>(&instruction.action); load && load->input > 0) {
      load->input -= operands - 1;
    }
  }
  if (program.empty()) {
    program.push_back({schedule::Load{0}, result.dtype});
  }
  epilogue.kernel = schedule::Elementwise{std::move(program)};
  return epilogue;
}

void LocateEpilogue(ElementwiseArguments& epilogue, size_t inputs, const Operands& operands) {
  const size_t first = operands.inputs.size() - inputs;
  for (size_t i = 0; i < inputs; ++i) {
    epilogue.inputs[i + 1].address = operands.inputs[first + i];
  }
  epilogue.output.address = operands.output;
}

// It runs in place, which is safe because a thread reads only the elements that it then writes.
Command ThenEpilogue(const Command& core, const schedule::Step& step, Resources& resources) {
  if (step.epilogue.empty()) {
    return core;
  }
  const auto finish = Prepare(EpilogueOf(step), resources).enqueue;
  const auto count = static_cast<ptrdiff_t>(step.epilogue_inputs);
  return Wrap(core, [=](Command command) {
    command.enqueue = [=, start = std::move(command.enqueue)](Operands operands) {
      start(operands);
      operands.inputs.erase(operands.inputs.begin() + 1, operands.inputs.end() - count);
      operands.inputs[0] = operands.output;
      finish(operands);
    };
    return command;
  });
}

Sources EpilogueSources(const schedule::Step& step) {
  return step.epilogue.empty() ? Sources() : Implement(EpilogueOf(step)).sources;
}

Command CheckedForNan(Command fused, const schedule::Step& step, const EpiloguePattern& pattern,
                      const std::string& kernel, Resources& resources) {
  if (pattern.activation != Activation::kRelu) {
    return fused;
  }
  const DType dtype = step.output.dtype;
  const int64_t columns = ResultMatrix(step).shape[1];
  const size_t size = ByteCount(dtype, columns);
  const size_t place = Aligned(fused.workspace_size);
  const Device& device = *resources.device;
  const auto probe = [=, &device, run = fused.enqueue](Operands operands) {
    const Address nans = operands.inputs[pattern.bias.value()] = operands.workspace + place;
    device.Fill(nans, 0xff, size);
    run(operands);
    const Storage row = Storage::Build(
        size, [&](std::span<std::byte> bytes) { device.Read(operands.output, bytes); });
    return std::ranges::all_of(ToVector<double>({dtype, {columns}, row}),
                               [](double x) { return std::isnan(x); });
  };
  std::optional<bool>& keeps_nan = resources.keeps_nan[Format("{} {}", kernel, DTypeName(dtype))];
  fused.workspace_size = place + size;
  fused.enqueue = [&keeps_nan, probe, run = std::move(fused.enqueue)](const Operands& operands) {
    if (!keeps_nan) {
      keeps_nan = probe(operands);
    }
    if (!*keeps_nan) {
      Fail(ErrorCode::kDevice, "the library's ReLU turns NaN into 0");
    }
    run(operands);
  };
  return fused;
}

}  // namespace gconv::cuda
