// libredirect.so: preloaded, it lets gconv find and load the real libraries, as it does for a user.
// The functions that gconv then looks up in them are the stand-ins', which call those libraries.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include <dlfcn.h>
#include <link.h>

namespace {

struct Redirection {
  const char* prefix;  // Of the functions.
  const char* stand_in;
  const char* setting;  // Where the stand-in reads the real library's path.
};

constexpr auto kRedirections = std::to_array<Redirection>({
    {"cublasLt", STANDIN_FOLDER "/libcublasLt.so.13", "CUDA_STANDIN_CUBLAS"},
    {"cudnn", STANDIN_FOLDER "/libcudnn.so.9", "CUDA_STANDIN_CUDNN"},
    {"nvrtc", STANDIN_FOLDER "/libnvrtc.so.13", "CUDA_STANDIN_NVRTC"},
});

using LookUp = void*(void*, const char*) noexcept;

LookUp* RealLookUp() {
  static auto* const real = reinterpret_cast<LookUp*>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  return real;
}

// Returns the library in which the name is to be looked up. One that the real library lacks fails.
[[gnu::noinline]] void* Redirected(void* library, const char* name, const void* caller) {
  const auto found = std::ranges::find_if(kRedirections, [&](const Redirection& each) {
    return std::strncmp(name, each.prefix, std::strlen(each.prefix)) == 0;
  });
  Dl_info info = {};
  if (found == kRedirections.end() || dladdr(caller, &info) == 0) {
    return library;
  }
  const std::string file = basename(info.dli_fname);
  if ((file != "gconv" && !file.starts_with("_native.")) || !RealLookUp()(library, name)) {
    return library;
  }
  const link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  setenv(found->setting, map->l_name, /*replace=*/0);
  void* stand_in = dlopen(found->stand_in, RTLD_LAZY);
  return std::strstr(name, "GetVersion") != nullptr ? library : stand_in;
}

}  // namespace

// It ends in a tail call, since RTLD_NEXT depends on who the caller is.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* dlsym(void* library, const char* name) noexcept {
  return RealLookUp()(Redirected(library, name, __builtin_return_address(0)), name);
}
