// Archives that are stored as their difference from a base. These have no links to their bases, as
// when they have been copied one by one. test_base_links.py has those that do.

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "archive/archive.h"
#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/elements.h"
#include "base/parallel.h"
#include "base/stream.h"
#include "modules.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::archive {
namespace {

namespace fs = std::filesystem;
using test::Fails;

using ErrorCode::kBadFile;

// As a little training would: a step of either sign in the lowest bits of some elements.
Array Nudged(const Array& array, size_t from = 0) {
  std::string bytes(AsText(array.data.bytes()));
  for (size_t i = from; i < bytes.size(); i += 24) {
    bytes[i] = static_cast<char>(bytes[i] + static_cast<int>(i % 7) - 3);
  }
  return {array.dtype, array.shape, Storage::Copy(AsBytes(bytes))};
}

struct BaseTest : testing::Test {
  BaseTest() { Put("old.gmod", before); }
  ~BaseTest() override { unsetenv("GMOD_BASE_PATH"); }

  Archive Get(std::string_view name) const { return Open(FindLocalSource(folder / name)); }

  void Put(std::string_view name, const ir::Module& module, std::string_view base = {},
           bool compress = false) const {
    const Archive opened = base.empty() ? Archive() : Get(base);
    Write(module, folder / name, compress, base.empty() ? nullptr : &opened, BaseUse::kRefer);
  }

  std::vector<uint64_t> StoredSizes(std::string_view name) const {
    const Archive archive = Get(name);
    std::vector<uint64_t> sizes;
    for (const Placement& placement : archive.reader->layout().placements) {
      sizes.push_back(placement.stored_size());
    }
    return sizes;
  }

  test::ScratchFolder folder;
  Array body = Gaussian(DType::kFloat32, 100);
  Array head = Gaussian(DType::kFloat32, 120);
  ir::Module before = StateOf({{"body", body}, {"head", head}});
  ir::Module after = StateOf({{"head", Nudged(head)}, {"body", body}, {"new", RandomBytes(30)}});
};

TEST_F(BaseTest, UnchangedTensorsCostNothingAndChangedOnesLittle) {
  Put("new.gmod", after, "old.gmod");
  EXPECT_THAT(StoredSizes("new.gmod"), testing::ElementsAre(testing::Lt(200), 0, 30));
  EXPECT_TRUE(Get("new.gmod").module == after);
  EXPECT_EQ(Verify(Get("new.gmod")), ContentId(after));
}

TEST_F(BaseTest, UnchangedTensorsAreFoundUnderOtherNamesOrNone) {
  Put("new.gmod", StateOf({{"head", body}, {"model.head", head}}), "old.gmod");
  EXPECT_THAT(StoredSizes("new.gmod"), testing::Each(0));
  Put("every.gmod", EveryField());
  Put("again.gmod", EveryField(), "every.gmod");
  EXPECT_TRUE(Get("again.gmod").module == EveryField());
  // A tensor that nothing uses and a kernel are outside the content id, so cannot be relied on.
  EXPECT_THAT(StoredSizes("again.gmod"), testing::ElementsAre(0, 0, 17, 0, 0, 0, 4, 0));
}

TEST_F(BaseTest, EveryWidthIsDeltaCoded) {
  for (const DType dtype : {DType::kInt8, DType::kBFloat16, DType::kFloat32, DType::kComplex128}) {
    const Array noise = {dtype, {1}, RandomBytes(4096).data};
    const ir::Module changed = StateOf({{"w", Nudged(noise)}});
    Put("a.gmod", StateOf({{"w", noise}}));
    Put("b.gmod", changed, "a.gmod");
    EXPECT_LT(StoredSizes("b.gmod")[0], 600);
    EXPECT_TRUE(Get("b.gmod").module == changed);
  }
}

TEST_F(BaseTest, ATensorThatGrewKeepsItsWholeChunksAtAnyThreadCount) {
  const Array shorter = RandomBytes(2 * kChunkSize + 100);
  const std::string bytes = std::string(AsText(Nudged(shorter, kChunkSize).data.bytes())) + "more";
  const ir::Module grown =
      StateOf({{"w", {DType::kUInt8, {std::ssize(bytes)}, Storage::Copy(AsBytes(bytes))}}});
  Put("a.gmod", StateOf({{"w", shorter}}));
  for (const int threads : {1, 3}) {
    const ThreadLimit limit(threads);
    Put(std::to_string(threads), grown, "a.gmod");
  }
  EXPECT_TRUE(test::ReadText(folder / "1") == test::ReadText(folder / "3"));
  EXPECT_LT(StoredSizes("1")[0], kChunkSize / 8);
  EXPECT_TRUE(Get("1").module == grown);
}

TEST_F(BaseTest, ABaseMayBeStoredAnewOrLoseItsExtras) {
  ir::Module with_example;
  with_example.examples.push_back({{{"x", AddTensor(with_example.state, RandomBytes(9))}}});
  with_example.state.entries.Add({"body", AddTensor(with_example.state, body)});
  with_example.state.entries.Add({"head", AddTensor(with_example.state, head)});
  Put("old.gmod", with_example);
  Put("new.gmod", after, "old.gmod");
  Put("old.gmod", before, {}, true);
  EXPECT_TRUE(Get("new.gmod").module == after);
}

TEST_F(BaseTest, AChainIsFollowed) {
  const ir::Module last = StateOf({{"head", Nudged(Nudged(head))}, {"body", body}});
  Put("new.gmod", after, "old.gmod");
  Put("last.gmod", last, "new.gmod");
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "it is a base",
                    [&] { Put("./new.gmod", last, "new.gmod"); }));
  EXPECT_TRUE(Get("last.gmod").module == last);
  fs::remove(folder / "old.gmod");
  EXPECT_TRUE(
      Fails(kBadFile, R"(new.gmod: its base, "old.gmod")", [&] { Verify(Get("last.gmod")); }));
}

