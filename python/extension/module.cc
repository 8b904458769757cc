// gconv._native, which _native.pyi describes. Whatever reads, writes or computes releases the GIL.

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/archives.h"
#include "api/internals.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/processor.h"
#include "base/ranges.h"
#include "bindings.h"
#include "converters/pt2/pt2.h"
#include "converters/readable/onnx/buffers.h"
#include "gconv/history.h"
#include "interruptible.h"
#include "ir/methods.h"
#include "ir/trim.h"
#include "ir/verify.h"
#include "records.h"
#include "remote.h"
#include "reports/graphs.h"
#include "repro/script.h"
#include "storages.h"

namespace gconv::extension {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;

// Any object that offers bytes by DLPack or the buffer protocol.
using Buffer = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void RaiseError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("gconv._error").attr("Error");
    PyErr_SetObject(type.ptr(), type(static_cast<int>(error.code()), error.what()).ptr());
  }
}

void Borrow(Storage* self, const Buffer& buffer) {
  new (self) Storage(std::as_bytes(std::span(buffer.data(), buffer.size())),
                     std::make_shared<Buffer>(buffer));
}

// The methods with no nodes but their checks. The rest take longer to convert than to run.
nb::object Interfaces(const Module& module) {
  const auto& source = *Internals::Of(module);
  std::vector<ir::Function> functions =
      ir::HasMethods(source.module) ? source.module.functions : std::vector{source.main()};
  for (ir::Function& function : functions) {
    if (function.signature) {
      function.signature->module_calls.reset();
    }
    for (ir::Graph& graph : function.graphs) {
      std::erase_if(graph.nodes, [](const ir::Node& node) { return node.op.domain != "gconv"; });
    }
  }
  return ToRecord(functions);
}

std::vector<std::string> ResultNamesOf(const Module& module, size_t function) {
  return ResultNames(Internals::Of(module)->module.functions.at(function));
}

nb::object ImportProgram(std::string_view program, nb::handle record) {
  const auto module = FromRecord<ir::Module>(record);
  return ToRecord([&] {
    const Interruptible interruptible;
    return pt2::ImportProgram(program, module.state);
  }());
}

Module ModuleOf(nb::handle record) {
  auto module = FromRecord<ir::Module>(record);
  ir::Verify(module);
  return Internals::Adopt(std::move(module));
}

// A record has no notes but the module's, so the graphs and their notes do not go through one.
Module Revised(const Module& module, nb::handle record) {
  const ir::Module& source = Internals::Of(module)->module;
  auto revised = FromRecord<ir::Module>(record);
  revised.functions = source.functions;
  revised.notes.onnx_residue = source.notes.onnx_residue;
  for (size_t i = 0; i < std::min(source.state.tensors.size(), revised.state.tensors.size()); ++i) {
    const auto id = static_cast<ir::TensorId>(i);
    revised.state.tensors[id].notes = source.state.tensors[id].notes;
  }
  ir::Verify(revised);
  return Internals::Adopt(std::move(revised));
}

std::vector<size_t> OnnxBuffers(const Module& module) {
  return MapTo<size_t>(readable::onnx::FindBuffers(Internals::Of(module)->module),
                       [](ir::EntryId entry) { return Index(entry); });
}

std::optional<archive::Archive> OpenBase(const std::optional<Module>& base) {
  return base ? std::optional(AsBase(*base)) : std::nullopt;
}

archive::BaseUse UseOfBase(bool link) {
  return link ? archive::BaseUse::kLink : archive::BaseUse::kRefer;
}

void WriteArchive(nb::handle record, const Path& path, bool compress,
                  const std::optional<Module>& base, bool link_base) {
  auto module = FromRecord<ir::Module>(record);
  const Interruptible interruptible;
  WithContext("the module cannot be saved", [&] { ir::Verify(module); });
  ir::TrimStorages(module.state);
  const std::optional<archive::Archive> opened = OpenBase(base);
  archive::Write(module, path, compress, opened ? &*opened : nullptr, UseOfBase(link_base));
}

std::vector<std::string> Save(const Module& module, const Path& path, bool compress,
                              bool allow_loss, int opset, const std::optional<Module>& base,
                              bool link_base) {
  const std::optional<archive::Archive> opened = OpenBase(base);
  return SaveAgainst(module, path, {.compress = compress, .allow_loss = allow_loss, .opset = opset},
                     opened ? &*opened : nullptr, UseOfBase(link_base));
}

std::tuple<std::string, std::string, bool, std::vector<std::string>> Verify(const Module& module) {
  const auto [content_id, passed, examples, digest] = module.Verify();
  return {content_id, digest, passed, examples};
}

// Where the archive is, and then each of its bases, which this finds. Other formats have none.
nb::object Chain(const Module& module) {
  std::vector<std::string> locations;
  if (const auto& reader = Internals::Of(module)->archive) {
    const Interruptible interruptible;
    locations.push_back(reader->source()->location());
    for (const archive::Reader* base : reader->Bases()) {
      locations.push_back(base->source()->location());
    }
  }
  return ToRecord(locations);
}

nb::object EntryNames(const Module& module) {
  const auto names = MapTo<std::string>(Internals::Of(module)->module.state.entries,
                                        [&](const ir::Entry& entry) { return entry.name; });
  return ToRecord(names);
}

