// Tensors to and from other libraries.

#include <algorithm>
#include <array>
#include <utility>

#include <dlpack/dlpack.h>

#include "api/internals.h"
#include "backends/cuda/shared_bytes.h"
#include "base/dtype.h"

namespace gconv {
namespace {

struct Code {
  DType dtype;
  DLDataTypeCode code;
};

constexpr auto kCodes = std::to_array<Code>({
    {DType::kBool, kDLBool},
    {DType::kInt8, kDLInt},
    {DType::kInt16, kDLInt},
    {DType::kInt32, kDLInt},
    {DType::kInt64, kDLInt},
    {DType::kUInt8, kDLUInt},
    {DType::kUInt16, kDLUInt},
    {DType::kUInt32, kDLUInt},
    {DType::kUInt64, kDLUInt},
    {DType::kFloat16, kDLFloat},
    {DType::kFloat32, kDLFloat},
    {DType::kFloat64, kDLFloat},
    {DType::kBFloat16, kDLBfloat},
    {DType::kComplex32, kDLComplex},
    {DType::kComplex64, kDLComplex},
    {DType::kComplex128, kDLComplex},
    {DType::kFloat8E4M3FN, kDLFloat8_e4m3fn},
    {DType::kFloat8E4M3FNUZ, kDLFloat8_e4m3fnuz},
    {DType::kFloat8E5M2, kDLFloat8_e5m2},
    {DType::kFloat8E5M2FNUZ, kDLFloat8_e5m2fnuz},
    {DType::kFloat8E8M0, kDLFloat8_e8m0fnu},
});

DType FromDLDataType(DLDataType type) {
  const auto row = std::ranges::find_if(kCodes, [&](const Code& each) {
    return each.code == type.code && BitWidth(each.dtype) == type.bits && type.lanes == 1;
  });
  if (row == kCodes.end()) {
    Fail(ErrorCode::kUnsupported, "gconv has no dtype for DLPack's code {} with {} x {} bits",
         type.code, type.lanes, type.bits);
  }
  return row->dtype;
}

DLDataType ToDLDataType(DType dtype) {
  const auto row = std::ranges::find(kCodes, dtype, &Code::dtype);
  if (row == kCodes.end()) {
    Fail(ErrorCode::kUnsupported, "a tensor of {} cannot pass by DLPack", DTypeName(dtype));
  }
  return {static_cast<uint8_t>(row->code), static_cast<uint8_t>(BitWidth(dtype)), 1};
}

Shape ShapeOf(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank ||
      !CheckedElementCount({tensor.shape, static_cast<size_t>(tensor.ndim)})) {
    Fail(ErrorCode::kInvalidInput, "a DLPack tensor's shape is negative or too large");
  }
  return {tensor.shape, tensor.shape + tensor.ndim};
}

// What a consumer holds until it calls the deleter.
struct ExportedTensor {
  DLManagedTensorVersioned managed;
  Shape shape;
  Shape strides;
  std::shared_ptr<const void> elements;
};

}  // namespace

Tensor Tensor::FromDLPack(DLManagedTensorVersioned* managed, void* stream) {
  if (managed == nullptr) {
    Fail(ErrorCode::kInvalidInput, "the DLPack tensor is null");
  }
  const std::shared_ptr<DLManagedTensorVersioned> owner(managed, [](auto* self) {
    if (self->deleter != nullptr) {
      self->deleter(self);
    }
  });
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    Fail(ErrorCode::kUnsupported, "gconv reads DLPack {}, and this tensor is of DLPack {}",
         DLPACK_MAJOR_VERSION, managed->version.major);
  }
  const DLTensor& tensor = managed->dl_tensor;
  const DType dtype = FromDLDataType(tensor.dtype);
  const Shape shape = ShapeOf(tensor);
  const auto size = static_cast<size_t>(ByteCount(dtype, ElementCount(shape)));
  const auto* first =
      size == 0 ? nullptr : static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
  const bool dense =
      size == 0 || tensor.strides == nullptr || IsContiguous(shape, {tensor.strides, shape.size()});

  switch (tensor.device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
      return Internals::Wrap(
          dense ? Array{dtype, shape, Storage({first, size}, owner)}
                : GatherStrided(dtype, first, shape, {tensor.strides, shape.size()}));
    case kDLCUDA:
      if (!dense) {
        Fail(ErrorCode::kInvalidInput, "a tensor on a GPU must be row-major. Make it contiguous.");
      }
      return Internals::Wrap(dtype, shape, {tensor.device.device_id, {owner, first}, size, stream});
    default:
      Fail(ErrorCode::kUnsupported, "gconv cannot read DLPack's device type {}",
           static_cast<int>(tensor.device.device_type));
  }
}

DLManagedTensorVersioned* Tensor::ToDLPack(void* stream) const {
  const DLDataType type = ToDLDataType(dtype());
  auto exported = std::make_unique<ExportedTensor>();
  exported->shape = shape();
  exported->strides = ContiguousStrides(shape());
  DLDevice device = {kDLCPU, 0};
  if (impl_->on_gpu != nullptr) {
    device = {kDLCUDA, impl_->on_gpu->device};
    exported->elements = cuda::Lend(*impl_->on_gpu, stream);
  } else {
    const auto storage = std::make_shared<Storage>(Aligned(impl_->array.data));
    exported->elements = {storage, storage->bytes().data()};
  }
  exported->managed = {.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                       .manager_ctx = exported.get(),
                       .deleter =
                           [](DLManagedTensorVersioned* self) {
                             delete static_cast<ExportedTensor*>(self->manager_ctx);
                           },
                       .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
                       .dl_tensor = {.data = const_cast<void*>(exported->elements.get()),
                                     .device = device,
                                     .ndim = static_cast<int32_t>(exported->shape.size()),
                                     .dtype = type,
                                     .shape = exported->shape.data(),
                                     .strides = exported->strides.data()}};
  return &exported.release()->managed;
}

std::string Tensor::device() const {
  return impl_->on_gpu != nullptr ? Format("cuda:{}", impl_->on_gpu->device) : "cpu";
}

Tensor Internals::Wrap(DType dtype, Shape shape, const cuda::SharedBytes& bytes) {
  auto shared = std::make_shared<const cuda::SharedBytes>(bytes);
  Storage on_host = Storage::Lazy(bytes.size, [shared] { return cuda::Download(*shared); });
  return Tensor(std::make_shared<const Tensor::Impl>(
      Tensor::Impl{{dtype, std::move(shape), std::move(on_host)}, std::move(shared)}));
}

}  // namespace gconv
