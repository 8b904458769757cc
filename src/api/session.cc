#include <algorithm>
#include <charconv>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "api/internals.h"
#include "api/running.h"
#include "archive/reader.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "base/parallel.h"
#include "base/profiler.h"
#include "converters/onnx/onnx.h"
#include "ir/methods.h"
#include "ir/text.h"
#include "lower/infer_types.h"
#include "lower/lower.h"
#include "runtime/inputs.h"

namespace gconv {
namespace {

constexpr int kMaxThreads = 1024;

// Nothing for the CPU.
std::optional<int> GpuNumber(std::string_view device) {
  if (device == "cpu") {
    return std::nullopt;
  }
  if (device == "cuda") {
    return cuda::CurrentDevice();
  }
  constexpr std::string_view kPrefix = "cuda:";
  if (device.starts_with(kPrefix)) {
    const char* end = device.data() + device.size();
    int number = -1;
    if (std::from_chars(device.data() + kPrefix.size(), end, number).ptr == end && number >= 0) {
      return number;
    }
  }
  Fail(ErrorCode::kInvalidInput, "the device must be cpu, cuda or cuda:N, not {}", Quote(device));
}

cuda::Options GpuOptions(const ir::Module& module, const SessionOptions& options) {
  cuda::Options chosen = {.tf32_matmuls = options.tf32,
                          .tf32_convolutions = options.tf32_convolutions.value_or(options.tf32),
                          .capture = options.capture};
  if (options.trust_kernels) {
    for (const ir::Kernel& kernel : module.kernels) {
      if (!kernel.from_inductor()) {
        chosen.trusted.push_back(
            {kernel.key, kernel.architecture, module.state.storages[kernel.code]});
      }
    }
  }
  return chosen;
}

bool IsOnGpu(const NamedTensor& input) {
  return Internals::OnGpu(input.tensor) != nullptr;
}

Module WithInputTypes(const Module& module, const std::vector<ir::Type>& types) {
  ir::Module typed = Internals::Of(module)->module;
  ir::Function& method = typed.functions[0];
  for (size_t i = 0; i < types.size(); ++i) {
    method.values[method.body().inputs[i]].type = types[i];
  }
  lower::InferTypes(typed);
  return Internals::Adopt(std::move(typed));
}

}  // namespace

runtime::Runnable MakeRunnable(const Module& module, lower::Target target) {
  const auto& loaded = Internals::Of(module);
  loaded->main();  // Throws if there is no graph.
  const std::shared_ptr<const ir::Module> source(loaded, &loaded->module);
  runtime::Runnable runnable = {source, source, {}, {onnx::HasDefinition, onnx::Definition}};
  if (lower::NeedsLowering(*source)) {
    const ProfileSpan span("load", "lower");
    target.asserts_guards = false;
    lower::Lowered lowered = lower::Lower(*source, target);
    runnable.lowered = std::make_shared<const ir::Module>(std::move(lowered.module));
    runnable.written = std::move(lowered.written);
  }
  return runnable;
}

// Each function has a runner of its own. They share the backend, and so its copies of the weights.
class Session::Impl {
 public:
  Impl(const Module& module, const SessionOptions& options)
      : module_(module),
        source_(Internals::Of(module)->module),
        options_(options),
        gpu_number_(GpuNumber(options.device)),
        threads_(options.threads > 0 ? options.threads : ThreadCount()),
        has_methods_(ir::HasMethods(source_)),
        typed_by_call_(!has_methods_ && runtime::IsTypedByCall(source_)) {
    // Once they are open, the bases may be removed like the file itself.
    if (const auto& archive = Internals::Of(module)->archive) {
      archive->base();
    }
    runtime::CheckCarryNames(source_, options.carry);
    if (const std::vector<size_t> usable = ir::InSavedMode(source_);
        has_methods_ && usable.size() > 1) {
      shared_state_ = lower::WrittenWeights(ir::WithFunctions(source_, usable));
    } else if (has_methods_) {
      RunnerOf(0);
    } else if (!typed_by_call_) {
      runners_.emplace(0, Prepare(module));
    }
  }

  const ir::Module& source() const { return source_; }

  NamedTensors Run(const Internals::Entry& entry, const NamedTensors& inputs,
                   runtime::State* given) {
    const std::scoped_lock lock(mutex_);
    const ThreadLimit limit(threads_);
    runtime::State& state = given != nullptr ? *given : state_;
    const auto* method = std::get_if<std::string>(&entry);
    const size_t function =
        method != nullptr ? ChooseVariant(*method, inputs, state) : std::get<size_t>(entry);
    if (typed_by_call_) {
      PrepareForTypesOf(inputs, state);
    }
    runtime::Runner& runner = RunnerOf(function);
    auto* gpu = dynamic_cast<cuda::Backend*>(backend_.get());
    if (gpu != nullptr && std::ranges::any_of(inputs, IsOnGpu)) {
      return RunOnGpu(runner, *gpu, state, inputs);
    }
    return Internals::WrapAll(runner.Run(Internals::ArraysOf(inputs), state, nullptr));
  }

