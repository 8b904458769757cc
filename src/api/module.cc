#include <utility>

#include "api/internals.h"
#include "archive/archive.h"
#include "archive/distributed.h"
#include "base/profiler.h"
#include "ir/methods.h"
#include "runtime/inputs.h"

namespace gconv {

const ir::Function& Module::Impl::main() const {
  return runtime::MainMethod(module, path);
}

Module::Module(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Module Internals::Open(const std::shared_ptr<const archive::Source>& source) {
  auto [module, reader] = archive::Open(source);
  return Module(std::make_shared<const Module::Impl>(Module::Impl{
      source->name(), source->contents(), &ArchiveFormat(), std::move(module), std::move(reader)}));
}

Module Internals::OpenDistributed(const std::shared_ptr<const archive::Source>& index) {
  const std::filesystem::path folder = std::filesystem::path(index->name()).parent_path();
  return Module(std::make_shared<const Module::Impl>(
      Module::Impl{folder, index->contents(), &DistributedFormat(), archive::JoinShards(index)}));
}

Module Module::Load(const std::filesystem::path& path) {
  const ProfileSpan span("load", "module");
  std::error_code ignored;
  const bool is_distributed = std::filesystem::exists(path / archive::kDistributedIndex, ignored);
  const std::filesystem::path main = is_distributed ? path / archive::kDistributedIndex : path;
  const auto read = [&](const std::shared_ptr<const InputFile>& input) -> Impl {
    const Storage file = ContentsOf(input);
    const FileFormat& format = is_distributed ? DistributedFormat() : FormatByContent(file);
    if (&format != &ArchiveFormat()) {
      return {path, file, &format, format.read(file, main), nullptr, input};
    }
    auto [module, reader] = archive::Open(archive::LocalSource(input));
    return {path, file, &format, std::move(module), std::move(reader), input};
  };
  constexpr int kAttempts = 5;
  for (int attempt = 1;; ++attempt) {
    const auto input = std::make_shared<const InputFile>(main);
    try {
      return WithContext(Escape(path.string()), [&] {
        return Guarded([&] { return Module(std::make_shared<const Impl>(read(input))); });
      });
    } catch (const Error&) {
      // A writer that has just replaced the file removes the old one's side files.
      if (input->IsAt(main) || attempt == kAttempts) {
        throw;
      }
    }
  }
}

std::vector<std::string> Module::Methods() const {
  return ir::MethodNames(impl_->module);
}

Module Module::Method(std::string_view name) const {
  return Guarded([&] {
    const std::vector<size_t> variants = ir::VariantsOf(impl_->module, name);
    if (!ir::HasMethods(impl_->module)) {
      return *this;
    }
    Impl copy = *impl_;
    copy.module = ir::AsForward(impl_->module, variants);
    copy.is_one_method |= variants.size() < impl_->module.functions.size();
    return Module(std::make_shared<const Impl>(std::move(copy)));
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

}  // namespace gconv
