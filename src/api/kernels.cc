// Module::WithKernels.

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <utility>

#include "api/internals.h"
#include "api/runner.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"

namespace gconv {
namespace {

// Keeps each schedule. It computes, on the CPU, only when the host asks for elements, as it must to
// plan what follows a branch or a size that depends on data. Most models are thus never run.
class Recorder final : public schedule::Backend {
 public:
  explicit Recorder(std::vector<schedule::Schedule>& schedules) : schedules_(schedules) {}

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
  std::unique_ptr<schedule::Backend> cpu_ = cpu::MakeBackend();
  std::vector<std::unique_ptr<schedule::Executable>>
      executables_;  // For each schedule, once it runs.
  std::queue<std::function<void()>> deferred_;
};

std::vector<schedule::Schedule> SchedulesOf(const Module& module, const NamedTensors& inputs) {
  std::vector<schedule::Schedule> schedules;
  const Runnable runnable(module);
  Runner runner(runnable, std::make_unique<Recorder>(schedules));
  runner.Rehearse(inputs);
  if (!runnable.written.empty()) {
    runner.Rehearse(inputs);  // A buffer that was a constant is now an input.
  }
  return schedules;
}

// Only tensors and kernels refer to storages.
void DropUnusedStorages(ir::Module& module) {
  std::vector<ir::StorageId*> references;
  for (ir::Tensor& tensor : module.state.tensors) {
    if (tensor.storage) {
      references.push_back(&*tensor.storage);
    }
  }
  for (ir::Kernel& kernel : module.kernels) {
    references.push_back(&kernel.code);
  }
  std::map<ir::StorageId, ir::StorageId> renumbered;
  for (const ir::StorageId* id : references) {
    renumbered[*id];
  }
  const auto storages = std::exchange(module.state.storages, {});
  for (auto& [before, after] : renumbered) {
    after = module.state.storages.Add(storages[before]);
  }
  for (ir::StorageId* id : references) {
    *id = renumbered.at(*id);
  }
}

}  // namespace

Module Module::WithKernels(const std::string& architecture, const NamedTensors& inputs) const {
  return Guarded([&] {
    // A wrong architecture or a missing NVRTC is reported before the model is planned.
    cuda::Precompile({}, architecture);
    Impl copy = *impl_;
    ir::Module& module = copy.module;
    std::erase_if(module.kernels,
                  [&](const ir::Kernel& kernel) { return kernel.architecture == architecture; });
    DropUnusedStorages(module);
    for (const cuda::StoredKernel& kernel :
         cuda::Precompile(SchedulesOf(*this, inputs), architecture)) {
      module.kernels.push_back({kernel.key, architecture, module.state.storages.Add(kernel.cubin)});
    }
    return Module(std::make_shared<const Impl>(std::move(copy)));
  });
}

}  // namespace gconv
