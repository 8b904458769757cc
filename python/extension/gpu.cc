#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <dlpack/dlpack.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/internals.h"
#include "backends/cuda/cuda_backend.h"
#include "bindings.h"
#include "interruptible.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;
using Versioned = DLManagedTensorVersioned;
using Legacy = DLManagedTensor;

// A consumer renames a capsule, to say that it will call the deleter.
template <typename Managed>
constexpr const char* kFresh = std::is_same_v<Managed, Legacy> ? "dltensor" : "dltensor_versioned";
template <typename Managed>
constexpr const char* kUsed =
    std::is_same_v<Managed, Legacy> ? "used_dltensor" : "used_dltensor_versioned";

// The same tensor in the other structure, which then owns the first.
template <typename To, typename From>
To* Rewrap(From* inner) {
  auto* outer = new To{.dl_tensor = inner->dl_tensor};
  outer->manager_ctx = inner;
  outer->deleter = [](To* self) {
    if (auto* owned = static_cast<From*>(self->manager_ctx); owned->deleter != nullptr) {
      owned->deleter(owned);
    }
    delete self;
  };
  if constexpr (std::is_same_v<To, Versioned>) {
    outer->version = {DLPACK_MAJOR_VERSION, 0};
  }
  return outer;
}

template <typename Managed>
Managed* Consume(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kFresh<Managed>) == 0) {
    return nullptr;
  }
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>));
  PyCapsule_SetName(capsule, kUsed<Managed>);
  return managed;
}

template <typename Managed>
nb::object Encapsulate(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, kFresh<Managed>, [](PyObject* capsule) {
    const nb::error_scope pending;
    if (auto* unused = Consume<Managed>(capsule)) {
      unused->deleter(unused);
    }
  }));
}

Tensor FromCapsule(nb::handle capsule, uintptr_t stream) {
  auto* legacy = Consume<Legacy>(capsule.ptr());
  auto* managed = legacy ? Rewrap<Versioned>(legacy) : Consume<Versioned>(capsule.ptr());
  Tensor tensor = Tensor::FromDLPack(managed, std::bit_cast<void*>(stream));
  if (Internals::OnGpu(tensor) == nullptr) {
    Fail(ErrorCode::kInvalidInput, "a tensor says that it is on a GPU, and its capsule does not");
  }
  return tensor;
}

nb::object ToCapsule(const Tensor& tensor, uintptr_t stream, bool versioned) {
  Versioned* managed = tensor.ToDLPack(std::bit_cast<void*>(stream));
  managed->flags = 0;  // A session's result shares its bytes with nothing.
  return versioned ? Encapsulate(managed) : Encapsulate(Rewrap<Legacy>(managed));
}

// Tensor::bytes would keep what it first saw, and a consumer may have written since.
Storage Download(const Tensor& tensor) {
  return cuda::Download(*Internals::OnGpu(tensor));
}

void Upload(int device, const std::vector<std::pair<Storage, uintptr_t>>& pairs) {
  std::vector<cuda::Transfer> transfers;
  transfers.reserve(pairs.size());
  for (const auto& [source, address] : pairs) {
    transfers.push_back({source, std::bit_cast<const void*>(address)});
  }
  cuda::Upload(device, transfers);
}

}  // namespace

void BindGpu(nb::module_& scope) {
  nb::class_<Tensor>(scope, "GpuTensor")
      .def_static("from_capsule", FromCapsule)
      .def("to_capsule", ToCapsule)
      .def("download", Download, WithoutGil())
      .def_prop_ro("dtype", [](const Tensor& tensor) { return static_cast<int>(tensor.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("device", [](const Tensor& tensor) { return Internals::OnGpu(tensor)->device; });
  scope.def(
      "describe_devices", [] { return DescribeDevices(ReportFormat::kJson).text; }, WithoutGil());
  scope.def("upload", Upload, WithoutGil());
  scope.def("search_for_libraries_in", [](const nb::bytes& site_packages) {
    cuda::SearchForLibrariesIn(site_packages.c_str());
  });
}

}  // namespace gconv::extension