  void CheckInputs(size_t function, const NamedTensors& inputs) {
    const std::scoped_lock lock(mutex_);
    runtime::MatchValues(source_.functions[function], WithCarried(function, inputs, state_));
  }

  void WithState(const std::function<void(runtime::State&, schedule::Backend&)>& use) {
    const std::scoped_lock lock(mutex_);
    const ThreadLimit limit(threads_);
    if (backend_ == nullptr) {
      backend_ = MakeBackend();
    }
    use(state_, *backend_);
  }

 private:
  std::unique_ptr<schedule::Backend> MakeBackend() const {
    return gpu_number_ ? cuda::MakeBackend(*gpu_number_, GpuOptions(source_, options_))
                       : cpu::MakeBackend();
  }

  std::unique_ptr<runtime::Runner> Prepare(const Module& module) {
    // The driver starts while the module is lowered.
    auto starting =
        std::async(gpu_number_ && !backend_ ? std::launch::async : std::launch::deferred,
                   &Impl::MakeBackend, this);
    runtime::Runnable runnable =
        MakeRunnable(module, {.has_f16 = gpu_number_.has_value(), .shared_state = shared_state_});
    if (options_.print_ir) {
      options_.print_ir("lowered", "== lowered graph ==\n" + ir::ToText(*runnable.lowered));
    }
    if (backend_ == nullptr) {
      backend_ = starting.get();
    }
    return std::make_unique<runtime::Runner>(std::move(runnable), *backend_, options_.carry,
                                             options_.print_ir);
  }

  runtime::NamedArrays WithCarried(size_t function, const NamedTensors& inputs,
                                   const runtime::State& state) {
    const auto carry = carries_.try_emplace(function, source_.functions[function], options_.carry);
    return carry.first->second.Complete(Internals::ArraysOf(inputs), state);
  }

  size_t ChooseVariant(const std::string& method, const NamedTensors& inputs,
                       const runtime::State& state) {
    const std::vector<size_t> variants = ir::VariantsOf(source_, method);
    return variants.size() == 1
               ? variants[0]
               : runtime::ChooseVariant(source_, method, WithCarried(variants[0], inputs, state));
  }

  void PrepareForTypesOf(const NamedTensors& inputs, const runtime::State& state) {
    std::vector<ir::Type> types =
        runtime::TypesOfCall(*source_.main(), WithCarried(0, inputs, state));
    if (types != call_types_) {
      runners_.insert_or_assign(0, Prepare(WithInputTypes(module_, types)));
      call_types_ = std::move(types);
    }
  }

  runtime::Runner& RunnerOf(size_t function) {
    if (!runners_.contains(function)) {
      runners_.emplace(function, Prepare(Internals::Adopt(ir::AsForward(source_, {&function, 1}))));
    }
    return *runners_.at(function);
  }

  Module module_;
  const ir::Module& source_;
  SessionOptions options_;
  std::optional<int> gpu_number_;
  int threads_;
  bool has_methods_;
  bool typed_by_call_;
  std::vector<ir::Type> call_types_;
  std::set<ir::TensorId> shared_state_;
  std::unique_ptr<schedule::Backend> backend_;  // Null until it is needed.
  // These two are by the function's position.
  std::map<size_t, runtime::Carry> carries_;
  std::map<size_t, std::unique_ptr<runtime::Runner>> runners_;
  runtime::State state_;
  std::mutex mutex_;
};

Session::Session(const Module& module, const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    Fail(ErrorCode::kInvalidInput, "the number of threads must be from 0 to {}, not {}",
         kMaxThreads, options.threads);
  }
  const ProfileSpan span("load", "session");
  impl_ = Guarded([&] { return std::make_unique<Impl>(module, options); });
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

NamedTensors Session::Run(const NamedTensors& inputs) {
  return Run(impl_->source().main()->name.name, inputs);
}

NamedTensors Session::Run(std::string_view method, const NamedTensors& inputs) {
  return Internals::Run(*this, std::string(method), inputs, nullptr);
}

void Session::Reset() {
  Internals::WithState(*this, [](runtime::State& state, schedule::Backend&) { state = {}; });
}

NamedTensors Internals::Run(Session& session, const Entry& entry, const NamedTensors& inputs,
                            runtime::State* state) {
  const ProfileSpan span("run", "call");
  return Guarded([&] { return session.impl_->Run(entry, inputs, state); });
}

void Internals::CheckInputs(Session& session, size_t function, const NamedTensors& inputs) {
  Guarded([&] { session.impl_->CheckInputs(function, inputs); });
}

void Internals::WithState(Session& session,
                          const std::function<void(runtime::State&, schedule::Backend&)>& use) {
  Guarded([&] { session.impl_->WithState(use); });
}

}  // namespace gconv
