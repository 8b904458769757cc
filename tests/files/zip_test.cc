#include "files/zip.h"

#include <cstdint>
#include <string>

#include <gtest/gtest.h>

#include "files/crc32.h"
#include "tests/support/errors.h"
#include "tests/support/zip.h"

namespace gconv {
namespace {

using test::Fails;
using test::MakeZip;
using test::ZipOptions;

std::string Sample(const ZipOptions& options = {}) {
  return MakeZip({{"m/first", "alpha"}, {"m/empty", ""}, {"m/last", "omega"}}, options);
}

std::string Content(const std::string& file, std::string_view name) {
  const Storage entry = Zip(Storage::Copy(AsBytes(file))).Open(name);
  return std::string(AsText(entry.bytes()));
}

TEST(Crc32, MatchesTheDefinitionAtEveryLengthAndAlignment) {
  EXPECT_EQ(Crc32(AsBytes("123456789")), 0xcbf43926);
  std::string text = "?";
  uint32_t remainder = ~uint32_t{0};
  for (uint32_t i = 0; i < 400; ++i) {
    ASSERT_EQ(Crc32(AsBytes(text).subspan(1)), ~remainder) << i << " bytes";
    text += static_cast<char>(i * i + 7);
    remainder ^= static_cast<uint8_t>(text.back());
    for (int bit = 0; bit < 8; ++bit) {
      remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb88320);
    }
  }
}

TEST(Zip, FindsEntriesThroughEitherKindOfDirectory) {
  for (const ZipOptions& options :
       {ZipOptions{}, ZipOptions{.zip64 = true}, ZipOptions{.comment = "PK\5\6"}}) {
    EXPECT_EQ(Content(Sample(options), "m/first"), "alpha");
    EXPECT_EQ(Content(Sample(options), "m/empty"), "");
    EXPECT_EQ(Content(Sample(options), "m/last"), "omega");
  }
}

TEST(Zip, SharesTheFilesBytes) {
  const std::string file = Sample();
  const Storage entry = Zip(Storage(AsBytes(file), nullptr)).Open("m/last");
  EXPECT_EQ(entry.bytes().data(), &AsBytes(file)[file.find("omega")]);
}

TEST(Zip, ChecksAnEntryOnlyWhenItIsRead) {
  std::string file = Sample();
  file[file.find("omega")] = 'O';
  const Storage entry = Zip(Storage::Copy(AsBytes(file))).Open("m/last");
  EXPECT_EQ(entry.size(), 5);
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, R"("m/last" does not match)", [&] { entry.bytes(); }));
}

TEST(Zip, RefusesACompressedEntryByName) {
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, R"("m/last" is compressed)",
                    [] { Content(Sample({.method = 8}), "m/last"); }));
}

TEST(Zip, NamesAMissingOrRepeatedEntry) {
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, R"(lacks "m/x")", [] { Content(Sample(), "m/x"); }));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, R"(two entries named "a")",
                    [] { Content(MakeZip({{"a", "1"}, {"a", "2"}}), "a"); }));
}

TEST(Zip, RefusesAFileCutShortAnywhere) {
  const std::string file = Sample({.zip64 = true});
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(
        Fails(ErrorCode::kBadFile, "cut short", [&] { Content(file.substr(0, size), "m/last"); }));
  }
}

TEST(Zip, NoDamagedByteChangesWhatAnEntryHolds) {
  for (const bool zip64 : {false, true}) {
    const std::string file = Sample({.zip64 = zip64});
    for (size_t i = 0; i < file.size(); ++i) {
      std::string damaged = file;
      damaged[i] = static_cast<char>(~damaged[i]);
      try {
        EXPECT_EQ(Content(damaged, "m/last"), "omega") << "byte " << i;
      } catch (const Error& error) {
        EXPECT_TRUE(error.code() == ErrorCode::kBadFile || error.code() == ErrorCode::kUnsupported);
      }
    }
  }
}

}  // namespace
}  // namespace gconv
