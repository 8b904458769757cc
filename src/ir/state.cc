#include "ir/state.h"

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/stream.h"

namespace gconv::ir {

bool State::operator==(const State& other) const {
  return tensors == other.tensors && entries == other.entries && submodules == other.submodules &&
         std::ranges::equal(storages, other.storages, SameBytes);
}

TensorId AddTensor(State& state, Array array) {
  return state.tensors.Add({.dtype = array.dtype,
                            .sizes = array.shape,
                            .strides = ContiguousStrides(array.shape),
                            .storage = state.storages.Add(std::move(array.data))});
}

Array ToArray(const State& state, TensorId id) {
  const Tensor& tensor = state.tensors[id];
  if (!tensor.storage) {
    Fail(ErrorCode::kUnsupported, "a sparse tensor cannot be used where a dense one is needed");
  }
  const Storage& storage = state.storages[*tensor.storage];
  if (!IsContiguous(tensor.sizes, tensor.strides)) {
    const Storage loaded = Loaded(storage);
    const std::byte* first = loaded.bytes().data() + ByteCount(tensor.dtype, tensor.offset);
    return GatherStrided(tensor.dtype, first, tensor.sizes, tensor.strides);
  }
  const auto size = static_cast<size_t>(ByteCount(tensor.dtype, ElementCount(tensor.sizes)));
  if (tensor.dtype == DType::kString || size == storage.size()) {
    return {tensor.dtype, tensor.sizes, storage};
  }
  const int64_t start = size == 0 ? 0 : ByteCount(tensor.dtype, tensor.offset);
  return {tensor.dtype, tensor.sizes, storage.Slice(start, size)};
}

}  // namespace gconv::ir
