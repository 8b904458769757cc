#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "backends/cpu/constants.h"
#include "backends/cpu/task.h"
#include "backends/cpu/undo_log.h"
#include "base/cancellation.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/parallel.h"
#include "base/profiler.h"
#include "prim/elementwise.h"
#include "schedule/epilogues.h"
#include "schedule/instructions.h"
#include "schedule/memory.h"

namespace gconv::cpu {
namespace {

using schedule::Memory;
using schedule::Space;

// What a backend's executables share.
struct Resources {
  WeightMemory weight_memory;
  schedule::ConstantCache<Constant> constants;
  schedule::MemoryPool pool{Allocate};
  schedule::Scratch arena{pool};
  UndoLog undo_log;
};

// `weights` are the constants that the task reads itself.
Task MakeTask(const schedule::Step& step, std::span<Constant* const> weights) {
  if (HasNarrowWeight(step)) {
    return MakeNarrowMatMul(step, weights);
  }
  Constant* const weight = weights.empty() ? nullptr : weights[0];
  const DType dtype = step.inputs.empty() ? step.output.dtype : step.inputs[0].dtype;
  const bool f32 = dtype == DType::kFloat32;
  const bool wide = f32 || dtype == DType::kFloat64;
  const auto is_half = [](const schedule::View& view) {
    return prim::expr::IsHalfPrecision(view.dtype);
  };
  const auto has_half_mask = [&] {
    return std::any_of(step.inputs.begin() + prim::Attention::kFirstMask, step.inputs.end(),
                       is_half);
  };
  // An empty task means that no optimised kernel takes the step.
  const Overloaded optimised = {
      [&](const schedule::Elementwise& op) { return MakeElementwise(step, op); },
      [&](const prim::Gather&) { return weight ? MakeLookup(step, *weight) : MakeGather(step); },
      [&](const prim::Reduce& op) {
        return f32 && op.kind != prim::Reduction::kProduct ? MakeReduce(step, op) : Task();
      },
      [&](const prim::Scatter& op) { return MakeScatter(step, op); },
      [&](const prim::Softmax& op) { return f32 ? MakeSoftmax(step, op) : Task(); },
      [&](const prim::Norm& op) { return f32 ? MakeNorm(step, op) : Task(); },
      [&](const prim::Attention&) {
        return f32 && !has_half_mask() ? MakeAttention(step) : Task();
      },
      [&](const prim::Pool& op) { return is_half(step.output) ? Task() : MakePool(step, op); },
      [&](const prim::MatMul&) { return wide ? MakeMatMul(step, weight) : Task(); },
      [&](const prim::Conv& op) { return wide ? MakeConv(step, op, weight) : Task(); },
      [&](const prim::Scan& op) {
        const bool fast = op.kind == prim::Reduction::kSum && (f32 || dtype == DType::kInt64);
        return fast ? MakeRunningSum(step) : Task();
      },
      [&](const prim::ArgReduce& op) { return f32 ? MakeArgReduce(step, op) : Task(); },
      [&](const prim::ArgSort& op) { return f32 ? MakeArgSort(step, op) : Task(); },
      [](const auto& /*has_narrow_weight*/) { return Task(); }};
  Task task = std::visit(optimised, step.kernel);
  return task ? std::move(task) : MakeReference(step);
}

// Whether this input is where the step would have its weight. Kernels read such an input at any
// alignment, so that a large weight need not be copied.
bool IsWeightInput(const schedule::Step& step, size_t input) {
  return IsMatMulOrConv(step) ? input >= 1 && input <= CountWeightInputs(step)
                              : input == 0 && std::holds_alternative<prim::Gather>(step.kernel);
}

// Whether the step's task would pack its weight, if that were a constant.
bool PacksWeight(const schedule::Step& step) {
  if (!schedule::IsAnyOf<prim::MatMul, prim::Conv>(step)) {
    return HasNarrowWeight(step);
  }
  const DType dtype = step.inputs[0].dtype;
  // A weight that is broadcast across a batch would be copied once for each matrix.
  const bool repeated = std::holds_alternative<prim::MatMul>(step.kernel) &&
                        step.output.shape[0] != 1 && step.inputs[1].strides[0] == 0;
  return (dtype == DType::kFloat32 || dtype == DType::kFloat64) && !repeated;
}

class Executable final : public schedule::Executable {
 public:
  Executable(schedule::Schedule schedule, Resources& resources)
      : schedule_(std::move(schedule)), resources_(resources) {
    constants_ = resources_.constants.Share(schedule_.constants, [&](const Storage& source) {
      return Constant(source, resources.weight_memory);
    });
    for (const schedule::Step& step : schedule_.steps) {
      weights_.push_back(WeightsOf(step));
      tasks_.push_back(MakeTask(step, weights_.back()));
    }
    LoadConstants();
  }

