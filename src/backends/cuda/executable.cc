#include "backends/cuda/executable.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "backends/cuda/command.h"
#include "backends/cuda/replay.h"
#include "backends/cuda/step_timer.h"
#include "backends/cuda/tuning.h"
#include "base/error.h"
#include "base/profiler.h"
#include "base/ranges.h"
#include "schedule/instructions.h"

namespace gconv::cuda {
namespace {

size_t SizeOf(const schedule::View& view) {
  return ByteCount(view.dtype, ElementCount(view.shape));
}

std::vector<Address> AddressesOf(std::span<const schedule::Memory> memories) {
  std::vector<Address> addresses(memories.size());
  std::ranges::transform(memories, addresses.begin(),
                         [](const schedule::Memory& memory) { return AddressOf(memory); });
  return addresses;
}

class CudaExecutable final : public schedule::Executable {
 public:
  CudaExecutable(schedule::Schedule schedule, Constants constants, Resources& resources)
      : schedule_(std::move(schedule)),
        resources_(resources),
        device_(*resources.device),
        constants_(std::move(constants)),
        replay_(schedule_, resources) {
    for (const schedule::Step& step : schedule_.steps) {
      commands_.push_back(WithContext(step.label, [&] { return Prepare(step, resources); }));
      upgradable_operations_ += commands_.back().operations;
    }
    if (std::ranges::any_of(commands_, &Command::can_fail)) {
      fault_ = resources.pool.TakeFresh(sizeof(Fault));
    }
    PackConstants();
    Assess();
  }
  CudaExecutable(const CudaExecutable&) = delete;
  CudaExecutable& operator=(const CudaExecutable&) = delete;

  // The last run may still be using the constants and the libraries' plans.
  ~CudaExecutable() override {
    const Device::Scope scope(device_, std::nothrow);
    Driver().synchronize.Unchecked(device_.stream());
    commands_.clear();  // cuDNN's plans go while the context is current.
  }

  // Waits for the device only if a step can raise a runtime error, or to profile.
  std::vector<schedule::Memory> Run(std::span<const schedule::Memory> inputs) override {
    const Device::Scope scope(device_);
    failed_step_ = 0;
    UpgradeIfDue();
    auto outputs = MapTo<schedule::Memory>(schedule_.output_sizes,
                                           [&](size_t size) { return resources_.pool.Take(size); });
    Placement placement = {.inputs = AddressesOf(inputs),
                           .outputs = AddressesOf(outputs),
                           .arena = AddressOf(resources_.arena.Reserve(schedule_.arena_size)),
                           .workspace = AddressOf(resources_.workspace.Reserve(workspace_size_))};
    ClearFault();
    replay_.Observe(placement);
    failed_step_ = commands_.size();
    if (IsProfiling()) {
      StepTimer timer(device_);
      LaunchPlainly(placement, &timer);
      timer.Report();
    } else if (!Replay(placement)) {
      LaunchPlainly(placement);
    }
    warm_ = true;
    ++runs_;
    CheckFault();
    return outputs;
  }

  bool wrote_state() const override { return FirstWriteToState(schedule_) < failed_step_; }

 private:
  // A constant weight is packed once, for all executables. Any other weight is packed on each run,
  // into the workspace after its command's part.
  void PackConstants() {
    std::erase_if(resources_.packed_weights,
                  [](const auto& entry) { return entry.second.expired(); });
    packed_weights_.resize(commands_.size());
    for (size_t i = 0; i < commands_.size(); ++i) {
      const auto& inputs = schedule_.steps[i].inputs;
      if (commands_[i].pack_weight &&
          schedule_.buffers[inputs[1].buffer].space == schedule::Space::kConstant) {
        packed_weights_[i] = PackConstant(inputs[1], commands_[i]);
      }
    }
  }

  // Finds what the commands need together.
  void Assess() {
    for (size_t i = 0; i < commands_.size(); ++i) {
      size_t size = commands_[i].workspace_size;
      if (commands_[i].pack_weight && packed_weights_[i] == nullptr) {
        size = Aligned(size) + SizeOf(schedule_.steps[i].inputs[1]);
      }
      workspace_size_ = std::max(workspace_size_, size);
    }
    calls_library_ = std::ranges::any_of(commands_, &Command::calls_library);
  }

  void Replace(size_t i, Command command) {
    device_.Synchronize();  // Queued work may use the old command's plan.
    command.pack_weight = commands_[i].pack_weight;
    commands_[i] = std::move(command);
    replay_.DropGraph();
    Assess();
  }

  void UpgradeIfDue() {
    const double done = static_cast<double>(runs_) * upgradable_operations_;
    if (done == 0 || done < 1e9 * static_cast<double>(tuning::kUpgradeAfter())) {
      return;
    }
    upgradable_operations_ = 0;
    warm_ = false;
    for (size_t i = 0; i < commands_.size(); ++i) {
      if (auto faster = commands_[i].upgrade ? commands_[i].upgrade() : std::nullopt) {
        Replace(i, OrElse(std::move(faster), [slower = commands_[i]] { return slower; }));
      }
    }
  }

