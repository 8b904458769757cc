#include "backends/cuda/driver/device.h"

#include <algorithm>
#include <array>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/graph.h"
#include "base/error.h"

namespace gconv::cuda {
namespace {

// Enough to fill a processor several times over. Kernels loop over whatever work is left.
constexpr int64_t kThreadsPerProcessor = 8192;

int Attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  Driver().get_attribute(&value, attribute, device);
  return value;
}

}  // namespace

CUdevice FindDevice(int number) {
  int count = 0;
  Driver().count_devices(&count);
  if (number < 0 || number >= count) {
    Fail(ErrorCode::kDevice,
         "there is no device cuda:{}: the driver sees {}, numbered from 0. Check nvidia-smi and "
         "CUDA_VISIBLE_DEVICES.",
         number, count);
  }
  CUdevice handle = 0;
  Driver().get_device(&handle, number);
  return handle;
}

int ArchitectureOf(CUdevice device) {
  return 10 * Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

std::vector<std::string> Architectures() {
  StartDriver();
  int count = 0;
  Driver().count_devices(&count);
  std::vector<std::string> architectures(count);
  for (int number = 0; number < count; ++number) {
    architectures[number] = Format("sm_{}", ArchitectureOf(FindDevice(number)));
  }
  return architectures;
}

Device::Scope::Scope(const Device& device) : Scope(device, std::nothrow) {
  if (pushed_ != CUDA_SUCCESS) {
    ThrowFailure("cuCtxPushCurrent", pushed_);
  }
}

Device::Scope::Scope(const Device& device, std::nothrow_t) noexcept
    : pushed_(Driver().push_context.Unchecked(device.context_)) {
  if (pushed_ == CUDA_SUCCESS) {
    Driver().exchange_capture_mode.Unchecked(&outer_mode_);
  }
}

Device::Scope::~Scope() {
  if (pushed_ == CUDA_SUCCESS) {
    Driver().exchange_capture_mode.Unchecked(&outer_mode_);
    CUcontext popped = nullptr;
    Driver().pop_context.Unchecked(&popped);
  }
}

Device::Device(int number) : number_(number) {
  StartDriver();
  handle_ = FindDevice(number);
  architecture_ = ArchitectureOf(handle_);
  processors_ = Attribute(handle_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  Driver().retain_context(&context_, handle_);
  try {
    const Scope scope(*this);
    Driver().create_stream(&stream_, CU_STREAM_NON_BLOCKING);
  } catch (...) {
    Driver().release_context.Unchecked(handle_);
    throw;
  }
}

Device::~Device() {
  {
    const Scope scope(*this, std::nothrow);
    Driver().destroy_stream.Unchecked(stream_);
  }
  Driver().release_context.Unchecked(handle_);
}

Grid Device::GridForItems(int64_t count) const {
  return Bounded((count + kMaxThreads - 1) / kMaxThreads, kMaxThreads);
}

Grid Device::GridForRows(int64_t rows, int64_t size) const {
  constexpr int64_t kColumnsPerWarp = int64_t{kWarpSize} * kHeldPacks * kPackSize;
  const int64_t warps = (size + kColumnsPerWarp - 1) / kColumnsPerWarp;
  return Bounded(rows, static_cast<unsigned>(std::min<int64_t>(warps * kWarpSize, kMaxThreads)));
}

Grid Device::Bounded(int64_t blocks, unsigned threads) const {
  const int64_t limit = processors_ * kThreadsPerProcessor / threads;
  return {static_cast<unsigned>(std::min(blocks, limit)), threads};
}

void Device::Launch(CUfunction kernel, Grid grid, void* arguments, size_t size) const {
  // Unlike an array of pointers, a buffer tells the driver how many bytes we mean to pass.
  auto buffer = std::to_array<void*>({CU_LAUNCH_PARAM_BUFFER_POINTER, arguments,
                                      CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END});
  if (GraphBuilder* builder = GraphBuilder::Current()) {
    builder->Append(kernel, grid, buffer.data());
    return;
  }
  Driver().launch(kernel, grid.blocks, 1, 1, grid.threads, 1, 1, /*sharedMemBytes=*/0, stream_,
                  /*kernelParams=*/nullptr, buffer.data());
}

void Device::Fill(Address target, unsigned char byte, size_t size) const {
  Driver().fill(target, byte, size, stream_);
}

void Device::Write(Address target, Bytes source) const {
  Driver().copy_to_device(target, source.data(), source.size(), stream_);
  Synchronize();
}

void Device::Read(Address source, std::span<std::byte> target) const {
  Driver().copy_to_host(target.data(), source, target.size(), stream_);
  Synchronize();
}

void Device::Synchronize() const {
  Driver().synchronize(stream_);
}

}  // namespace gconv::cuda
