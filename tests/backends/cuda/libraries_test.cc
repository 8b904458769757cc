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
#include "backends/cuda/driver/driver.h"
#include "backends/cuda/kernel_source.h"
#include "setting.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::test {
namespace {

TEST(CudaLibraries, AMissingLibraryIsNamedWithTheRemedy) {
  const auto load = [] { cuda::LoadToolkitLibrary({"libgconv_absent.so.13"}); };
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "cannot load libgconv_absent.so.13", load));
  EXPECT_TRUE(Fails(ErrorCode::kDevice, R"(pip install "gconv[cuda]")", load));
}

// Any small library will do as each copy.
std::filesystem::path Install(const std::filesystem::path& path) {
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::copy_file(GCONV_EMPTY_LIBRARY, path);
  return path;
}

TEST(CudaLibraries, PipsComeBeforeAToolkitsOfAnyVersion) {
  const ScratchFolder folder;
  const Setting home("CUDA_HOME", folder / "toolkit");
  Install(folder / "toolkit/lib64/libgconv_first.so.13");
  const auto toolkits = Install(folder / "toolkit/lib64/libgconv_second.so.13");
  const auto pips = Install(folder / "site/nvidia/cublas/lib/libgconv_first.so.12");
  cuda::SearchForLibrariesIn(folder / "site");
  EXPECT_EQ(cuda::LoadToolkitLibrary(cuda::UsableNames("libgconv_first")).path(), pips);
  EXPECT_EQ(cuda::LoadToolkitLibrary(cuda::UsableNames("libgconv_second")).path(), toolkits);
}

TEST(CudaLibraries, OneThatIsLoadedComesFirst) {
  const ScratchFolder folder;
  const std::string name = std::filesystem::path(GCONV_EMPTY_LIBRARY).filename();
  const auto loaded = Install(folder / "elsewhere" / name);
  Install(folder / "site/nvidia/cu13/lib/libgconv_newer.so.13");
  const Setting sites("GCONV_SITE_PACKAGES", "/absent:" + (folder / "site").string());
  ASSERT_NE(dlopen(loaded.c_str(), RTLD_LAZY), nullptr);
  EXPECT_EQ(cuda::LoadToolkitLibrary({"libgconv_newer.so.13", name}).path(), loaded);
  EXPECT_THAT(cuda::LoadToolkitLibrary({"libgconv_newer.so.13"}).path(),
              testing::HasSubstr("cu13"));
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
  const auto stub = std::filesystem::path(GCONV_NVRTC).parent_path() / "stubs/libcuda.so";
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr ||
      dlopen(stub.c_str(), RTLD_LAZY) == nullptr) {
    GTEST_SKIP() << "A driver is loaded already, or the toolkit has no stub.";
  }
  EXPECT_TRUE(Fails(ErrorCode::kDevice, "toolkit's stub", [] { cuda::MakeBackend(0); }));
}

}  // namespace
}  // namespace gconv::test
