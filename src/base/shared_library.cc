#include "base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/error.h"

namespace gconv {

SharedLibrary::SharedLibrary(std::span<const std::string> candidates, std::string_view remedy) {
  std::string first_error;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = candidate;
      return;
    }
    if (first_error.empty()) {
      first_error = dlerror();
    }
  }
  Fail(ErrorCode::kDevice, "cannot load {}. {}", first_error, remedy);
}

bool SharedLibrary::IsLoaded(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

void* SharedLibrary::Find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    Fail(ErrorCode::kDevice, "{} has no function {}. Is it too old?", name_, symbol);
  }
  return address;
}

}  // namespace gconv
