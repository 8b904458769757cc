#include "converters/state_dict/pickled_tensors.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/pytorch.h"

namespace gconv::state_dict {
namespace {

using Kind = Object::Kind;

constexpr size_t kLongestKey = 256;

struct StorageClass {
  std::string_view name;
  DType dtype;
};

constexpr auto kStorageClasses = std::to_array<StorageClass>({
    {"torch.storage.UntypedStorage", DType::kUInt8},
    {"torch.ByteStorage", DType::kUInt8},
    {"torch.BoolStorage", DType::kBool},
    {"torch.CharStorage", DType::kInt8},
    {"torch.ShortStorage", DType::kInt16},
    {"torch.IntStorage", DType::kInt32},
    {"torch.LongStorage", DType::kInt64},
    {"torch.HalfStorage", DType::kFloat16},
    {"torch.BFloat16Storage", DType::kBFloat16},
    {"torch.FloatStorage", DType::kFloat32},
    {"torch.DoubleStorage", DType::kFloat64},
    {"torch.ComplexFloatStorage", DType::kComplex64},
    {"torch.ComplexDoubleStorage", DType::kComplex128},
});

// (storage, offset, sizes, strides)
constexpr std::string_view kTensor1 = "torch._utils._rebuild_tensor";
// The same, then (requires_grad, hooks[, flags])
constexpr std::string_view kTensor2 = "torch._utils._rebuild_tensor_v2";
// The same, with a dtype before the flags
constexpr std::string_view kTensor3 = "torch._utils._rebuild_tensor_v3";
// (tensor, requires_grad, hooks), and the same with Python attributes
constexpr std::string_view kParameter = "torch._utils._rebuild_parameter";
constexpr std::string_view kParameterWithState = "torch._utils._rebuild_parameter_with_state";
// (function, class, arguments, Python attributes)
constexpr std::string_view kTensorWithState = "torch._tensor._rebuild_from_type_v2";
constexpr std::string_view kTensorClass = "torch.Tensor";

DType DTypeOfStorage(std::string_view class_name) {
  const auto* row = std::ranges::find(kStorageClasses, class_name, &StorageClass::name);
  if (row == kStorageClasses.end()) {
    Fail(ErrorCode::kUnsupported, "gconv does not read the storages of {}", Quote(class_name));
  }
  return row->dtype;
}

DType ReadDType(const Object& name) {
  const std::optional<DType> dtype = ir::DTypeFromTorchName(name.Name());
  if (!dtype) {
    Fail(ErrorCode::kUnsupported, "gconv does not read the dtype {}", Quote(name.text));
  }
  return *dtype;
}

Shape ReadShape(const Object& sequence) {
  if (std::ssize(sequence.Sequence()) > kMaxRank) {
    Fail(ErrorCode::kBadFile, "a tensor has more than {} dimensions", kMaxRank);
  }
  return MapTo<int64_t>(sequence.items, [&](const Object* size) { return size->Integer(); });
}

// Libraries mark tensors with flags, such as _is_hf_initialized, which nothing needs.
void RequireOnlyFlags(const Object& attributes) {
  constexpr size_t kMostFlags = 256;
  const auto is_flag = [](const Object* item) { return item->kind <= Kind::kText; };
  if (attributes.items.size() > 2 * kMostFlags || !std::ranges::all_of(attributes.items, is_flag)) {
    Fail(ErrorCode::kUnsupported, "a tensor has Python attributes that hold data of their own");
  }
}

}  // namespace

bool MakesTensor(std::string_view function) {
  return function.starts_with("torch.") && function.find("._rebuild_") != function.npos;
}

bool IsStorage(const Object& object) {
  return object.kind == Kind::kPersistent && (*object.items[0])[0].Text() == "storage";
}

// ("storage", class, key, location, count[, None or (key of the part, offset, count)])
StorageReference::StorageReference(const Object& persistent) {
  if (!IsStorage(persistent)) {
    Fail(ErrorCode::kBadFile, "a tensor has no storage");
  }
  const Object& id = *persistent.items[0];
  dtype = DTypeOfStorage(id[1].Name());
  key = id[2].Text();
  location = id[3].Text();
  count = id[4].Integer();
  if (id.items.size() > 5 && id[5].kind != Kind::kNone) {
    offset = id[5][1].Integer();
  }
  if (key.size() > kLongestKey || count < 0 || count > kMaxElements || offset < 0 ||
      offset > count) {
    Fail(ErrorCode::kBadFile, "the storage {} has an impossible key or size", Quote(key));
  }
}

ir::Device ReadDevice(std::string_view text) {
  const std::optional<ir::Device> device = ir::ParseDevice(text);
  if (!device) {
    Fail(ErrorCode::kBadFile, "{} is not a device", Quote(text));
  }
  return *device;
}

ir::TensorId TensorBuilder::Add(std::string_view function, const Object& arguments) {
  ir::Tensor tensor = Build(function, arguments, 0);
  const auto [view, added] =
      views_.try_emplace({*tensor.storage, tensor.dtype, tensor.sizes, tensor.strides,
                          tensor.offset, tensor.requires_grad});
  if (added) {
    view->second = state_.tensors.Add(std::move(tensor));
  }
  return view->second;
}

ir::Tensor TensorBuilder::Build(std::string_view function, const Object& arguments, int depth) {
  constexpr int kMostWrappers = 2;
  if (depth < kMostWrappers && function == kTensorWithState &&
      arguments[1].Name() == kTensorClass) {
    RequireOnlyFlags(arguments[3]);
    return Build(arguments[0].Name(), arguments[2], depth + 1);
  }
  if (depth < kMostWrappers && (function == kParameter || function == kParameterWithState) &&
      arguments[0].kind == Kind::kCall) {
    if (function == kParameterWithState) {
      RequireOnlyFlags(arguments[3]);
    }
    const Object& data = arguments[0];
    ir::Tensor tensor = Build(data.items[0]->Name(), *data.items[1], depth + 1);
    tensor.requires_grad = arguments[1].Integer() != 0;
    return tensor;
  }
  if (function != kTensor1 && function != kTensor2 && function != kTensor3) {
    Fail(ErrorCode::kUnsupported,
         "it is made by {}, and gconv reads only dense tensors of torch's own class",
         Quote(function == kTensorWithState ? arguments[1].Name() : function));
  }
  return BuildPlain(function, arguments);
}

ir::Tensor TensorBuilder::BuildPlain(std::string_view function, const Object& arguments) {
  const StorageReference storage(arguments[0]);
  const size_t flags = function == kTensor3 ? 7 : 6;
  if (arguments.items.size() > flags && !arguments[flags].items.empty()) {
    Fail(
        ErrorCode::kUnsupported,
        "a tensor is a conjugated or negated view. Save it after resolve_conj() and resolve_neg()");
  }
  const int64_t offset = arguments[1].Integer();
  if (offset < 0 || offset > kMaxElements) {
    Fail(ErrorCode::kBadFile, "a tensor's offset is {}", offset);
  }
  return {.dtype = function == kTensor3 ? ReadDType(arguments[6]) : storage.dtype,
          .sizes = ReadShape(arguments[2]),
          .strides = ReadShape(arguments[3]),
          .offset = storage.offset + offset,
          .storage = Open(storage),
          .requires_grad = function != kTensor1 && arguments[4].Integer() != 0,
          .device = ReadDevice(storage.location)};
}

ir::StorageId TensorBuilder::Open(const StorageReference& reference) {
  const auto [found, added] = storages_.try_emplace(reference.key);
  if (added) {
    found->second = state_.storages.Add(source_(reference.key));
  }
  const size_t size = state_.storages[found->second].size();
  if (std::cmp_less(size, ByteCount(reference.dtype, reference.count))) {
    Fail(ErrorCode::kBadFile, "the storage {} should have {} bytes, but has {}",
         Quote(reference.key), ByteCount(reference.dtype, reference.count), size);
  }
  return found->second;
}

}  // namespace gconv::state_dict
