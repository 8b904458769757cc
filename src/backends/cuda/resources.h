#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/memory.h"
#include "backends/cuda/kernel_cache.h"

namespace gconv::cuda {

// What a backend's executables share.
struct Resources {
  explicit Resources(int number) : device(std::make_shared<Device>(number)) {}

  std::shared_ptr<const Device> device;
  // Recycling a block is safe, because all work is ordered on one stream.
  schedule::MemoryPool pool{[this](size_t size) { return AllocateOn(device, size); }};
  schedule::ConstantCache<schedule::Memory> constants;
  // The packed weights that any executable holds, by the address and type of the original.
  std::map<std::tuple<Address, DType, Shape>, std::weak_ptr<const void>> packed_weights;
  schedule::Scratch arena{pool};
  schedule::Scratch workspace{pool};
  schedule::Scratch staging{pool};  // For the inputs and outputs of a graph.
  KernelCache kernels{*device};
  // Whether the ReLU in each of the libraries' kernels keeps a NaN, once that has been tried.
  std::map<std::string, std::optional<bool>> keeps_nan;
  Options options;
};

}  // namespace gconv::cuda