nb::bytes ReadStoredFile(const Module& module, std::string_view name) {
  const std::string contents = [&] {
    const Interruptible interruptible;
    return module.ReadFile(name);
  }();
  return nb::bytes(contents.data(), contents.size());
}

// The record is a gconv._backend.recording.Input.
repro::Input InputFromRecord(nb::handle record) {
  repro::Input input{
      .name = nb::cast<std::string>(record.attr("name")),
      .dtype = static_cast<DType>(nb::cast<int>(record.attr("dtype"))),
      .shape = nb::cast<Shape>(record.attr("shape")),
      .strides = nb::cast<Shape>(record.attr("strides")),
      .device = ir::Device{nb::cast<std::string>(record.attr("device").attr("type")),
                           nb::cast<std::optional<int32_t>>(record.attr("device").attr("index"))},
      .requires_grad = nb::cast<bool>(record.attr("requires_grad")),
      .leaf = nb::cast<bool>(record.attr("leaf")),
      .low = nb::cast<repro::Number>(record.attr("low")),
      .high = nb::cast<repro::Number>(record.attr("high")),
      .seed = nb::cast<uint32_t>(record.attr("seed"))};
  if (const auto values = nb::cast<std::optional<Storage>>(record.attr("values"))) {
    input.values = {input.dtype, input.shape, *values};
  }
  return input;
}

void WriteReproducer(nb::handle record, const nb::list& inputs, const Path& path) {
  repro::Case recorded{FromRecord<ir::Module>(record)};
  for (const nb::handle input : inputs) {
    recorded.inputs.push_back(InputFromRecord(input));
  }
  const Interruptible interruptible;
  ir::Verify(recorded.module);
  repro::WriteScript(recorded, path);
}

void BindModule(nb::module_& scope) {
  nb::class_<Module>(scope, "Module")
      .def_static("load", &Module::Load, WithoutGil())
      .def_static("of", ModuleOf)
      .def_static("open_remote", OpenRemote, nb::arg(), nb::arg("is_index") = false)
      .def("chain", Chain)
      .def("verify", Verify, WithoutGil())
      .def("save", Save, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg("link_base") = true, WithoutGil())
      .def(
          "inspect", [](const Module& module) { return module.Inspect(ReportFormat::kJson); },
          WithoutGil())
      .def(
          "examine",
          [](const Module& module, std::string_view target) {
            return module.Examine(target, ReportFormat::kJson).text;
          },
          WithoutGil())
      .def(
          "diff",
          [](const Module& a, const Module& b) { return a.Diff(b, ReportFormat::kJson).text; },
          WithoutGil())
      .def(
          "graphs",
          [](const Module& module) { return reports::ListGraphs(Internals::Of(module)->module); },
          WithoutGil())
      .def(
          "graphs_as_compared",
          [](const Module& a, const Module& b) {
            return reports::ListGraphsAsCompared(Internals::Of(a)->module,
                                                 Internals::Of(b)->module);
          },
          WithoutGil())
      .def(
          "origins",
          [](const Module& module, bool in_session) {
            return reports::ListOrigins(Internals::Of(module)->module, in_session);
          },
          nb::arg("in_session"), WithoutGil())
      .def("record", [](const Module& module) { return ToRecord(Internals::Of(module)->module); })
      .def("revised", Revised)
      .def("onnx_buffers", OnnxBuffers)
      .def("function_hash",
           [](const Module& module, size_t position) {
             return archive::FunctionHash(Internals::Of(module)->module, position);
           })
      .def("map_storages", MapStorages)
      .def("entry_names", EntryNames)
      .def("read_entry", ReadEntry)
      .def("file_names", &Module::Files)
      .def("read_file", ReadStoredFile)
      .def("result_names", ResultNamesOf)
      .def("interfaces", Interfaces);
}

void Bind(nb::module_& scope) {
  // Objects that a test runner or a traceback holds until exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(RaiseError);
  nb::class_<Storage>(scope, "Storage")
      .def("__init__", Borrow)
      .def("copy", [](const Storage& storage) { return Storage::Copy(storage.bytes()); })
      .def_prop_ro("size", &Storage::size);
  BindModule(scope);
  BindGpu(scope);
  BindFormulas(scope);
  BindSession(scope);
  scope.def("copy_storages", CopyStorages, nb::arg().noconvert());
  scope.def(
      "describe_history",
      [](const Path& folder) { return DescribeHistory(folder, ReportFormat::kJson); },
      WithoutGil());
  scope.def("import_program", ImportProgram);
  scope.def("is_archive", [](const nb::bytes& start) {
    return archive::Recognizes(AsBytes({start.c_str(), start.size()}));
  });
  scope.def("missing_features", MissingFeatures);
  scope.def(
      "prune",
      [](const Path& folder, int keep, bool dry_run) {
        return Prune(folder, {keep, dry_run}, ReportFormat::kJson);
      },
      WithoutGil());
  scope.def("save_trace", SaveTrace);
  scope.def("start_trace", StartTrace);
  scope.def("write_archive", WriteArchive, nb::arg(), nb::arg(), nb::arg(),
            nb::arg("base") = nb::none(), nb::arg("link_base") = true);
  scope.def("write_reproducer", WriteReproducer);
}

}  // namespace
}  // namespace gconv::extension

NB_MODULE(_native, scope) {  // NOLINT: the macro's expansion is not ours to mend.
  gconv::extension::Bind(scope);
}
