#include <string>

#include <gmock/gmock.h>

#include "archive/archive.h"
#include "modules.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::archive {
namespace {

using test::Fails;

using ErrorCode::kBadFile;

void Flip(std::string& file, size_t byte, int bit = 0) {
  file.at(byte) = static_cast<char>(file.at(byte) ^ (1 << bit));
}

// Three storages, of which the first has two names and the second three chunks.
struct DamageTest : testing::Test {
  DamageTest() {
    module.state.entries.Add({"tied", ir::TensorId{0}});
    file = Save(module);
  }

  Array first = RandomBytes(100);
  Array second = RandomBytes(2'500'000);
  Array third = RandomBytes(200);
  ir::Module module = StateOf({{"first", first}, {"second\n", second}, {"third", third}});
  std::string file;
};

TEST_F(DamageTest, AStorageFailsOnlyWhenItIsUsed) {
  Flip(file, Find(file, second) + second.data.size() - 1);
  const ir::State state = Load(file).state;
  EXPECT_EQ(AsText(state.storages[ir::StorageId{2}].bytes()), AsText(third.data.bytes()));
  const Storage& damaged = state.storages[ir::StorageId{1}];
  EXPECT_EQ(damaged.size(), second.data.size());
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(Fails(kBadFile, R"(model.gmod: the file is damaged in tensor "second\n")",
                      [&] { damaged.bytes(); }));
  }
}

TEST_F(DamageTest, VerifyNamesEachDamagedTensorAndNoOther) {
  Flip(file, Find(file, first));
  Flip(file, Find(file, third));
  Flip(file, 200);
  EXPECT_TRUE(Fails(kBadFile,
                    R"(in tensor "first" and tensor "tied" (stored from byte 64), )"
                    R"(tensor "third" (stored from byte 2504128), the padding at byte 200.)",
                    [&] { Check(file); }));
}

TEST_F(DamageTest, ADamagedSourceLeavesTheOldFile) {
  Flip(file, Find(file, third));
  const test::ScratchFolder folder;
  test::WriteText(folder / "out.gmod", "old");
  for (const bool compress : {false, true}) {
    EXPECT_TRUE(
        Fails(kBadFile, "\"third\"", [&] { Write(Load(file), folder / "out.gmod", compress); }));
    EXPECT_EQ(test::ReadText(folder / "out.gmod"), "old");
    EXPECT_THAT(folder.List(), testing::ElementsAre("out.gmod"));
  }
}

TEST(Damage, NamesEachTensorThatSharesAStoredCopy) {
  const Array bytes = RandomBytes(100);
  std::string file = Save(StateOf({{"a", bytes}, {"b", bytes}}));
  Flip(file, Find(file, bytes));
  EXPECT_TRUE(Fails(kBadFile, R"(in tensor "a" and tensor "b")", [&] { Check(file); }));
  EXPECT_TRUE(
      Fails(kBadFile, "\"b\"", [&] { Load(file).state.storages[ir::StorageId{1}].bytes(); }));
}

TEST(Damage, NamesWhateverAStorageHolds) {
  const ir::Module module = EveryField();
  std::string file = Save(module);
  std::fill(file.begin() + 64, file.begin() + static_cast<int64_t>(file.find("code")) + 1, 'x');
  for (const char* name : {"tensor \"view\"", "tensor \"sparse\"", "example input \"x\"",
                           "example output \"y\"", "kernel \"fused\"", "an unnamed tensor"}) {
    EXPECT_TRUE(Fails(kBadFile, name, [&] { Check(file); })) << name;
  }
}

// The parameter is whether to compress.
using Exhaustive = testing::TestWithParam<bool>;

TEST_P(Exhaustive, VerifyFindsEveryFlippedBit) {
  std::string file = Save(EveryField(), GetParam());
  for (size_t byte = 0; byte < file.size(); ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      Flip(file, byte, bit);
      ASSERT_TRUE(Fails(kBadFile, "model.gmod: ", [&] { Check(file); })) << byte << ":" << bit;
      Flip(file, byte, bit);
    }
  }
}

TEST_P(Exhaustive, EveryTruncationIsRecognizedAndRefused) {
  const std::string file = Save(EveryField(), GetParam());
  for (size_t size = 0; size < file.size(); ++size) {
    const std::string cut = file.substr(0, size);
    ASSERT_EQ(Recognizes(AsBytes(cut)), size > 0);
    ASSERT_TRUE(Fails(kBadFile, "cut short", [&] { Load(cut); })) << size;
    ASSERT_TRUE(Fails(kBadFile, "cut short", [&] { Check(cut); })) << size;
  }
}

INSTANTIATE_TEST_SUITE_P(Damage, Exhaustive, testing::Bool(), testing::PrintToStringParamName());

}  // namespace
}  // namespace gconv::archive
