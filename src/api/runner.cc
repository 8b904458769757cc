#include "api/runner.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "api/internals.h"
#include "backends/cuda/cuda_backend.h"
#include "base/profiler.h"
#include "converters/onnx/onnx.h"
#include "lower/lower.h"

namespace gconv {
namespace {

bool IsOnGpu(const Tensor& tensor) {
  return Internals::OnGpu(tensor) != nullptr;
}

}  // namespace

Runnable::Runnable(const Module& original, bool has_f16) : source(original) {
  const auto& loaded = Internals::Of(original);
  loaded->RequireGraph();
  if (!lower::NeedsLowering(loaded->module)) {
    module = {loaded, &loaded->module};
    return;
  }
  const ProfileSpan span("load", "lower");
  lower::Lowered lowered =
      lower::Lower(loaded->module, {.has_f16 = has_f16, .asserts_guards = false});
  module = std::make_shared<const ir::Module>(std::move(lowered.module));
  written = std::move(lowered.written);
}

Runner::Runner(Runnable runnable, std::unique_ptr<schedule::Backend> backend)
    : runnable_(std::move(runnable)),
      method_(Internals::Of(runnable_.source)->main()),
      guards_(method_.signature ? std::optional(ir::Guards(method_)) : std::nullopt),
      output_names_(ResultNames(method_)),
      backend_(std::move(backend)),
      gpu_(dynamic_cast<cuda::Backend*>(backend_.get())),
      program_(trace::Scope(runnable_.module,
                            {runtime::HostOperators(), {onnx::HasDefinition, onnx::Definition}}),
               *backend_),
      carried_(runnable_.module->main()->body().inputs.size()) {
  RequireDistinctNames(method_);
}

NamedTensors Runner::Run(const NamedTensors& inputs) {
  const bool on_gpu = gpu_ != nullptr && std::ranges::any_of(inputs, IsOnGpu, &NamedTensor::tensor);
  // They outlive the results' collection, so that a result which is an input is seen to be shared.
  const runtime::Slots slots = Bind(inputs, on_gpu);
  NamedTensors outputs = Collect(program_.Run(slots), on_gpu);
  if (on_gpu) {
    gpu_->Synchronize();
  }
  return outputs;
}

void Runner::Rehearse(const NamedTensors& inputs) {
  const std::vector<runtime::Slot> results = program_.Run(Bind(inputs, /*on_gpu=*/false));
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    carried_[runnable_.written[i]] = results[output_names_.size() + i].Unfolded();
  }
}

NamedTensors Runner::WrittenBuffers() {
  const ir::Function& program = *runnable_.module->main();
  NamedTensors buffers;
  for (size_t i = 0; i < carried_.size(); ++i) {
    if (carried_[i]) {
      buffers.push_back(
          {program.values[program.body().inputs[i]].name, Take(*carried_[i], /*on_gpu=*/false)});
    }
  }
  return buffers;
}

void Runner::RestoreBuffers(const NamedTensors& buffers) {
  const ir::Function& program = *runnable_.module->main();
  const auto name_at = [&](size_t i) { return program.values[program.body().inputs[i]].name; };
  for (const auto& [name, tensor] : buffers) {
    const auto position = std::ranges::find(runnable_.written, name, name_at);
    if (position == runnable_.written.end()) {
      Fail(ErrorCode::kInvalidInput, "the model writes no buffer {}", Quote(name));
    }
    carried_[*position] = runtime::Slot(Internals::Of(tensor)).Detached(*backend_);
  }
}

runtime::Slots Runner::Bind(const NamedTensors& inputs, bool on_gpu) {
  const std::vector<std::optional<Bundle>> bundles =
      MatchBundles(method_, inputs, guards_ ? &*guards_ : nullptr);
  runtime::Slots slots = carried_;
  for (size_t i = 0; i < bundles.size(); ++i) {
    if (bundles[i]) {
      slots[i] = Import(*bundles[i], on_gpu);
    }
  }
  return slots;
}

runtime::Slot Runner::Import(const Bundle& input, bool on_gpu) {
  const auto convert = [&](const Tensor& tensor) {
    if (!on_gpu || !IsOnGpu(tensor) || ElementCount(tensor.shape()) == 0) {
      return runtime::Slot(Internals::Of(tensor));
    }
    return runtime::Slot({tensor.dtype(), tensor.shape()},
                         WithContext([&] { return Format("input {}", Quote(input.name)); },
                                     [&] { return gpu_->Import(*Internals::OnGpu(tensor)); }));
  };
  if (!input.sequence) {
    return input.present ? convert(input.tensors[0]) : runtime::Slot::Nothing();
  }
  std::vector<runtime::Slot> elements;
  std::ranges::transform(input.tensors, std::back_inserter(elements), convert);
  return runtime::Slot::Sequence(std::move(elements));
}

// Each result shares its bytes with nothing, so that Python may hand them on as writable. Nor
// does a buffer keep those of an input, which may be borrowed.
NamedTensors Runner::Collect(std::vector<runtime::Slot> results, bool on_gpu) {
  NamedTensors outputs;
  for (size_t i = 0; i < output_names_.size(); ++i) {
    Spread(Output(i, std::move(results[i]), on_gpu), outputs);
  }
  const std::vector<ir::ValueId>& inputs = method_.body().inputs;
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    runtime::Slot& result = results[output_names_.size() + i];
    if (const size_t position = runnable_.written[i]; position < inputs.size()) {
      outputs.push_back({method_.values[inputs[position]].name, Take(std::move(result), on_gpu)});
    } else if (on_gpu && ElementCount(result.type().shape) > 0) {
      const Tensor kept = Take(std::move(result), on_gpu);
      carried_[position] =
          runtime::Slot({kept.dtype(), kept.shape()}, Internals::OnGpu(kept)->memory);
    } else {
      carried_[position] = result.Detached(*backend_);
    }
  }
  return outputs;
}

Bundle Runner::Output(size_t position, runtime::Slot result, bool on_gpu) {
  const bool present = result.kind() != runtime::Slot::Kind::kNothing;
  const ir::TypeKind declared = method_.body().results[position].type.kind;
  Bundle bundle = {.name = output_names_[position],
                   .optional = !present || declared == ir::TypeKind::kOptional,
                   .present = present,
                   .sequence = result.kind() == runtime::Slot::Kind::kSequence};
  if (bundle.sequence) {
    for (size_t i = 0; i < result.length(); ++i) {
      bundle.tensors.push_back(Take(result.Element(i), on_gpu));
    }
  } else if (present) {
    bundle.tensors.push_back(Take(std::move(result), on_gpu));
  }
  return bundle;
}

Tensor Runner::Take(runtime::Slot result, bool on_gpu) {
  return on_gpu && result.type().dtype != DType::kString
             ? Export(std::move(result))
             : Internals::Wrap(std::move(result).Take(*backend_));
}

Tensor Runner::Export(runtime::Slot result) {
  auto [dtype, shape] = result.type();
  const auto size = static_cast<size_t>(ByteCount(dtype, ElementCount(shape)));
  // The slot goes first, so that it does not count as an owner of the memory.
  schedule::Memory memory = runtime::Slot(std::move(result)).OnDevice(*backend_);
  return Internals::Wrap(dtype, std::move(shape), gpu_->Export(std::move(memory), size));
}

}  // namespace gconv
