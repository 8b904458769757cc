#include <algorithm>
#include <charconv>
#include <future>
#include <mutex>
#include <optional>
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
    return 0;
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
  cuda::Options chosen = {.tf32 = options.tf32};
  if (options.trust_kernels) {
    for (const auto& [key, architecture, code] : module.kernels) {
      chosen.trusted.push_back({key, architecture, module.state.storages[code]});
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

runtime::Runnable MakeRunnable(const Module& module, bool has_f16) {
  const auto& loaded = Internals::Of(module);
  loaded->main();  // Throws if there is no graph.
  const std::shared_ptr<const ir::Module> source(loaded, &loaded->module);
  runtime::Runnable runnable = {source, source, {}, {onnx::HasDefinition, onnx::Definition}};
  if (lower::NeedsLowering(*source)) {
    const ProfileSpan span("load", "lower");
    lower::Lowered lowered = lower::Lower(*source, {.has_f16 = has_f16, .asserts_guards = false});
    runnable.lowered = std::make_shared<const ir::Module>(std::move(lowered.module));
    runnable.written = std::move(lowered.written);
  }
  return runnable;
}

class Session::Impl {
 public:
  Impl(const Module& module, const SessionOptions& options)
      : module_(module),
        options_(options),
        threads_(options.threads > 0 ? options.threads : ThreadCount()),
        typed_by_call_(runtime::IsTypedByCall(Internals::Of(module)->module)) {
    // Once they are open, the bases may be removed like the file itself.
    if (const auto& archive = Internals::Of(module)->archive) {
      archive->base();
    }
    if (!typed_by_call_) {
      Prepare(module);
    }
  }

  NamedTensors Run(const NamedTensors& inputs) {
    const std::scoped_lock lock(mutex_);
    const ThreadLimit limit(threads_);
    if (typed_by_call_) {
      std::vector<ir::Type> types =
          runtime::TypesOfCall(Internals::Of(module_)->main(), Internals::ArraysOf(inputs));
      if (types != call_types_) {
        Prepare(WithInputTypes(module_, types));
        call_types_ = std::move(types);
      }
    }
    if (gpu_ != nullptr && std::ranges::any_of(inputs, IsOnGpu)) {
      return RunOnGpu(*runner_, *gpu_, inputs);
    }
    return Internals::WrapAll(runner_->Run(Internals::ArraysOf(inputs), nullptr));
  }

  NamedTensors WrittenBuffers() {
    const std::scoped_lock lock(mutex_);
    return runner_ ? Internals::WrapAll(runner_->WrittenBuffers()) : NamedTensors();
  }

  void RestoreBuffers(const NamedTensors& buffers) {
    const std::scoped_lock lock(mutex_);
    if (!buffers.empty()) {
      runner_->RestoreBuffers(Internals::ArraysOf(buffers));
    }
  }

 private:
  void Prepare(const Module& module) {
    const std::optional<int> number = GpuNumber(options_.device);
    // The driver starts while the module is lowered.
    std::future<std::unique_ptr<cuda::Backend>> starting;
    if (number) {
      starting = std::async(std::launch::async, cuda::MakeBackend, *number,
                            GpuOptions(Internals::Of(module)->module, options_));
    }
    runtime::Runnable runnable = MakeRunnable(module, /*has_f16=*/number.has_value());
    if (options_.print_ir) {
      options_.print_ir("lowered", "== lowered graph ==\n" + ir::ToText(*runnable.lowered));
    }
    std::unique_ptr<schedule::Backend> backend = number ? starting.get() : cpu::MakeBackend();
    auto* gpu = dynamic_cast<cuda::Backend*>(backend.get());
    runner_ = std::make_unique<runtime::Runner>(std::move(runnable), std::move(backend),
                                                options_.print_ir);
    gpu_ = gpu;
  }

  Module module_;
  SessionOptions options_;
  int threads_;
  bool typed_by_call_;
  std::vector<ir::Type> call_types_;
  std::unique_ptr<runtime::Runner> runner_;
  cuda::Backend* gpu_ = nullptr;  // The runner's backend, unless that is the CPU.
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
  const ProfileSpan span("run", "call");
  return Guarded([&] { return impl_->Run(inputs); });
}

NamedTensors Internals::WrittenBuffers(Session& session) {
  return Guarded([&] { return session.impl_->WrittenBuffers(); });
}

void Internals::RestoreBuffers(Session& session, const NamedTensors& buffers) {
  Guarded([&] { session.impl_->RestoreBuffers(buffers); });
}

}  // namespace gconv