TEST_F(BaseTest, AnyRangeOfAChangedTensorCanBeRead) {
  const Array noise = RandomBytes(2 * kChunkSize + 100);
  const Array changed = Nudged(noise, kChunkSize);
  Put("a.gmod", StateOf({{"w", noise}}));
  Put("b.gmod", StateOf({{"w", changed}}), "a.gmod");
  const Storage stored = Get("b.gmod").module.state.storages[ir::StorageId{0}];
  for (const size_t offset : {size_t{0}, size_t{3}, kChunkSize - 1, kChunkSize}) {
    for (const size_t size : {size_t{0}, size_t{2}, kChunkSize, kChunkSize + 100}) {
      EXPECT_TRUE(SameBytes(stored.Slice(offset, size), changed.data.Slice(offset, size)));
    }
  }
}

TEST_F(BaseTest, ABaseIsNeededOnlyOnceATensorIsRead) {
  Put("new.gmod", after, "old.gmod");
  fs::remove(folder / "old.gmod");
  const Archive archive = Get("new.gmod");
  for (const Storage& storage : archive.module.state.storages) {
    EXPECT_TRUE(Fails(kBadFile, ContentId(before) + ", is missing.", [&] { storage.bytes(); }));
  }
}

TEST_F(BaseTest, AWrongBaseIsPassedOverForOneOnThePath) {
  Put("new.gmod", after, "old.gmod");
  fs::create_directory(folder / "store");
  fs::rename(folder / "old.gmod", folder / "store/old.gmod");
  Put("old.gmod", StateOf({{"body", Nudged(body)}, {"head", head}}));
  EXPECT_TRUE(Fails(kBadFile, "old.gmod is the wrong base", [&] { Verify(Get("new.gmod")); }));
  setenv("GMOD_BASE_PATH", ("/nowhere::" + (folder / "store").string()).c_str(), 1);
  EXPECT_TRUE(Get("new.gmod").module == after);
}

TEST_F(BaseTest, AnArchiveIsNeverItsOwnBase) {
  // All three have one content id, so that does not tell them apart.
  Put("a.gmod", before, "old.gmod");
  Put("b.gmod", before, "a.gmod");
  fs::create_directory(folder / "store");
  fs::rename(folder / "old.gmod", folder / "store/old.gmod");
  for (const char* impostor : {"a.gmod", "b.gmod"}) {
    fs::copy_file(folder / impostor, folder / "old.gmod", fs::copy_options::overwrite_existing);
    unsetenv("GMOD_BASE_PATH");
    EXPECT_TRUE(Fails(kBadFile, "cannot be its own base", [&] { Verify(Get("b.gmod")); }));
    setenv("GMOD_BASE_PATH", (folder / "store").c_str(), 1);
    EXPECT_TRUE(Get("b.gmod").module == before);
  }
}

TEST_F(BaseTest, EveryFlippedBitOfEitherFileIsFoundAndNeverRead) {
  Put("new.gmod", after, "old.gmod");
  for (const char* name : {"new.gmod", "old.gmod"}) {
    const std::string sound = test::ReadText(folder / name);
    for (size_t bit = 0; bit < 8 * sound.size(); ++bit) {
      std::string file = sound;
      file[bit / 8] = static_cast<char>(file[bit / 8] ^ 1 << bit % 8);
      // Writing over a file would have ext4 flush it.
      fs::remove(folder / name);
      test::WriteText(folder / name, file);
      ASSERT_TRUE(Fails(kBadFile, "damaged", [&] { Verify(Get("new.gmod")); })) << name << bit;
      try {
        ASSERT_TRUE(Get("new.gmod").module == after) << name << bit;
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), kBadFile);
      }
    }
    test::WriteText(folder / name, sound);
  }
}

}  // namespace
}  // namespace gconv::archive
