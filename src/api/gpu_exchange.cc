#include <unordered_map>
#include <utility>

#include "api/internals.h"
#include "api/running.h"

namespace gconv {
namespace {

// The runtime sees each tensor as its array. This finds the GPU's bytes behind such an array.
class GpuExchange final : public runtime::DeviceExchange {
 public:
  explicit GpuExchange(cuda::Backend& gpu) : gpu_(gpu) {}

  Array Add(const Tensor& tensor) {
    if (Internals::OnGpu(tensor) != nullptr) {
      on_gpu_.emplace(Internals::Of(tensor).data.id(), tensor);
    }
    return Internals::Of(tensor);
  }

  Tensor TensorOf(const Array& array) const {
    const auto found = on_gpu_.find(array.data.id());
    return found != on_gpu_.end() ? found->second : Internals::Wrap(array);
  }

  schedule::Memory Import(const Array& input) override {
    const auto found = on_gpu_.find(input.data.id());
    return found != on_gpu_.end() ? gpu_.Import(*Internals::OnGpu(found->second)) : nullptr;
  }

  Array Export(prim::TensorType type, schedule::Memory memory) override {
    const auto size = static_cast<size_t>(ByteCount(type.dtype, ElementCount(type.shape)));
    const cuda::SharedBytes bytes = gpu_.Export(std::move(memory), size);
    return Add(Internals::Wrap(type.dtype, std::move(type.shape), bytes));
  }

  schedule::Memory Unshare(schedule::Memory memory, size_t size) override {
    return gpu_.Export(std::move(memory), size).memory;
  }

  void Synchronize() override { gpu_.Synchronize(); }

 private:
  cuda::Backend& gpu_;
  std::unordered_map<const void*, Tensor> on_gpu_;  // By the Storage::id of the tensor's array.
};

}  // namespace

NamedTensors RunOnGpu(runtime::Runner& runner, cuda::Backend& gpu, runtime::State& state,
                      const NamedTensors& inputs) {
  GpuExchange exchange(gpu);
  runtime::NamedArrays arrays;
  for (const auto& [name, tensor] : inputs) {
    arrays.push_back({name, exchange.Add(tensor)});
  }
  NamedTensors outputs;
  for (const auto& [name, array] : runner.Run(arrays, state, &exchange)) {
    outputs.push_back({name, exchange.TensorOf(array)});
  }
  return outputs;
}

}  // namespace gconv
