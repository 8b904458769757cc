// These run without the stand-in.

#include "backends/cuda/driver/libraries.h"

#include <filesystem>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/cuda/kernel_source.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::test {
namespace {

TEST(CudaLibraries, AMissingLibraryIsNamedWithTheRemedy) {
  const auto load = [] { cuda::LoadToolkitLibrary("libgconv_absent.so.13"); };
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "cannot load libgconv_absent.so.13", load));
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "set CUDA_HOME", load));
}

TEST(CudaLibraries, AnAddedFolderIsSearched) {
  Dl_info known = {};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &known), 0);
  const ScratchFolder folder;
  std::filesystem::create_symlink(known.dli_fname, folder / "libgconv_added.so.13");
  cuda::SearchForLibrariesIn(folder.path());
  EXPECT_NO_THROW(cuda::LoadToolkitLibrary("libgconv_added.so.13"));
}

TEST(CudaLibraries, AMissingDriverIsNamedWithTheRemedy) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
    GTEST_SKIP() << "A driver is on the library path.";
  }
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "cannot load libcuda.so.1", [] { cuda::MakeBackend(0); }));
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "Install NVIDIA's driver", [] { cuda::MakeBackend(0); }));
}

TEST(CudaLibraries, NvrtcCompilesWithoutADriver) {
  const cuda::KernelSource source = {"gather", cuda::DefineOpaqueElement(DType::kFloat32)};
  const std::vector<char> cubin = cuda::CompileCubin(TextOf(source), 90);
  EXPECT_THAT(std::string(cubin.begin(), cubin.end()), testing::HasSubstr(".text.Gather"));
}

// It also shows that every symbol in the driver's table is one that NVIDIA exports.
TEST(CudaLibraries, TheToolkitsStubIsRecognised) {
  const auto stub = std::filesystem::path(GCONV_CUDA_INCLUDE) / "../lib64/stubs/libcuda.so";
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr ||
      dlopen(stub.c_str(), RTLD_LAZY) == nullptr) {
    GTEST_SKIP() << "A driver is loaded already, or the toolkit has no stub.";
  }
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "toolkit's stub", [] { cuda::MakeBackend(0); }));
}

}  // namespace
}  // namespace gconv::test
