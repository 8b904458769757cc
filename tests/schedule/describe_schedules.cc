// Plans a model as for a GPU, without running it, and prints a line of JSON for each schedule.
// Usage: describe_schedules MODEL INPUTS...

#include <algorithm>
#include <exception>
#include <iostream>
#include <set>

#include "api/internals.h"
#include "backends/cuda/cuda_backend.h"
#include "converters/onnx/onnx.h"
#include "lower/lower.h"
#include "runtime/inputs.h"
#include "runtime/program.h"

namespace gconv {
namespace {

// The most bytes of the arena that any one step needs kept.
size_t LivePeak(const schedule::Schedule& schedule) {
  std::vector<std::optional<std::pair<size_t, size_t>>> lives(schedule.buffers.size());
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    std::vector<schedule::View> views = schedule.steps[i].inputs;
    views.push_back(schedule.steps[i].output);
    for (const schedule::View& view : views) {
      lives[view.buffer] = {lives[view.buffer] ? lives[view.buffer]->first : i, i};
    }
  }
  std::vector<size_t> live(schedule.steps.size());
  for (size_t buffer = 0; buffer < lives.size(); ++buffer) {
    if (lives[buffer] && schedule.buffers[buffer].space == schedule::Space::kArena) {
      for (size_t i = lives[buffer]->first; i <= lives[buffer]->second; ++i) {
        live[i] += schedule.buffers[buffer].size;
      }
    }
  }
  return std::ranges::max(live);
}

class Idle final : public schedule::Executable {
 public:
  explicit Idle(schedule::Schedule schedule) : schedule_(std::move(schedule)) {}

  std::vector<schedule::Memory> Run(std::span<const schedule::Memory>) override {
    return std::vector<schedule::Memory>(schedule_.output_sizes.size());
  }

  bool wrote_state() const override { return false; }

 private:
  schedule::Schedule schedule_;
};

class Describer final : public schedule::Backend {
 public:
  bool Supports(const prim::Op& op, std::span<const DType> operands) const override {
    return cuda::Supports(op, operands);
  }

  schedule::Memory Upload(const Storage&) override { return nullptr; }

  Storage Download(const schedule::Memory&, size_t) override {
    Fail(ErrorCode::kUnsupported, "the plan depends on results");
  }

  std::unique_ptr<schedule::Executable> Compile(schedule::Schedule schedule) override {
    size_t new_bytes = 0;
    for (const Storage& constant : schedule.constants) {
      new_bytes += constants_.insert(constant.id()).second ? constant.size() : 0;
    }
    const auto count = [&]<typename Kernel>(const Kernel&) {
      return std::ranges::count_if(schedule.steps, [](const schedule::Step& step) {
        return std::holds_alternative<Kernel>(step.kernel);
      });
    };
    std::cout << Format(R"({{"steps": {}, "attentions": {}, "softmaxes": {}, "norms": {}, )"
                        R"("arena": {}, "live": {}, "new_constant_bytes": {}}})",
                        schedule.steps.size(), count(prim::Attention{}), count(prim::Softmax{}),
                        count(prim::Norm{}), schedule.arena_size, LivePeak(schedule), new_bytes)
              << '\n';
    return std::make_unique<Idle>(std::move(schedule));
  }

 private:
  std::set<const void*> constants_;
};

void PlanEach(const std::vector<std::string>& arguments) {
  const Module module = Module::Load(arguments.at(0));
  const auto& source = Internals::Of(module);
  const auto runnable = std::make_shared<const ir::Module>(
      lower::NeedsLowering(source->module) ? lower::Lower(source->module).module : source->module);
  Describer describer;
  runtime::Program program(
      {runnable, {runtime::HostOperators(), {onnx::HasDefinition, onnx::Definition}}}, describer);
  for (const std::string& inputs : std::span(arguments).subspan(1)) {
    runtime::Slots slots;
    for (const std::optional<Array>& array :
         runtime::MatchInputs(source->main(), Internals::ArraysOf(module.LoadInputs(inputs)))) {
      slots.push_back(array ? std::optional(runtime::Slot(*array)) : std::nullopt);
    }
    program.Run(slots);
  }
}

}  // namespace
}  // namespace gconv

int main(int count, char** words) try {
  gconv::PlanEach({words + 1, words + count});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
