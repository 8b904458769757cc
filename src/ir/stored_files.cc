#include "ir/stored_files.h"

#include <string_view>
#include <unordered_set>

#include "base/text.h"
#include "ir/verify_internal.h"

namespace gconv::ir {
namespace {

using internal::Require;

constexpr size_t kLongestComponent = 255;  // NAME_MAX, on every common file system.

void VerifyComponent(std::string_view component) {
  Require(!component.empty() && !component.starts_with('.'),
          "its name must be a relative path, in which no part is empty or starts with a dot");
  Require(component.size() <= kLongestComponent, "a part of its name has over {} bytes",
          kLongestComponent);
}

void VerifyFileName(std::string_view name, const std::unordered_set<std::string_view>& names) {
  Require(name.size() <= kLongestFileName, "its name has over {} bytes", kLongestFileName);
  Require(Escape(name) == name, "its name must be printable UTF-8, with no backslash or quote");
  size_t start = 0;
  for (size_t slash = 0; (slash = name.find('/', start)) != std::string_view::npos;) {
    VerifyComponent(name.substr(start, slash - start));
    Require(!names.contains(name.substr(0, slash)), "its folder is the name of another file");
    start = slash + 1;
  }
  VerifyComponent(name.substr(start));
}

}  // namespace

void VerifyFiles(const Module& module) {
  Require(module.files.size() <= kMaxFiles, "it has {} stored files, and the limit is {}",
          module.files.size(), kMaxFiles);
  std::unordered_set<std::string_view> names;
  for (const File& file : module.files) {
    Require(names.insert(file.name).second, "the file {} is stored twice", Quote(file.name));
  }
  for (const File& file : module.files) {
    WithContext(Format("the stored file {}", Quote(file.name)), [&] {
      VerifyFileName(file.name, names);
      Require(module.state.storages.Contains(file.contents), "its storage does not exist");
    });
  }
}

}  // namespace gconv::ir
