#include "ir/verify.h"

#include <set>
#include <string_view>
#include <unordered_set>

#include "base/dtype.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "ir/methods.h"
#include "ir/stored_files.h"
#include "ir/verify_internal.h"

namespace gconv::ir {
namespace internal {
namespace {

void VerifyDType(DType dtype) {
  const auto code = static_cast<int>(dtype);
  Require(DTypeFromCode(code).has_value(), "dtype {} is not known", code);
}

void VerifyCollection(const State& state, const Collection& collection, Place place, int depth) {
  Require(collection.kind <= CollectionKind::kObject, "a collection is of no known kind");
  const bool keyed = collection.kind >= CollectionKind::kDict;
  Require(collection.keys.size() == (keyed ? collection.items.size() : 0),
          "a collection has {} keys for {} items", collection.keys.size(), collection.items.size());
  for (const Datum& key : collection.keys) {
    VerifyDatum(state, key, Place::kPlainData, depth + 1);
  }
  for (const Datum& item : collection.items) {
    VerifyDatum(state, item, place, depth + 1);
  }
}

}  // namespace

void VerifyType(const Type& type, int depth) {
  Require(depth <= kMaxNesting, "a type nests more than {} deep", kMaxNesting);
  Require(type.kind <= TypeKind::kOpaque, "a type is of no known kind");
  VerifyDType(type.dtype);
  Require(!type.shape || std::ssize(*type.shape) <= kMaxRank, "a type has more than {} dimensions",
          kMaxRank);
  const bool container = type.kind == TypeKind::kList || type.kind == TypeKind::kOptional ||
                         type.kind == TypeKind::kMap;
  Require(type.element.size() == (container ? 1 : 0), "a type has {} element types",
          type.element.size());
  if (container) {
    VerifyType(type.element[0], depth + 1);
  }
}

void VerifyDatum(const State& state, const Datum& datum, Place place, int depth) {
  Require(depth <= kMaxNesting, "data nests more than {} deep", kMaxNesting);
  std::visit(
      Overloaded{
          [](DType dtype) { VerifyDType(dtype); }, [](const Type& type) { VerifyType(type); },
          [&](TensorId id) {
            Require(state.tensors.Contains(id), "tensor {} does not exist", Index(id));
          },
          [&](ValueId) { Require(place != Place::kPlainData, "plain data refers to a value"); },
          [&](GraphId) { Require(place == Place::kNode, "a region stands outside a node"); },
          [&](const AttributeRef&) {
            Require(place == Place::kNode, "an attribute reference stands outside a node");
          },
          [&](const Collection& collection) { VerifyCollection(state, collection, place, depth); },
          [](const auto&) {}},
      datum.variant());
}

}  // namespace internal

namespace {

using internal::Place;
using internal::Require;
using internal::VerifyDatum;

// One more than the position of the last element that a tensor reaches.
int64_t Extent(const Tensor& tensor) {
  Require(tensor.offset >= 0 && tensor.offset <= kMaxElements, "its offset is {}", tensor.offset);
  int64_t extent = tensor.offset + 1;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    const int64_t steps = tensor.sizes[axis] - 1;
    const int64_t stride = tensor.strides[axis];
    Require(stride >= 0 && (steps <= 0 || stride <= (kMaxElements - extent) / steps),
            "it has a stride of {}", stride);
    extent += steps > 0 ? steps * stride : 0;
  }
  return ElementCount(tensor.sizes) == 0 ? 0 : extent;
}

void VerifyDense(const State& state, const Tensor& tensor) {
  Require(state.storages.Contains(*tensor.storage), "its storage does not exist");
  Require(tensor.strides.size() == tensor.sizes.size(), "it has {} sizes but {} strides",
          tensor.sizes.size(), tensor.strides.size());
  const int64_t extent = Extent(tensor);
  Require(ByteWidth(tensor.dtype) > 0 ||
              (tensor.offset == 0 && IsContiguous(tensor.sizes, tensor.strides)),
          "{} elements must be row-major and at offset 0", DTypeName(tensor.dtype));
  // Even an empty string takes the bytes that give its length.
  const DType least = tensor.dtype == DType::kString ? DType::kUInt64 : tensor.dtype;
  const size_t available = state.storages[*tensor.storage].size();
  Require(std::cmp_less_equal(ByteCount(least, extent), available),
          "it needs {} bytes, but its storage has {}", ByteCount(least, extent), available);
}

void VerifyTensor(const State& state, TensorId id) {
  const Tensor& tensor = state.tensors[id];
  VerifyDatum(state, tensor.dtype, Place::kPlainData);
  Require(tensor.dtype != DType::kUndefined, "it has no dtype");
  Require(CheckedElementCount(tensor.sizes).has_value(), "its shape is negative or too large");
  Require(tensor.storage.has_value() != tensor.sparse.has_value(),
          "it must have either a storage or sparse parts");
  if (tensor.storage) {
    VerifyDense(state, tensor);
    return;
  }
  for (const TensorId part : {tensor.sparse->values, tensor.sparse->indices}) {
    Require(part < id && state.tensors[part].storage.has_value(),
            "its parts must be earlier, dense tensors");
  }
}

void VerifyState(const State& state) {
  for (size_t i = 0; i < state.tensors.size(); ++i) {
    WithContext([&] { return Format("tensor {}", i); },
                [&] { VerifyTensor(state, static_cast<TensorId>(i)); });
  }
  std::unordered_set<std::string_view> names;
  for (const Entry& entry : state.entries) {
    WithContext([&] { return Format("state entry {}", Quote(entry.name)); },
                [&] {
                  Require(names.insert(entry.name).second, "another has the same name");
                  Require(entry.kind <= EntryKind::kAttribute, "it is of no known kind");
                  VerifyDatum(state, entry.tensor, Place::kPlainData);
                });
  }
  for (const Submodule& submodule : state.submodules) {
    VerifyDatum(state, submodule.attributes, Place::kPlainData);
    VerifyDatum(state, submodule.extra_state.value_or(None()), Place::kPlainData);
  }
}

void VerifyExtras(const Module& module) {
  for (const CompileSettings& settings : module.compile_settings) {
    VerifyDatum(module.state, settings.options, Place::kPlainData);
    for (const Wrapper& wrapper : settings.chain) {
      VerifyDatum(module.state, wrapper.state, Place::kPlainData);
    }
  }
  for (const Example& example : module.examples) {
    for (const auto* tensors : {&example.inputs, &example.outputs}) {
      for (const auto& [name, tensor] : *tensors) {
        VerifyDatum(module.state, tensor, Place::kPlainData);
      }
    }
  }
  for (const Kernel& kernel : module.kernels) {
    Require(module.state.storages.Contains(kernel.code), "a kernel's storage does not exist");
  }
}

}  // namespace

void Verify(const Module& module) {
  VerifyState(module.state);
  VerifyMethods(module);
  const bool has_variants = HasMethods(module);
  std::set<std::pair<OpName, Mode>> defined;
  for (const Function& function : module.functions) {
    const auto check = [&] {
      Require(has_variants || defined.emplace(function.name, function.mode).second,
              "it is defined twice");
      internal::VerifyFunction(module.state, function);
    };
    if (&function == module.main()) {
      check();
    } else {
      WithContext(Format("function {}", ToString(function.name)), check);
    }
  }
  VerifyExtras(module);
  VerifyFiles(module);
}

}  // namespace gconv::ir
