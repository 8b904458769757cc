#include <utility>

#include "api/inputs.h"
#include "api/internals.h"
#include "archive/archive.h"
#include "base/trace.h"
#include "repro/script.h"

namespace gconv {

const ir::Function& Module::Impl::main() const {
  if (module.main() == nullptr) {
    Fail(ErrorCode::kUnsupported, "{} holds state but no graph", Escape(path.string()));
  }
  return *module.main();
}

Module::Module(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Module Internals::Open(const std::shared_ptr<const archive::Source>& source) {
  auto [module, reader] = archive::Open(source);
  return Module(std::make_shared<const Module::Impl>(Module::Impl{
      source->name(), source->mapping(), &ArchiveFormat(), std::move(module), std::move(reader)}));
}

Module Module::Load(const std::filesystem::path& path) {
  const TraceSpan span("load", "module");
  return ReadFile(path, [&](const Storage& file) {
    const FileFormat& format = FormatByContent(file.bytes());
    if (&format == &ArchiveFormat()) {
      return Internals::Open(archive::LocalSource(file, path));
    }
    return Module(std::make_shared<const Impl>(Impl{path, file, &format, format.read(file, path)}));
  });
}

NamedTensors Module::State() const {
  return Guarded([&] {
    const ir::State& state = impl_->module.state;
    NamedTensors tensors;
    for (const ir::Entry& entry : state.entries) {
      tensors.push_back({entry.name, Internals::Wrap(ToArray(state, entry.tensor))});
    }
    return tensors;
  });
}

NamedTensors Module::SampleInputs() const {
  return Guarded([&] {
    NamedTensors inputs;
    if (const auto own = repro::ReadInputs(impl_->file, impl_->path)) {
      for (const repro::Input& input : *own) {
        inputs.push_back({input.name, Internals::Wrap(Elements(input))});
      }
      return inputs;
    }
    if (impl_->module.examples.empty()) {
      return RandomInputs(impl_->main());
    }
    for (const auto& [name, tensor] : impl_->module.examples[0].inputs) {
      inputs.push_back({name, Internals::Wrap(ToArray(impl_->module.state, tensor))});
    }
    return inputs;
  });
}

}  // namespace gconv
