#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/internals.h"
#include "base/elements.h"
#include "bindings.h"
#include "interruptible.h"
#include "runtime/carry.h"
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
               bool trust_kernels, bool tf32, std::optional<bool> tf32_convolutions, bool capture,
               runtime::CarryNames carry) {
  new (self) Session(module, {.device = std::move(device),
                              .threads = threads,
                              .trust_kernels = trust_kernels,
                              .tf32 = tf32,
                              .carry = std::move(carry),
                              .tf32_convolutions = tf32_convolutions,
                              .capture = capture});
}

Tensors<NumpyBytes> Run(Session& session, const Tensors<Storage>& given,
                        const Internals::Entry& function, runtime::State* state) {
  const NamedTensors inputs = FromPython(given);
  return ToPython(UnlessNested([&] { return Internals::Run(session, function, inputs, state); }));
}

void Check(Session& session, const Tensors<Storage>& given, size_t function) {
  const NamedTensors inputs = FromPython(given);
  UnlessNested([&] { Internals::CheckInputs(session, function, inputs); });
}

// Calls `use(state, backend)` on the given state, or on the session's own if that is null.
template <typename Use>
void UseState(Session& session, runtime::State* given, const Use& use) {
  UnlessNested([&] {
    Internals::WithState(session, [&](runtime::State& own, schedule::Backend& backend) {
      use(given != nullptr ? *given : own, backend);
    });
  });
}

Tensors<NumpyBytes> ExportState(Session& session, runtime::State* given) {
  runtime::NamedArrays arrays;
  UseState(session, given, [&](auto& state, auto& backend) { arrays = state.Export(backend); });
  return ToPython(Internals::WrapAll(std::move(arrays)));
}

void ImportState(Session& session, const Tensors<Storage>& tensors, runtime::State* given) {
  const runtime::NamedArrays arrays = Internals::ArraysOf(FromPython(tensors));
  UseState(session, given, [&](auto& state, auto&) { state = runtime::State::Import(arrays); });
}

void SelectRows(Session& session, const std::vector<int64_t>& rows, runtime::State* given) {
  const Array indices = MakeArray(DType::kInt64, {std::ssize(rows)}, rows);
  UseState(session, given, [&](auto& state, auto& backend) { state.SelectRows(indices, backend); });
}

void Truncate(Session& session, const std::string& name, size_t axis, int64_t size,
              runtime::State* given) {
  UseState(session, given, [&](auto& state, auto&) { state.Truncate(name, axis, size); });
}

}  // namespace

void BindSession(nb::module_& scope) {
  nb::class_<runtime::State>(scope, "SessionState").def(nb::init());
  const auto state = nb::arg("state") = nb::none();
  nb::class_<Session>(scope, "Session")
      .def("__init__", Construct, nb::arg(), nb::arg("device"), nb::arg("threads"),
           nb::arg("trust_kernels") = false, nb::arg("tf32") = false,
           nb::arg("tf32_convolutions") = nb::none(), nb::arg("capture") = false,
           nb::arg("carry") = runtime::CarryNames(), WithoutGil())
      .def("run", Run, nb::arg(), nb::arg("function") = 0, state)
      .def("check", Check)
      .def("export_state", ExportState, state)
      .def("import_state", ImportState, nb::arg(), state)
      .def("select_rows", SelectRows, nb::arg(), state)
      .def("truncate", Truncate, nb::arg(), nb::arg(), nb::arg(), state);
}

}  // namespace gconv::extension
