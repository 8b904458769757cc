#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/constants.h"
#include "backends/cpu/task.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/parallel.h"
#include "base/trace.h"
#include "plan/memory.h"
#include "prim/elementwise.h"

namespace gconv::cpu {
namespace {

using plan::Memory;
using plan::Space;

// What a backend's executables share.
struct Resources {
  WeightMemory weight_memory;
  plan::ConstantCache<Constant> constants;
  plan::Pool pool{Allocate};
  plan::Scratch arena{pool};
};

// Has the constants checked, a thread to each. A very large one waits for its first use, when it is
// shared among them all.
void Prefetch(std::span<const Storage> constants) {
  const TraceSpan span("load", "weights");
  constexpr size_t kLarge = size_t{64} << 20;
  ParallelJobs(std::ssize(constants), [&](int64_t job) {
    if (constants[job].size() < kLarge) {
      constants[job].bytes();
    }
  });
}

// `weight` is the constant that the step's WeightInput lies in, or null.
Task MakeTask(const plan::Step& step, Constant* weight) {
  const DType dtype = step.inputs.empty() ? step.output.dtype : step.inputs[0].dtype;
  const bool f32 = dtype == DType::kFloat32;
  const bool wide = f32 || dtype == DType::kFloat64;
  const bool narrow = std::ranges::any_of(
      step.inputs, [](const plan::View& view) { return prim::expr::IsNarrow(view.dtype); });
  return std::visit(
      Overloaded{
          [&](const plan::Elementwise& op) { return MakeElementwise(step, op); },
          [&](const prim::Gather&) { return MakeGather(step, weight); },
          [&](const prim::Reduce& op) {
            return f32 && op.kind != prim::Reduction::kProduct ? MakeReduce(step, op)
                                                               : MakePlain(step, op);
          },
          [&](const prim::Scatter& op) { return MakeScatter(step, op); },
          [&](const prim::Softmax& op) {
            return f32 ? MakeSoftmax(step, op) : MakePlain(step, op);
          },
          [&](const prim::Norm& op) { return f32 ? MakeNorm(step, op) : MakePlain(step, op); },
          [&](const prim::Attention& op) {
            return narrow ? MakePlain(step, op) : MakeAttention(step, op);
          },
          [&](const prim::Pool& op) { return narrow ? MakePlain(step, op) : MakePool(step, op); },
          [&](const prim::MatMul& op) {
            return wide ? MakeMatMul(step, weight) : MakePlain(step, op);
          },
          [&](const prim::Conv& op) {
            return wide ? MakeConv(step, op, weight) : MakePlain(step, op);
          },
          [&](const prim::Scan& op) {
            const bool quick = op.kind == prim::Reduction::kSum && (f32 || dtype == DType::kInt64);
            return quick ? MakeRunningSum(step) : MakePlain(step, op);
          },
          [&](const prim::ArgReduce& op) {
            return f32 ? MakeArgReduce(step, op) : MakePlain(step, op);
          },
          [&](const prim::ArgSort& op) {
            return f32 ? MakeArgSort(step, op) : MakePlain(step, op);
          }},
      step.kernel);
}

// The input that is apt to be a large weight. The step reads it at any alignment, so that it can
// stay where it lies.
std::optional<size_t> WeightInput(const plan::Step& step) {
  if (std::holds_alternative<prim::Gather>(step.kernel)) {
    return 0;
  }
  const bool product = std::holds_alternative<prim::MatMul>(step.kernel) ||
                       std::holds_alternative<prim::Conv>(step.kernel);
  return product ? std::optional<size_t>(1) : std::nullopt;
}

class Executable final : public plan::Executable {
 public:
  Executable(plan::Schedule schedule, Resources& resources)
      : schedule_(std::move(schedule)), resources_(resources) {
    Prefetch(schedule_.constants);
    constants_ = resources_.constants.Share(schedule_.constants, [&](const Storage& source) {
      return Constant(source, resources.weight_memory);
    });
    for (const plan::Step& step : schedule_.steps) {
      const std::optional<size_t> weight = WeightInput(step);
      tasks_.push_back(MakeTask(step, weight ? ConstantOf(step.inputs[*weight]) : nullptr));
    }
  }

  std::vector<Memory> Run(std::span<const Memory> inputs) override {
    auto* arena = static_cast<std::byte*>(resources_.arena.Reserve(schedule_.arena_size));
    std::vector<Memory> outputs;
    outputs.reserve(schedule_.output_sizes.size());
    outputs_.clear();
    for (const size_t size : schedule_.output_sizes) {
      plan::Block block = resources_.pool.Take(size);
      outputs_.push_back(static_cast<std::byte*>(block.get()));
      outputs.emplace_back(std::move(block));
    }
    const auto writable = [&](const plan::View& view) {
      const plan::Buffer& buffer = schedule_.buffers[view.buffer];
      return buffer.space == Space::kArena ? arena + buffer.place : outputs_[buffer.place];
    };
    const auto readable = [&](const plan::Step& step, size_t input) -> const std::byte* {
      const plan::View& view = step.inputs[input];
      if (Constant* constant = ConstantOf(view)) {
        return WeightInput(step) == input ? constant->unaligned() : constant->Aligned();
      }
      const plan::Buffer& buffer = schedule_.buffers[view.buffer];
      return buffer.space == Space::kInput
                 ? static_cast<const std::byte*>(inputs[buffer.place].get())
                 : writable(view);
    };
    const auto offset = [](const plan::View& view) { return view.offset * ByteWidth(view.dtype); };

    for (size_t i = 0; i < tasks_.size(); ++i) {
      const plan::Step& step = schedule_.steps[i];
      const TraceSpan span("step", step.label);
      addresses_.clear();
      for (size_t input = 0; input < step.inputs.size(); ++input) {
        addresses_.push_back(readable(step, input) + offset(step.inputs[input]));
      }
      WithContext(step.label,
                  [&] { tasks_[i](addresses_, writable(step.output) + offset(step.output)); });
    }
    return outputs;
  }

 private:
  Constant* ConstantOf(const plan::View& view) const {
    const plan::Buffer& buffer = schedule_.buffers[view.buffer];
    return buffer.space == Space::kConstant ? constants_[buffer.place].get() : nullptr;
  }

  plan::Schedule schedule_;
  Resources& resources_;
  std::vector<std::shared_ptr<Constant>> constants_;
  std::vector<Task> tasks_;
  // Of one run, and kept only so that the next allocates nothing.
  std::vector<const std::byte*> addresses_;
  std::vector<std::byte*> outputs_;
};

class Backend final : public plan::Backend {
 public:
  // The first run reads the weights where they lie, and a copy would take longer than it saves.
  plan::Preferences preferences() const override {
    return {.derived_weights = false,
            .narrow_kernels = false,
            .epilogues = true,
            .column_reductions = true};
  }

  Memory Upload(const Storage& bytes) override {
    const auto owner = std::make_shared<Storage>(Aligned(bytes));
    return {owner, owner->bytes().data()};
  }

  Storage Download(const Memory& memory, size_t size) override {
    return Storage({static_cast<const std::byte*>(memory.get()), size}, memory);
  }

  std::unique_ptr<plan::Executable> Compile(plan::Schedule schedule) override {
    return std::make_unique<Executable>(std::move(schedule), resources_);
  }

 private:
  Resources resources_;
};

}  // namespace

std::unique_ptr<plan::Backend> MakeBackend() {
  return std::make_unique<Backend>();
}

}  // namespace gconv::cpu
