// Where kernels come from, and how weights reach the device.

#include <algorithm>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/disk_cache.h"
#include "backends/cuda/driver/device.h"
#include "backends/cuda/driver/event.h"
#include "backends/cuda/driver/memory.h"
#include "base/error.h"
#include "base/profiler.h"
#include "prim/elementwise.h"
#include "setting.h"
#include "standin/context.h"
#include "tests/backends/cases.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::test {
namespace {

namespace fs = std::filesystem;
using standin::ReadCounters;

// No test of this program touches the user's own cache.
const Setting kTestsCache("XDG_CACHE_HOME", GCONV_TESTS_CACHE);

const Case kDouble = {"Double", [](Sketch& s) { return std::vector{s.Input({5}) * 2}; }};

class CudaKernels : public testing::Test {
 protected:
  // Checks a case on a new backend, and returns how many kernels NVRTC compiled for it.
  static int64_t Compilations(const cuda::Options& options = {}) {
    StartProfiling();
    CheckCase(*cuda::MakeBackend(0, options), kDouble);
    return std::ranges::count(StopProfiling(), "nvrtc", &ProfileEvent::category);
  }

  static std::vector<cuda::StoredKernel> Precompile(const std::string& architecture) {
    Sketch sketch;
    const prim::Graph graph = sketch.builder().Finish(kDouble.build(sketch));
    return cuda::Precompile(std::vector{schedule::MakeSchedule(graph)}, architecture);
  }

  fs::path Folder() const { return home / "gconv/kernels"; }
  fs::path Entry() const { return *fs::directory_iterator(Folder()); }

  const ScratchFolder home;
  const Setting cache{"XDG_CACHE_HOME", home.path()};
};

TEST_F(CudaKernels, AreCompiledOnceForEachArchitecture) {
  EXPECT_EQ(Compilations(), 1);
  EXPECT_EQ(Compilations(), 0);
  const Setting other("CUDA_STANDIN_ARCHITECTURE", 80);
  EXPECT_EQ(Compilations(), 1);
}

TEST_F(CudaKernels, ADamagedEntryIsRebuilt) {
  Compilations();
  const std::string sound = ReadText(Entry());
  std::string flipped = sound;
  flipped[sound.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, sound.substr(0, sound.size() / 2), std::string()}) {
    WriteText(Entry(), damaged);
    EXPECT_EQ(Compilations(), 1);
    EXPECT_TRUE(ReadText(Entry()) == sound);
  }
}

TEST_F(CudaKernels, AnEntryThatTheDriverRefusesIsRebuilt) {
  Compilations();
  cuda::DiskCache().Put(Entry().filename(), std::vector(64, 'x'));
  EXPECT_EQ(Compilations(), 1);
  EXPECT_EQ(Compilations(), 0);
}

TEST_F(CudaKernels, ACacheThatCannotBeWrittenIsNoError) {
  WriteText(home / "gconv", "a file, where a folder should be");
  EXPECT_EQ(Compilations(), 1);
}

TEST_F(CudaKernels, ACacheThatOthersCanWriteIsIgnored) {
  Compilations();
  fs::permissions(Folder(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(Compilations(), 1);
}

TEST_F(CudaKernels, ConcurrentWritersNeverShowPartOfAnEntry) {
  const std::vector cubin(100'000, 'x');
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      for (int turn = 0; turn < 10; ++turn) {
        cuda::DiskCache().Put("entry", cubin);
        EXPECT_TRUE(cuda::DiskCache().Find("entry") == cubin);
      }
    });
  }
  writers.clear();
  EXPECT_EQ(std::distance(fs::directory_iterator(Folder()), {}), 1);
}

TEST_F(CudaKernels, StoredOnesServeTheirOwnAndLaterMinorArchitectures) {
  const cuda::Options options = {.trusted = Precompile("sm_80")};
  for (const int architecture : {80, 89}) {
    const Setting setting("CUDA_STANDIN_ARCHITECTURE", architecture);
    EXPECT_EQ(Compilations(options), 0);
  }
  EXPECT_THAT(home.List(), testing::IsEmpty());
}

