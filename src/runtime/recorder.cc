#include "runtime/recorder.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace gconv::runtime {
namespace {

// Keeps each schedule. It computes, on the CPU, only when the host asks for elements, as it must to
// plan what follows a branch or a size that depends on data.
class Recorder final : public schedule::Backend {
 public:
  Recorder(std::vector<schedule::Schedule>& schedules, prim::Supports supports,
           std::unique_ptr<schedule::Backend> cpu)
      : schedules_(schedules), supports_(std::move(supports)), cpu_(std::move(cpu)) {}

  bool Supports(const prim::Op& op, std::span<const DType> operands) const override {
    return supports_(op, operands);
  }

  schedule::Memory Upload(const Storage& bytes) override {
    return std::make_shared<Cell>(cpu_->Upload(bytes));
  }

  Storage Download(const schedule::Memory& memory, size_t size) override {
    for (; !deferred_.empty(); deferred_.pop()) {
      deferred_.front()();
    }
    return cpu_->Download(Open(memory), size);
  }

  std::unique_ptr<schedule::Executable> Compile(schedule::Schedule schedule) override {
    schedules_.push_back(std::move(schedule));
    executables_.emplace_back();
    return std::make_unique<Deferring>(*this, schedules_.size() - 1);
  }

 private:
  // This backend's memory is a cell, which holds the CPU's once it has been computed.
  using Cell = schedule::Memory;

  class Deferring final : public schedule::Executable {
   public:
    Deferring(Recorder& recorder, size_t number) : recorder_(recorder), number_(number) {}

    std::vector<schedule::Memory> Run(std::span<const schedule::Memory> inputs) override {
      return recorder_.Defer(number_, {inputs.begin(), inputs.end()});
    }

    bool wrote_state() const override { return false; }

   private:
    Recorder& recorder_;
    size_t number_;
  };

  static schedule::Memory Open(const schedule::Memory& cell) {
    return cell != nullptr ? *static_cast<const Cell*>(cell.get()) : nullptr;
  }

  std::vector<schedule::Memory> Defer(size_t number, std::vector<schedule::Memory> inputs) {
    std::vector<std::shared_ptr<Cell>> outputs(schedules_[number].output_sizes.size());
    std::ranges::generate(outputs, [] { return std::make_shared<Cell>(); });
    deferred_.emplace([this, number, inputs = std::move(inputs), outputs]() mutable {
      if (executables_[number] == nullptr) {
        executables_[number] = cpu_->Compile(schedules_[number]);
      }
      std::ranges::transform(inputs, inputs.begin(), Open);
      const std::vector<schedule::Memory> results = executables_[number]->Run(inputs);
      for (size_t i = 0; i < results.size(); ++i) {
        *outputs[i] = results[i];
      }
    });
    return {outputs.begin(), outputs.end()};
  }

  std::vector<schedule::Schedule>& schedules_;
  prim::Supports supports_;
  std::unique_ptr<schedule::Backend> cpu_;
  std::vector<std::unique_ptr<schedule::Executable>> executables_;  // Null until they run.
  std::queue<std::function<void()>> deferred_;
};

}  // namespace

std::vector<schedule::Schedule> RecordSchedules(const Runnable& runnable, const NamedArrays& inputs,
                                                prim::Supports supports,
                                                std::unique_ptr<schedule::Backend> cpu) {
  std::vector<schedule::Schedule> schedules;
  Recorder recorder(schedules, std::move(supports), std::move(cpu));
  Runner runner(runnable, recorder);
  State state;
  runner.DryRun(inputs, state);
  if (!runnable.written.empty()) {
    runner.DryRun(inputs, state);  // A buffer that was a constant is now an input.
  }
  return schedules;
}

}  // namespace gconv::runtime
