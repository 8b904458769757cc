#include "files/input_file.h"

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "base/read_ahead.h"
#include "base/stream.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv {
namespace {

namespace fs = std::filesystem;

struct InputFileTest : testing::Test {
  InputFileTest() {
    test::WriteText(path, "old content");
    // A file system's clock may tick only every few milliseconds.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }

  static testing::AssertionResult IsRefused(const Storage& storage) {
    return test::Fails(ErrorCode::kBadFile, "model.bin: it has been changed",
                       [&] { storage.bytes(); });
  }

  const test::ScratchFolder folder;
  const fs::path path = folder / "model.bin";
};

TEST_F(InputFileTest, WhatWasReadStaysAndTheRestIsRefused) {
  const Storage file = OpenFile(path);
  const Storage first = file.Slice(0, 3);
  first.bytes();
  std::fstream(path, std::ios::in | std::ios::out) << "new";
  EXPECT_EQ(AsText(first.bytes()), "old");
  EXPECT_TRUE(IsRefused(file.Slice(4, 7)));
}

TEST_F(InputFileTest, AShortenedFileIsRefused) {
  const Storage file = OpenFile(path);
  fs::resize_file(path, 2);
  EXPECT_TRUE(IsRefused(file.Slice(0, 1)));
  EXPECT_TRUE(IsRefused(file));
}

TEST_F(InputFileTest, ACopyOfTheSameSizeAndDateIsRefused) {
  const Storage file = OpenFile(path);
  const fs::file_time_type date = fs::last_write_time(path);
  test::WriteText(path, "new content");
  fs::last_write_time(path, date);
  EXPECT_TRUE(IsRefused(file));
}

TEST_F(InputFileTest, ChangesToNamesAndModesAreHarmless) {
  const std::vector<void (*)(const fs::path&)> changes = {
      [](const fs::path& name) { fs::permissions(name, fs::perms::owner_read); },
      [](const fs::path& name) { fs::create_hard_link(name, name.string() + ".link"); },
      [](const fs::path& name) { fs::rename(name, name.string() + ".moved"); },
      [](const fs::path& name) { fs::remove(name); }};
  for (const auto change : changes) {
    fs::remove(path);
    test::WriteText(path, "old content");
    const Storage file = OpenFile(path);
    change(path);
    EXPECT_EQ(AsText(file.bytes()), "old content");
  }
}

TEST_F(InputFileTest, MoreFilesMayBeOpenThanThereAreDescriptors) {
  rlimit before = {};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  std::vector<Storage> files(200);
  for (Storage& file : files) {
    file = OpenFile(path);
    EXPECT_EQ(AsText(file.Slice(4, 7).bytes()), "content");
  }
  test::WriteText(folder / "other", "new content");
  fs::rename(folder / "other", path);
  EXPECT_EQ(AsText(files.front().bytes()), "old content");
  EXPECT_TRUE(IsRefused(files.back()));
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(InputFileTest, RangesAreReadWithoutBeingKept) {
  std::string text;
  for (int i = 0; text.size() < 3 * kChunkSize; ++i) {
    text += std::to_string(i);
  }
  test::WriteText(path, text);
  const Storage file = OpenFile(path);
  ReadAhead input(file);
  for (const size_t offset : {size_t{5}, kChunkSize - 1, size_t{0}, text.size() - 3}) {
    EXPECT_TRUE(AsText(input.Peek(offset, 20'000)) == text.substr(offset, 20'000));
  }
  const Storage part = file.Slice(7, 2 * kChunkSize + 1);
  EXPECT_TRUE(AsText(Loaded(part).bytes()) == text.substr(7, part.size()));
  EXPECT_TRUE(SameBytes(file, Storage::Copy(AsBytes(text))));
  text.back() = 'x';
  EXPECT_FALSE(SameBytes(file, Storage::Copy(AsBytes(text))));
  EXPECT_TRUE(file.on_demand() && part.on_demand());
}

}  // namespace
}  // namespace gconv
