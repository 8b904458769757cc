#include <utility>

#include "api/internals.h"
#include "base/elements.h"

namespace gconv {

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count || KindOf(dtype) == DTypeKind::kUndefined) {
    Fail(ErrorCode::kInvalidInput, "there can be no tensor of type {}", ToString(dtype, shape));
  }
  if (dtype == DType::kString) {
    try {
      UnpackStrings(bytes, *count);
    } catch (const Error& error) {
      throw Error(ErrorCode::kInvalidInput, error.what());
    }
  } else if (ByteCount(dtype, *count) != std::ssize(bytes)) {
    Fail(ErrorCode::kInvalidInput, "{} needs {} bytes, not {}", ToString(dtype, shape),
         ByteCount(dtype, *count), bytes.size());
  }
  impl_ = std::make_shared<const Impl>(Impl{{dtype, std::move(shape), Storage::Copy(bytes)}});
}

Tensor::Tensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

DType Tensor::dtype() const {
  return impl_->array.dtype;
}

const std::vector<int64_t>& Tensor::shape() const {
  return impl_->array.shape;
}

std::span<const std::byte> Tensor::bytes() const {
  return impl_->array.data.bytes();
}

NamedTensors Internals::WrapAll(std::vector<NamedArray> arrays) {
  NamedTensors tensors;
  tensors.reserve(arrays.size());
  for (auto& [name, array] : arrays) {
    tensors.push_back({std::move(name), Wrap(std::move(array))});
  }
  return tensors;
}

std::vector<NamedArray> Internals::ArraysOf(const NamedTensors& tensors) {
  std::vector<NamedArray> arrays;
  arrays.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    arrays.push_back({name, Of(tensor)});
  }
  return arrays;
}

}  // namespace gconv
