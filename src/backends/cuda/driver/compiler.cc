#include "backends/cuda/driver/compiler.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include <nvrtc.h>

#include "backends/cuda/driver/driver.h"
#include "base/error.h"
#include "base/hash.h"

namespace gconv::cuda {
namespace {

// The kernels take their arguments as __grid_constant__, which nothing older has.
constexpr int kOldestArchitecture = 70;
constexpr const char* kDialect = "--std=c++20";

struct NvrtcApi {
  SharedLibrary library = LoadToolkitLibrary(UsableNames("libnvrtc"));

  GCONV_CUDA_FUNCTION(get_error_string, nvrtcGetErrorString);
  GCONV_CUDA_FUNCTION(get_version, nvrtcVersion);
  GCONV_CUDA_FUNCTION(count_architectures, nvrtcGetNumSupportedArchs);
  GCONV_CUDA_FUNCTION(get_architectures, nvrtcGetSupportedArchs);
  GCONV_CUDA_FUNCTION(create_program, nvrtcCreateProgram);
  GCONV_CUDA_FUNCTION(destroy_program, nvrtcDestroyProgram);
  GCONV_CUDA_FUNCTION(compile, nvrtcCompileProgram);
  GCONV_CUDA_FUNCTION(get_log_size, nvrtcGetProgramLogSize);
  GCONV_CUDA_FUNCTION(get_log, nvrtcGetProgramLog);
  GCONV_CUDA_FUNCTION(get_cubin_size, nvrtcGetCUBINSize);
  GCONV_CUDA_FUNCTION(get_cubin, nvrtcGetCUBIN);
};

std::string VersionOf(const NvrtcApi& api) {
  int major = 0;
  int minor = 0;
  api.get_version.Unchecked(&major, &minor);
  return Format("{}.{}", major, minor);
}

// NVRTC opens its builtins by their bare name, which fails where the toolkit is off the loader's
// path, unless they are loaded already.
NvrtcApi LoadNvrtc() {
  NvrtcApi api;
  try {
    LoadToolkitLibrary({"libnvrtc-builtins.so." + VersionOf(api)});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may have a run path of its own.
  }
  return api;
}

const NvrtcApi& Nvrtc() {
  static const NvrtcApi api = LoadNvrtc();
  return api;
}

}  // namespace

template <>
[[noreturn]] void ThrowFailure(const char* function, nvrtcResult status) {
  Fail(ErrorCode::kDevice, "{} failed with {}", function,
       Nvrtc().get_error_string.Unchecked(status));
}

namespace {

std::vector<int> AscendingTargets() {
  int count = 0;
  Nvrtc().count_architectures(&count);
  std::vector<int> ascending(count);
  Nvrtc().get_architectures(ascending.data());
  std::erase_if(ascending, [](int target) { return target < kOldestArchitecture; });
  return ascending;
}

std::string LogOf(nvrtcProgram program) {
  size_t size = 0;  // With the terminator.
  Nvrtc().get_log_size(program, &size);
  std::vector<char> log(size + 1);
  Nvrtc().get_log(program, log.data());
  return log.data();
}

}  // namespace

int ChooseTarget(int architecture) {
  const std::vector<int> ascending = AscendingTargets();
  int chosen = 0;
  for (const int target : ascending) {
    if (RunsOn(target, architecture)) {
      chosen = target;
    }
  }
  if (chosen == 0) {
    Fail(ErrorCode::kDevice, "the GPU is an sm_{}, and this NVRTC compiles for sm_{} to sm_{}. {}",
         architecture, ascending.front(), ascending.back(),
         architecture < ascending.front() ? "Use a newer GPU, or run on the CPU."
                                          : "Install a newer NVRTC.");
  }
  return chosen;
}

std::vector<char> CompileCubin(const std::string& source, int architecture) {
  const std::string target = Format("--gpu-architecture=sm_{}", ChooseTarget(architecture));
  const auto options = std::to_array<const char*>({target.c_str(), kDialect});

  nvrtcProgram program = nullptr;
  Nvrtc().create_program(&program, source.c_str(), "gconv.cu", 0, nullptr, nullptr);
  const auto destroy = [](nvrtcProgram* owned) { Nvrtc().destroy_program.Unchecked(owned); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program);

  const nvrtcResult status = Nvrtc().compile.Unchecked(program, options.size(), options.data());
  if (status == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
    Fail(ErrorCode::kDevice,
         "NVRTC cannot load libnvrtc-builtins. Add the folder that holds it to LD_LIBRARY_PATH.");
  }
  if (status != NVRTC_SUCCESS) {
    Fail(ErrorCode::kDevice, "NVRTC failed with {}:\n{}",
         Nvrtc().get_error_string.Unchecked(status), LogOf(program));
  }
  size_t size = 0;
  Nvrtc().get_cubin_size(program, &size);
  std::vector<char> cubin(size);
  Nvrtc().get_cubin(program, cubin.data());
  return cubin;
}

void RequireTarget(int architecture) {
  const std::vector<int> targets = AscendingTargets();
  if (std::ranges::count(targets, architecture) == 0) {
    std::string names;
    for (const int target : targets) {
      names += Format(" sm_{}", target);
    }
    Fail(ErrorCode::kInvalidInput, "this NVRTC has no sm_{}. Choose from:{}", architecture, names);
  }
}

Installation NvrtcInstallation() {
  return {VersionOf(Nvrtc()), Nvrtc().library.path()};
}

std::string KeyOf(const std::string& source) {
  return HexDigest(std::array{AsBytes(kDialect), AsBytes(source)});
}

std::optional<int> ParseArchitecture(std::string_view name) {
  constexpr std::string_view kPrefix = "sm_";
  int number = 0;
  if (name.starts_with(kPrefix)) {
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
  }
  return name == Format("sm_{}", number) ? std::optional(number) : std::nullopt;
}

}  // namespace gconv::cuda