  std::vector<Memory> Run(std::span<const Memory> inputs) override {
    try {
      std::vector<Memory> outputs = RunSteps(inputs);
      resources_.undo_log.Clear();
      return outputs;
    } catch (...) {
      resources_.undo_log.Undo();
      resources_.undo_log.Clear();
      throw;
    }
  }

  bool wrote_state() const override { return false; }

 private:
  std::vector<Memory> RunSteps(std::span<const Memory> inputs) {
    if (++runs_ == 2) {
      PackLargeWeights();
    }
    auto* arena = static_cast<std::byte*>(resources_.arena.Reserve(schedule_.arena_size));
    std::vector<Memory> outputs;
    outputs.reserve(schedule_.output_sizes.size());
    outputs_.clear();
    for (const size_t size : schedule_.output_sizes) {
      schedule::Block block = resources_.pool.Take(size);
      outputs_.push_back(static_cast<std::byte*>(block.get()));
      outputs.emplace_back(std::move(block));
    }
    const auto writable = [&](const schedule::View& view) {
      const schedule::Buffer& buffer = schedule_.buffers[view.buffer];
      if (buffer.space == Space::kState) {
        return static_cast<std::byte*>(const_cast<void*>(inputs[buffer.place].get()));
      }
      return buffer.space == Space::kArena ? arena + buffer.place : outputs_[buffer.place];
    };
    const auto readable = [&](const schedule::Step& step, size_t input) -> const std::byte* {
      const schedule::View& view = step.inputs[input];
      if (Constant* constant = ConstantOf(view)) {
        return IsWeightInput(step, input) ? constant->Unaligned() : constant->Aligned();
      }
      const schedule::Buffer& buffer = schedule_.buffers[view.buffer];
      return buffer.space == Space::kInput
                 ? static_cast<const std::byte*>(inputs[buffer.place].get())
                 : writable(view);
    };
    const auto offset = [](const schedule::View& view) {
      return view.offset * ByteWidth(view.dtype);
    };

    for (size_t i = 0; i < tasks_.size(); ++i) {
      ThrowIfCancelled();
      const schedule::Step& step = schedule_.steps[i];
      const ProfileSpan span("step", step.label);
      addresses_.clear();
      for (size_t input = 0; input < step.inputs.size(); ++input) {
        addresses_.push_back(TaskReadsItself(i, input)
                                 ? nullptr
                                 : readable(step, input) + offset(step.inputs[input]));
      }
      std::byte* const output = writable(step.output) + offset(step.output);
      if (schedule_.buffers[step.output.buffer].space == Space::kState) {
        resources_.undo_log.Record(step, addresses_[0], output);
      }
      WithContext(step.label, [&] { tasks_[i](addresses_, output); });
    }
    resources_.weight_memory.FreeScratch();
    return outputs;
  }

  std::vector<Constant*> WeightsOf(const schedule::Step& step) const {
    std::vector<Constant*> weights;
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      if (IsWeightInput(step, input)) {
        weights.push_back(ConstantOf(step.inputs[input]));
      }
    }
    const bool reads_itself =
        (PacksWeight(step) || IsLookup(step)) && std::ranges::count(weights, nullptr) == 0;
    return reads_itself ? weights : std::vector<Constant*>();
  }

