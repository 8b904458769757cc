#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/internals.h"
#include "bindings.h"
#include "interruptible.h"
#include "storages.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;

// A dtype's code, a shape and row-major elements.
template <typename Elements>
using HostTensor = std::tuple<int, Shape, Elements>;

// Named tensors. A Tensor among them is on a GPU.
template <typename Elements>
using Tensors = std::vector<std::pair<std::string, std::variant<HostTensor<Elements>, Tensor>>>;

// Neither of these copies: a session keeps no input, and its results share bytes with nothing.
NamedTensors FromPython(const Tensors<Storage>& given) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : given) {
    if (const auto* on_gpu = std::get_if<Tensor>(&tensor)) {
      tensors.push_back({name, *on_gpu});
    } else {
      const auto& [dtype, shape, storage] = std::get<0>(tensor);
      tensors.push_back({name, Internals::Wrap({static_cast<DType>(dtype), shape, storage})});
    }
  }
  return tensors;
}

Tensors<NumpyBytes> ToPython(const NamedTensors& results) {
  Tensors<NumpyBytes> tensors;
  for (const auto& [name, tensor] : results) {
    if (Internals::OnGpu(tensor) != nullptr) {
      tensors.emplace_back(name, tensor);
    } else {
      const int dtype = static_cast<int>(tensor.dtype());
      const Storage& data = Internals::Of(tensor).data;
      tensors.emplace_back(name, std::tuple(dtype, tensor.shape(), ToNumpy(data)));
    }
  }
  return tensors;
}

// The call that a signal handler interrupted may hold the session's lock, and this thread's scratch
// memory.
template <typename Body>
auto UnlessNested(const Body& body) {
  if (Cancellation::Current() != nullptr) {
    Fail(ErrorCode::kUnsupported,
         "a signal handler cannot use a session while it interrupts another call of gconv. Have it "
         "set a flag, or raise an exception");
  }
  const Interruptible interruptible;
  return body();
}

void Construct(Session* self, const Module& module, std::string device, int threads,
               bool trust_kernels, bool tf32) {
  new (self) Session(module, {.device = std::move(device),
                              .threads = threads,
                              .trust_kernels = trust_kernels,
                              .tf32 = tf32});
}

Tensors<NumpyBytes> Run(Session& session, const Tensors<Storage>& given, size_t function) {
  const NamedTensors inputs = FromPython(given);
  return ToPython(UnlessNested([&] { return Internals::RunFunction(session, function, inputs); }));
}

Tensors<NumpyBytes> WrittenBuffers(Session& session) {
  return ToPython(UnlessNested([&] { return Internals::WrittenBuffers(session); }));
}

void RestoreBuffers(Session& session, const Tensors<Storage>& given) {
  const NamedTensors buffers = FromPython(given);
  UnlessNested([&] { Internals::RestoreBuffers(session, buffers); });
}

}  // namespace

void BindSession(nb::module_& scope) {
  nb::class_<Session>(scope, "Session")
      .def("__init__", Construct, WithoutGil())
      .def("run", Run, nb::arg(), nb::arg("function") = 0)
      .def("written_buffers", WrittenBuffers)
      .def("restore_buffers", RestoreBuffers);
}

}  // namespace gconv::extension
