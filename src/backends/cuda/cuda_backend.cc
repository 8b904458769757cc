#include "backends/cuda/cuda_backend.h"

#include <algorithm>
#include <future>
#include <thread>
#include <unordered_map>
#include <utility>

#include "backends/cuda/command.h"
#include "backends/cuda/convolution.h"
#include "backends/cuda/driver/blas.h"
#include "backends/cuda/driver/event.h"
#include "backends/cuda/epilogue.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/matmul.h"
#include "backends/cuda/resources.h"
#include "backends/cuda/tuning.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/profiler.h"

namespace gconv::cuda {
namespace {

// Has cuDNN plan its steps ahead of Prepare, which reuses the plans while the result lives.
std::vector<std::optional<Command>> PlanConvolutions(const schedule::Schedule& schedule,
                                                     Resources& resources) {
  std::vector<std::optional<Command>> commands;
  for (const schedule::Step& step : schedule.steps) {
    if (WantsCudnn(step)) {
      commands.push_back(ConvolveWithCudnn(step, tuning::kConvolutionRank(), resources));
    }
  }
  return commands;
}

// Waiting for such a stream would draw the session's into the capture, and spoil it.
void RequireNotCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  Driver().is_capturing(stream, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    Fail(ErrorCode::kUnsupported,
         "its stream is being captured, as in torch.cuda.graph(), and a session cannot be part of "
         "a CUDA graph. Call it outside the capture: with its own option `capture`, it replays a "
         "graph of its own");
  }
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int number, const Options& options)
      : resources_(number), device_(*resources_.device) {
    resources_.options = options;
    resources_.kernels.Trust(options.trusted);
  }

  schedule::Preferences preferences() const override { return {.takes_epilogue = TakesEpilogue}; }

  schedule::Memory Upload(const Storage& bytes) override {
    const Device::Scope scope(device_);
    schedule::Memory memory = resources_.pool.Take(bytes.size());
    device_.Write(AddressOf(memory), bytes.bytes());
    return memory;
  }

  Storage Download(const schedule::Memory& memory, size_t size) override {
    const Device::Scope scope(device_);
    return Storage::Build(
        size, [&](std::span<std::byte> bytes) { device_.Read(AddressOf(memory), bytes); });
  }

  schedule::Memory Reupload(const schedule::Memory& memory, Bytes before,
                            const Storage& bytes) override {
    const Bytes after = bytes.bytes();
    const size_t begin = std::ranges::mismatch(before, after).in1 - before.begin();
    const size_t end =
        before.rend() - std::mismatch(before.rbegin(), before.rend(), after.rbegin()).first;
    if (begin < end) {
      const Device::Scope scope(device_);
      device_.Write(AddressOf(memory) + begin, after.subspan(begin, end - begin));
    }
    return memory;
  }

  Storage AsConstant(const schedule::Memory& memory, size_t size) override {
    const SharedBytes bytes = {device(), memory, size, device_.stream(), resources_.device};
    Storage constant = Storage::Lazy(size, [bytes] { return cuda::Download(bytes); });
    std::erase_if(resident_, [](const auto& entry) { return entry.second.expired(); });
    resident_[constant.id()] = memory;
    return constant;
  }

  // Weights, libraries and kernels load concurrently, before the executable is made.
  std::unique_ptr<schedule::Executable> Compile(schedule::Schedule schedule) override {
    const Device::Scope scope(device_);
    const Sources sources = SourcesOf(schedule);
    std::vector<Transfer> transfers;
    const auto constants =
        resources_.constants.Share(schedule.constants, [&](const Storage& bytes) {
          const auto found = resident_.find(bytes.id());
          schedule::Memory memory = found != resident_.end() ? found->second.lock() : nullptr;
          if (memory == nullptr) {
            memory = resources_.pool.TakeFresh(bytes.size());
            transfers.push_back({bytes, memory.get()});
          }
          return memory;
        });
    std::future weights = Start(!transfers.empty(), [&] {
      const ProfileSpan span("load", "weights");
      cuda::Upload(device(), transfers);
    });
    std::future blas = Start(!has_blas_ && std::ranges::any_of(schedule.steps, WantsBlas), [&] {
      device_.Shared<Blas>();
      has_blas_ = true;
    });
    std::vector<std::optional<Command>> convolutions;
    std::future dnn = Start(std::ranges::any_of(schedule.steps, WantsCudnn),
                            [&] { convolutions = PlanConvolutions(schedule, resources_); });
    resources_.kernels.Load(sources);
    dnn.get();
    blas.get();
    weights.get();
    return MakeExecutable(std::move(schedule), constants, resources_);
  }

  schedule::Memory Import(const SharedBytes& bytes) override {
    const Device::Scope scope(device_);
    if (bytes.device != device()) {
      Fail(ErrorCode::kInvalidInput, "it is on cuda:{}, and the session runs on cuda:{}",
           bytes.device, device());
    }
    if (bytes.writer) {
      RequireNotCapturing(static_cast<CUstream>(*bytes.writer));
      const Event written;
      written.Record(static_cast<CUstream>(*bytes.writer));
      written.MakeStreamWait(device_.stream());
    }
    const bool aligned = AddressOf(bytes.memory) % kAlignment == 0;
    return aligned ? bytes.memory : Copy(bytes.memory, bytes.size);
  }

  SharedBytes Export(schedule::Memory memory, size_t size) override {
    const Device::Scope scope(device_);
    if (size > 0 && memory.use_count() > 1) {
      memory = Copy(memory, size);
    }
    return {device(), std::move(memory), size, std::nullopt, resources_.device};
  }

  void Synchronize() override {
    const Device::Scope scope(device_);
    device_.Synchronize();
  }

  int device() const override { return device_.number(); }

 private:
  // Runs `job` on a thread of its own, if it is needed. The future waits for it when destroyed.
  template <typename Job>
  std::future<void> Start(bool needed, Job job) const {
    if (!needed) {
      return std::async(std::launch::deferred, [] {});
    }
    return std::async(std::launch::async, [this, job] {
      const Device::Scope scope(device_);
      job();
    });
  }

  schedule::Memory Copy(const schedule::Memory& source, size_t size) {
    schedule::Memory copy = resources_.pool.Take(size);
    Driver().copy_on_device(AddressOf(copy), AddressOf(source), size, device_.stream());
    return copy;
  }

  Resources resources_;
  const Device& device_;
  bool has_blas_ = false;
  // The memory of each constant that AsConstant gave, by its id.
  std::unordered_map<const void*, std::weak_ptr<const void>> resident_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(int device, const Options& options) {
  const ProfileSpan span("cuda", "start the driver");
  // Nearly every model needs cuBLAS, which loads in less time than the driver takes to start. The
  // driver is loaded first, since the loader does one thing at a time.
  RequireNewDriver();
  const std::jthread blas(Blas::Preload);
  return std::make_unique<CudaBackend>(device, options);
}

}  // namespace gconv::cuda