  // Loads the constants that are used unpacked, each on one thread. A very large one waits for its
  // first use, when all threads load it together.
  void LoadConstants() const {
    const ProfileSpan span("load", "weights");
    constexpr size_t kLarge = size_t{16} << 20;
    std::vector<bool> needed(constants_.size());
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      const std::vector<schedule::View>& views = schedule_.steps[i].inputs;
      for (size_t input = 0; input < views.size(); ++input) {
        if (ConstantOf(views[input]) != nullptr && !TaskReadsItself(i, input)) {
          needed[schedule_.buffers[views[input].buffer].place] = true;
        }
      }
    }
    ParallelJobs(std::ssize(needed), [&](int64_t job) {
      if (needed[job] && schedule_.constants[job].size() < kLarge) {
        schedule_.constants[job].bytes();
      }
    });
  }

  // A weight is in memory twice while it is packed, so packing the largest first lowers the peak.
  void PackLargeWeights() const {
    constexpr size_t kLarge = size_t{4} << 20;
    std::vector<Constant*> weights;
    for (const std::vector<Constant*>& parts : weights_) {
      if (!parts.empty() && parts[0]->size() >= kLarge) {
        weights.push_back(parts[0]);
      }
    }
    std::ranges::sort(weights, std::greater(), &Constant::size);
    for (Constant* weight : weights) {
      weight->PackReusedViews();
      resources_.weight_memory.FreeScratch();
    }
  }

  bool TaskReadsItself(size_t step, size_t input) const {
    return !weights_[step].empty() && IsWeightInput(schedule_.steps[step], input);
  }

  Constant* ConstantOf(const schedule::View& view) const {
    const schedule::Buffer& buffer = schedule_.buffers[view.buffer];
    return buffer.space == Space::kConstant ? constants_[buffer.place].get() : nullptr;
  }

  schedule::Schedule schedule_;
  Resources& resources_;
  std::vector<std::shared_ptr<Constant>> constants_;
  // For each step, the constants that its task reads itself.
  std::vector<std::vector<Constant*>> weights_;
  std::vector<Task> tasks_;
  int64_t runs_ = 0;
  // These belong to one run, and are members only so that the next run allocates nothing.
  std::vector<const std::byte*> addresses_;
  std::vector<std::byte*> outputs_;
};

// An epilogue runs on f32. After an integer kernel it may also store bytes.
bool TakesEpilogue(const schedule::Step& step) {
  const DType dtype = step.output.dtype;
  const bool stores_levels = schedule::IsAnyOf<prim::IntegerMatMul, prim::IntegerConv>(step) &&
                             (dtype == DType::kUInt8 || dtype == DType::kInt8);
  return IsMatMulOrConv(step) && ResultType(step) == DType::kFloat32 &&
         (dtype == DType::kFloat32 || stores_levels);
}

class Backend final : public schedule::Backend {
 public:
  // Weights are not derived: the first run reads them as stored, and a copy would cost more than it
  // saves.
  schedule::Preferences preferences() const override {
    return {.derived_weights = false, .takes_epilogue = TakesEpilogue, .column_reductions = true};
  }

  // It computes in f32, but reads weights, keys and values as narrow as they are.
  bool Supports(const prim::Op& op, std::span<const DType> operands) const override {
    if (prim::IsAnyOf<prim::MatMul, prim::Attention>(op)) {
      const size_t read_narrow = prim::IsAnyOf<prim::MatMul>(op) ? 2 : prim::Attention::kFirstMask;
      return operands[0] == DType::kFloat32 &&
             std::ranges::none_of(operands.subspan(read_narrow), prim::expr::IsHalfPrecision);
    }
    return prim::IsAnyOf<prim::QuantizedMatMul, prim::IntegerMatMul, prim::IntegerConv>(op);
  }

  Memory Upload(const Storage& bytes) override {
    const auto owner = std::make_shared<Storage>(Aligned(bytes));
    return {owner, owner->bytes().data()};
  }

  Storage Download(const Memory& memory, size_t size) override {
    return Storage({static_cast<const std::byte*>(memory.get()), size}, memory);
  }

  std::unique_ptr<schedule::Executable> Compile(schedule::Schedule schedule) override {
    return std::make_unique<Executable>(std::move(schedule), resources_);
  }

 private:
  Resources resources_;
};

}  // namespace

std::unique_ptr<schedule::Backend> MakeBackend() {
  return std::make_unique<Backend>();
}

}  // namespace gconv::cpu