TEST_F(CudaKernels, StaleAndForeignOnesAreIgnored) {
  const cuda::StoredKernel sound = Precompile("sm_90").at(0);
  const cuda::StoredKernel foreign = Precompile("sm_80").at(0);
  EXPECT_EQ(Compilations({.trusted = {foreign,
                                      {"another key", "sm_90", sound.cubin},
                                      {sound.key, "gfx90a", sound.cubin},
                                      {sound.key, "sm_90", foreign.cubin},
                                      {sound.key, "sm_90", {}}}}),
            1);
}

Storage Noise(size_t size) {
  std::minstd_rand random(size);
  return Storage::Build(size, [&](std::span<std::byte> bytes) {
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  });
}

class CudaUpload : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(ReadCounters().events_and_pins, 0); }

  schedule::Memory Blank(size_t size) {
    return backend->Upload(Storage::Copy(std::vector<std::byte>(size)));
  }

  bool Holds(const schedule::Memory& memory, const Storage& expected) {
    return AsText(backend->Download(memory, expected.size()).bytes()) == AsText(expected.bytes());
  }

  void Check(const std::vector<size_t>& sizes) {
    std::vector<schedule::Memory> targets;
    std::vector<cuda::Transfer> transfers;
    transfers.reserve(sizes.size());
    for (const size_t size : sizes) {
      transfers.push_back({Noise(size), targets.emplace_back(Blank(size)).get()});
    }
    cuda::Upload(0, transfers);
    for (size_t i = 0; i < sizes.size(); ++i) {
      EXPECT_TRUE(Holds(targets[i], transfers[i].source)) << sizes[i] << " bytes";
    }
  }

  const std::unique_ptr<cuda::Backend> backend = cuda::MakeBackend(0);
};

TEST_F(CudaUpload, WeightsGoRoundARingThatIsSmallerThanThey) {
  std::vector<size_t> sizes = {kMebibyte - 1, kMebibyte, kMebibyte + 1, 5 * kMebibyte + 7};
  for (size_t size = 1; size < 70; ++size) {
    sizes.push_back(size);
  }
  const int64_t before = ReadCounters().bytes_pinned;
  Check(sizes);
  EXPECT_GT(ReadCounters().bytes_pinned, before);
  EXPECT_LE(ReadCounters().bytes_pinned - before, 32 * kMebibyte);
}

TEST_F(CudaUpload, FewBytesPinNothing) {
  const int64_t before = ReadCounters().bytes_pinned;
  Check({1, 1000});
  EXPECT_EQ(ReadCounters().bytes_pinned, before);
}

TEST_F(CudaUpload, PageableMemoryServesWherePinnedIsRefused) {
  const Setting refuse("CUDA_STANDIN_CAN_PIN", 0);
  Check({2 * kMebibyte + 1});
}

TEST_F(CudaUpload, DamageIsReportedAndTheDeviceStaysUsable) {
  const schedule::Memory target = Blank(2 * kMebibyte);
  const Storage damaged =
      Storage::Lazy(kMebibyte, []() -> Storage { Fail(ErrorCode::kBadFile, "it is damaged"); });
  const std::vector<cuda::Transfer> transfers = {{Noise(2 * kMebibyte), target.get()},
                                                 {damaged, target.get()}};
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "it is damaged", [&] { cuda::Upload(0, transfers); }));
  Check({2 * kMebibyte});
}

// The stand-in must punish a missing wait, or the tests above would show nothing.
TEST_F(CudaUpload, TheStandInDoesOnlyTheWorkThatAnEventFollows) {
  const cuda::Device writer(0);
  const cuda::Device reader(0);
  const cuda::Device::Scope scope(writer);
  const schedule::Memory memory = Blank(1);
  const auto read = [&] {
    std::byte value{};
    reader.Read(cuda::AddressOf(memory), {&value, 1});
    return static_cast<int>(value);
  };
  const cuda::Event event;
  cuMemsetD8Async(cuda::AddressOf(memory), 1, 1, writer.stream());
  event.Record(writer.stream());
  cuMemsetD8Async(cuda::AddressOf(memory), 2, 1, writer.stream());
  EXPECT_EQ(read(), 0);
  event.MakeStreamWait(reader.stream());
  EXPECT_EQ(read(), 1);
  event.Record(writer.stream());
  event.Synchronize();
  EXPECT_EQ(read(), 2);
}

}  // namespace
}  // namespace gconv::test
