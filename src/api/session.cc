#include <algorithm>
#include <charconv>
#include <future>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "api/inputs.h"
#include "api/internals.h"
#include "api/runner.h"
#include "archive/reader.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "base/parallel.h"
#include "base/profiler.h"
#include "lower/annotate.h"
#include "lower/lower.h"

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

Runner MakeRunner(const Module& module, const SessionOptions& options) {
  const std::optional<int> number = GpuNumber(options.device);
  if (!number) {
    return {Runnable(module, /*has_f16=*/false), cpu::MakeBackend()};
  }
  // The driver starts while the module is lowered.
  std::future backend = std::async(std::launch::async, cuda::MakeBackend, *number,
                                   GpuOptions(Internals::Of(module)->module, options));
  Runnable runnable(module);
  return {std::move(runnable), backend.get()};
}

// Code may leave an input's type to the call. Each new type then needs a new runner, which would
// forget what earlier calls wrote to buffers.
bool IsTypedByCall(const ir::Module& module) {
  const auto is_untyped = [&](ir::ValueId input) {
    return module.main()->values[input].type.kind == ir::TypeKind::kUnknown;
  };
  const auto is_buffer = [](const ir::Entry& entry) {
    return entry.kind == ir::EntryKind::kBuffer ||
           entry.kind == ir::EntryKind::kNonPersistentBuffer;
  };
  return lower::NeedsLowering(module) && std::ranges::none_of(module.state.entries, is_buffer) &&
         std::ranges::any_of(module.main()->body().inputs, is_untyped);
}

std::vector<ir::Type> TypesOfCall(const ir::Function& method, const NamedTensors& inputs) {
  std::vector<ir::Type> types;
  for (const std::optional<Array>& array : MatchInputs(method, inputs)) {
    const ir::Type& declared = method.values[method.body().inputs[types.size()]].type;
    const bool open = array && declared.kind == ir::TypeKind::kUnknown;
    types.push_back(open ? ir::TensorType(array->dtype, array->shape) : declared);
  }
  return types;
}

Module WithInputTypes(const Module& module, const std::vector<ir::Type>& types) {
  ir::Module typed = Internals::Of(module)->module;
  ir::Function& method = typed.functions[0];
  for (size_t i = 0; i < types.size(); ++i) {
    method.values[method.body().inputs[i]].type = types[i];
  }
  lower::Annotate(typed);
  return Internals::Adopt(std::move(typed));
}

}  // namespace

class Session::Impl {
 public:
  Impl(const Module& module, const SessionOptions& options)
      : module_(module),
        options_(options),
        threads_(options.threads > 0 ? options.threads : ThreadCount()),
        typed_by_call_(IsTypedByCall(Internals::Of(module)->module)) {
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
      std::vector<ir::Type> types = TypesOfCall(Internals::Of(module_)->main(), inputs);
      if (types != call_types_) {
        Prepare(WithInputTypes(module_, types));
        call_types_ = std::move(types);
      }
    }
    return runner_->Run(inputs);
  }

  NamedTensors WrittenBuffers() {
    const std::scoped_lock lock(mutex_);
    return runner_ ? runner_->WrittenBuffers() : NamedTensors();
  }

  void RestoreBuffers(const NamedTensors& buffers) {
    const std::scoped_lock lock(mutex_);
    if (!buffers.empty()) {
      runner_->RestoreBuffers(buffers);
    }
  }

 private:
  void Prepare(const Module& module) {
    // A runner cannot be moved, so make_unique could not take it.
    runner_.reset(new Runner(MakeRunner(module, options_)));  // NOLINT(modernize-make-unique)
  }

  Module module_;
  SessionOptions options_;
  int threads_;
  bool typed_by_call_;
  std::vector<ir::Type> call_types_;
  std::unique_ptr<Runner> runner_;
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
