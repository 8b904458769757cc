#include "tests/support/files.h"

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "base/stream.h"
#include "files/input_file.h"
#include "files/output_file.h"
#include "files/side_files.h"
#include "tests/support/errors.h"

namespace gconv {
namespace {

using test::Fails;
using testing::ElementsAre;

class FilesTest : public testing::Test {
 protected:
  const test::ScratchFolder folder;
  const std::filesystem::path path = folder / "model.bin";
  const std::array<Bytes, 2> parts = {AsBytes("new "), AsBytes("content")};
  const std::array<Storage, 2> storages = {Storage::Copy(parts[0]), Storage::Copy(parts[1])};
};

TEST_F(FilesTest, OpeningNamesWhatItCannotRead) {
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "model.bin: No such file", [&] { OpenFile(path); }));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "it is a folder", [&] { OpenFile(folder.path()); }));
}

TEST_F(FilesTest, AnOpenFileSurvivesBeingReplaced) {
  test::WriteText(path, "old");
  const Storage old = OpenFile(path);
  WriteFile(path, parts);
  EXPECT_EQ(AsText(old.bytes()), "old");
  EXPECT_EQ(test::ReadText(path), "new content");
  EXPECT_THAT(folder.List(), ElementsAre("model.bin"));
}

TEST_F(FilesTest, AnAbandonedFileChangesNothing) {
  test::WriteText(path, "old");
  OutputFile(path).Append(parts[0]);
  EXPECT_EQ(test::ReadText(path), "old");
  EXPECT_THAT(folder.List(), ElementsAre("model.bin"));
}

TEST_F(FilesTest, AWriteThatRunsOutOfRoomChangesNothing) {
  test::WriteText(path, "old");
  const auto write_past_limit = [&] {
    const rlimit limit = {6, 6};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    std::_Exit(Fails(ErrorCode::kBadFile, "too large", [&] { WriteFile(path, parts); }) ? 0 : 1);
  };
  EXPECT_EXIT(write_past_limit(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(test::ReadText(path), "old");
  EXPECT_THAT(folder.List(), ElementsAre("model.bin"));
}

TEST_F(FilesTest, AReplacedFileKeepsItsMode) {
  constexpr auto kMode = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  test::WriteText(path, "old");
  std::filesystem::permissions(path, kMode);
  WriteFile(path, parts);
  EXPECT_EQ(std::filesystem::status(path).permissions(), kMode);
}

TEST_F(FilesTest, ASideFileAppearsOnlyWithItsMainFile) {
  const std::string name = SideFiles().Add(path, "model", ".data", storages);
  EXPECT_THAT(name, testing::MatchesRegex(R"(model\.[0-9a-f]{16}\.data)"));
  EXPECT_THAT(folder.List(), testing::IsEmpty());
  for (int time = 0; time < 2; ++time) {
    SideFiles side_files;
    EXPECT_EQ(side_files.Add(path, "model", ".data", storages), name);
    side_files.CommitWith(path, {});
    EXPECT_THAT(folder.List(), testing::UnorderedElementsAre(name, "model.bin"));
    EXPECT_EQ(test::ReadText(folder / name), "new content");
  }
}

TEST_F(FilesTest, ASideFileOverwritesNothing) {
  SideFiles side_files;
  const std::string name = side_files.Add(path, "model", ".data", storages);
  test::WriteText(folder / name, "unrelated");
  EXPECT_TRUE(
      Fails(ErrorCode::kBadFile, "holds something else", [&] { side_files.CommitWith(path, {}); }));
  EXPECT_EQ(test::ReadText(folder / name), "unrelated");
  EXPECT_THAT(folder.List(), ElementsAre(name));
}

TEST_F(FilesTest, SignalsAreAsTheyWereAfterAWrite) {
  const auto before = std::signal(SIGTERM, SIG_DFL);
  test::WriteText(path, "old");
  WriteFile(path, parts);
  EXPECT_EQ(std::signal(SIGTERM, before), SIG_DFL);
}

TEST_F(FilesTest, AStreamNeverHasALazyStorageWhole) {
  constexpr size_t kSize = 40 * kChunkSize + 5;
  const Storage lazy = Storage::Lazy(
      kSize, [] { return Storage(); },
      [](size_t offset, std::span<std::byte> target) {
        std::memset(target.data(), static_cast<int>('A' + offset / kChunkSize), target.size());
      });
  std::string streamed;
  Stream(std::array{storages[0], lazy, storages[1]},
         [&](Bytes bytes) { streamed += AsText(bytes); });
  ASSERT_EQ(streamed.size(), kSize + 11);
  EXPECT_TRUE(streamed.starts_with("new AAAA"));
  EXPECT_TRUE(streamed.ends_with("hhiiiiicontent"));
}

}  // namespace
}  // namespace gconv
