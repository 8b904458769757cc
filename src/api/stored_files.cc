// Module::Files, ReadFile and Extract.

#include <algorithm>
#include <map>

#include "api/internals.h"
#include "base/ranges.h"
#include "base/stream.h"
#include "files/extract.h"

namespace gconv {

std::vector<std::string> Module::Files() const {
  return MapTo<std::string>(impl_->module.files, [](const ir::File& file) { return file.name; });
}

std::string Module::ReadFile(std::string_view name) const {
  return Guarded([&] {
    const ir::Module& module = impl_->module;
    const auto file = std::ranges::find(module.files, name, &ir::File::name);
    if (file == module.files.end()) {
      Fail(ErrorCode::kInvalidInput, "{} has no stored file {}", Escape(impl_->path.string()),
           Quote(name));
    }
    std::string contents;
    Stream({&module.state.storages[file->contents], 1},
           [&](Bytes bytes) { contents += AsText(bytes); });
    return contents;
  });
}

void Module::Extract(const std::filesystem::path& folder) const {
  Guarded([&] {
    std::map<std::filesystem::path, Storage> files;
    for (const auto& [name, contents] : impl_->module.files) {
      files.emplace(name, impl_->module.state.storages[contents]);
    }
    ExtractFiles(files, folder);
  });
}

}  // namespace gconv
