#include "schedule/epilogues.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "schedule/instructions.h"
#include "schedule/view.h"

namespace gconv::schedule {
namespace {

struct Usage {
  std::optional<size_t> last_writer;
  size_t reads = 0;
};

bool CanFail(const Instruction& instruction) {
  const auto* apply = std::get_if<Apply>(&instruction.action);
  return apply != nullptr && CanFail(apply->op, instruction.dtype);
}

class Fuser {
 public:
  Fuser(Schedule& schedule, bool (*accepts)(const Step&))
      : schedule_(schedule), accepts_(accepts), usage_(schedule.buffers.size()) {
    for (const Step& step : schedule.steps) {
      for (const View& input : step.inputs) {
        ++usage_[input.buffer].reads;
      }
    }
  }

  void Run() {
    std::vector<Step> steps = std::exchange(schedule_.steps, {});
    for (Step& step : steps) {
      const std::optional<size_t> producer = Fuse(step);
      usage_[step.output.buffer].last_writer = producer.value_or(schedule_.steps.size());
      if (!producer) {
        schedule_.steps.push_back(std::move(step));
      }
    }
  }

 private:
  bool CoversBuffer(const View& view) const {
    return IsContiguous(view.shape, view.strides) &&
           std::cmp_equal(schedule_.buffers[view.buffer].size,
                          ByteCount(view.dtype, ElementCount(view.shape)));
  }

  // Returns the index of the step that absorbed this one, if any did.
  std::optional<size_t> Fuse(const Step& step) {
    const auto* kernel = std::get_if<Elementwise>(&step.kernel);
    if (kernel == nullptr || step.inputs.empty() || !CoversBuffer(step.output) ||
        std::ranges::any_of(kernel->program, CanFail)) {
      return std::nullopt;
    }
    // The step can only join the producer of its latest input, since all its inputs must exist by
    // then.
    const auto last = std::ranges::max_element(
        step.inputs, {}, [&](const View& view) { return usage_[view.buffer].last_writer; });
    const Usage& usage = usage_[last->buffer];
    if (!usage.last_writer || usage.reads > 1 || !CoversBuffer(*last) ||
        schedule_.buffers[last->buffer].space != Space::kArena) {
      return std::nullopt;
    }
    Step& producer = schedule_.steps[*usage.last_writer];
    if (!(IsMatMulOrConv(producer) || IsAnyOf<prim::Reduce>(producer)) ||
        producer.output.dtype != last->dtype || !producer.epilogue.empty()) {
      return std::nullopt;
    }
    Step fused = producer;
    if (!Attach(step, last - step.inputs.begin(), fused) || !accepts_(fused)) {
      return std::nullopt;
    }
    producer = std::move(fused);
    return usage.last_writer;
  }

  static bool Attach(const Step& step, size_t result, Step& producer) {
    const Shape shape = ResultMatrix(producer).shape;
    std::vector<View> inputs = producer.inputs;
    std::vector<size_t> moved;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      std::optional<View> matrix = Reshaped(step.inputs[i], shape);
      if (!matrix) {
        return false;
      }
      moved.push_back(i == result ? 0 : inputs.size());
      if (i != result) {
        inputs.push_back(*std::move(matrix));
      }
    }
    producer.epilogue_inputs = inputs.size() - producer.inputs.size();
    producer.inputs = std::move(inputs);
    producer.output.dtype = step.output.dtype;
    producer.output.buffer = step.output.buffer;
    producer.epilogue = std::get<Elementwise>(step.kernel).program;
    for (Instruction& instruction : producer.epilogue) {
      if (auto* load = std::get_if<Load>(&instruction.action)) {
        load->input = moved[load->input];
      }
    }
    return true;
  }

  Schedule& schedule_;
  bool (*accepts_)(const Step&);
  std::vector<Usage> usage_;
};

}  // namespace

void FuseEpilogues(Schedule& schedule, bool (*accepts)(const Step& fused)) {
  Fuser(schedule, accepts).Run();
}

DType ResultType(const Step& step) {
  const auto load = std::ranges::find_if(step.epilogue, [](const Instruction& instruction) {
    return instruction.action == decltype(instruction.action)(Load{0});
  });
  return load != step.epilogue.end() ? load->dtype : step.output.dtype;
}

View ResultMatrix(const Step& step) {
  const View& output = step.output;
  const int64_t columns =
      IsAnyOf<prim::Conv, prim::IntegerConv>(step) ? output.shape[1] : output.shape.back();
  return {
      output.buffer, output.dtype, {ElementCount(output.shape) / columns, columns}, {columns, 1}};
}

}  // namespace gconv::schedule