  bool Replay(const Placement& placement) {
    return warm_ && (!calls_library_ || resources_.options.capture) &&
           replay_.Run(placement, calls_library_ ? CaptureGraph : BuildGraph,
                       [&](const Placement& fixed) { EnqueueAll(fixed); });
  }

  void EnqueueAll(const Placement& placement) const {
    for (size_t i = 0; i < commands_.size(); ++i) {
      EnqueueStep(i, placement);
    }
  }

  schedule::Memory PackConstant(const schedule::View& view, const Command& command) {
    const Address source = Locate(view, {});
    std::weak_ptr<const void>& shared = resources_.packed_weights[{source, view.dtype, view.shape}];
    schedule::Memory copy = shared.lock();
    if (copy == nullptr) {
      copy = resources_.pool.TakeFresh(SizeOf(view));
      command.pack_weight({{source}, AddressOf(copy)});
      shared = copy;
    }
    return copy;
  }

  Address Locate(const schedule::Buffer& buffer, const Placement& placement) const {
    switch (buffer.space) {
      case schedule::Space::kInput:
      case schedule::Space::kState:
        return placement.inputs[buffer.place];
      case schedule::Space::kOutput:
        return placement.outputs[buffer.place];
      case schedule::Space::kConstant:
        return AddressOf(*constants_[buffer.place]);
      case schedule::Space::kArena:
        break;
    }
    return placement.arena + buffer.place;
  }

  Address Locate(const schedule::View& view, const Placement& placement) const {
    return Advance(Locate(schedule_.buffers[view.buffer], placement), view.dtype, view.offset);
  }

  void LaunchPlainly(Placement& placement, StepTimer* timer = nullptr) {
    for (size_t i = 0; i < commands_.size(); ++i) {
      const std::string& label = schedule_.steps[i].label;
      WithContext(label, [&] { EnqueueOrSucceed(i, placement); });
      if (timer != nullptr) {
        timer->EndStep(label);
      }
    }
  }

  void EnqueueOrSucceed(size_t i, Placement& placement) {
    while (true) {
      try {
        EnqueueStep(i, placement);
        return;
      } catch (const Error&) {
        if (!commands_[i].successor) {
          throw;
        }
      }
      Replace(i, commands_[i].successor());
      placement.workspace = AddressOf(resources_.workspace.Reserve(workspace_size_));
    }
  }

  void EnqueueStep(size_t i, const Placement& placement) const {
    const schedule::Step& step = schedule_.steps[i];
    const Command& command = commands_[i];
    Operands operands = {.output = Locate(step.output, placement),
                         .workspace = placement.workspace,
                         .fault = AddressOf(fault_),
                         .step = static_cast<int64_t>(i)};
    for (const schedule::View& input : step.inputs) {
      operands.inputs.push_back(Locate(input, placement));
    }
    if (command.pack_weight) {
      Address& input = operands.inputs[1];
      Address copy = AddressOf(packed_weights_[i]);
      if (copy == 0) {
        copy = placement.workspace + Aligned(command.workspace_size);
        command.pack_weight({{input}, copy});
      }
      input = copy;
    }
    command.enqueue(operands);
  }

  void ClearFault() {
    if (fault_ != nullptr && !std::exchange(fault_is_clear_, false)) {
      device_.Fill(AddressOf(fault_), 0, sizeof(Fault));
    }
  }

  void CheckFault() {
    if (fault_ == nullptr) {
      return;
    }
    Fault fault = {};
    device_.Read(AddressOf(fault_), std::as_writable_bytes(std::span(&fault, 1)));
    if (fault.raised != 0) {
      failed_step_ = fault.step;
      WithContext(schedule_.steps.at(fault.step).label, [&] {
        prim::ThrowRuntimeError(static_cast<prim::ElementwiseOp>(fault.op), fault.first,
                                fault.second);
      });
    }
    fault_is_clear_ = true;
  }

  schedule::Schedule schedule_;
  Resources& resources_;
  const Device& device_;
  std::vector<Command> commands_;  // One for each step.
  Constants constants_;
  std::vector<schedule::Memory> packed_weights_;  // For each step, its packed constant or null.
  size_t workspace_size_ = 0;
  bool calls_library_ = false;
  double upgradable_operations_ = 0;  // In each run.
  int64_t runs_ = 0;
  schedule::Memory fault_;  // Null if no step can raise a runtime error.
  bool fault_is_clear_ = false;
  size_t failed_step_ = 0;  // No scatter from here on was made in the last run.
  // The first run is no graph: commands load their kernels or fail in it, and it may be the only
  // one.
  bool warm_ = false;
  GraphReplay replay_;
};

}  // namespace

std::unique_ptr<schedule::Executable> MakeExecutable(schedule::Schedule schedule,
                                                     Constants constants, Resources& resources) {
  return std::make_unique<CudaExecutable>(std::move(schedule), std::move(constants), resources);
}

}  // namespace gconv::cuda
