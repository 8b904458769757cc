#include "files/zip.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "converters/pt2/pt2.h"
#include "files/crc32.h"
#include "tests/support/errors.h"

namespace gconv::pt2 {
namespace {

using test::Fails;

struct Options {
  bool zip64 = false;
  uint16_t method = 0;
  std::string comment;
};

std::string LittleEndian(uint64_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

std::string Zeros(size_t count) {
  return std::string(count, '\0');
}

// Like torch, it leaves the sizes in the local headers at zero.
std::string MakeZip(const std::vector<std::pair<std::string, std::string>>& entries,
                    const Options& options = {}) {
  const auto narrow = [&](uint64_t number, size_t width) {
    return LittleEndian(options.zip64 ? ~uint64_t{0} : number, width);
  };
  std::string file;
  std::string directory;
  for (const auto& [name, content] : entries) {
    std::string extra = "FB" + LittleEndian(3, 2) + "ZZZ";
    if (options.zip64) {
      extra += LittleEndian(1, 2) + LittleEndian(24, 2) + LittleEndian(content.size(), 8) +
               LittleEndian(content.size(), 8) + LittleEndian(file.size(), 8);
    }
    directory += "PK\1\2" + Zeros(6) + LittleEndian(options.method, 2) + Zeros(4);
    directory += LittleEndian(Crc32(AsBytes(content)), 4) + narrow(content.size(), 4);
    directory += narrow(content.size(), 4) + LittleEndian(name.size(), 2);
    directory += LittleEndian(extra.size(), 2) + Zeros(10) + narrow(file.size(), 4);
    directory += name + extra;
    file += "PK\3\4" + Zeros(22) + LittleEndian(name.size(), 2) + LittleEndian(4, 2);
    file += name + Zeros(4);
    file += content;
  }
  const size_t start = file.size();
  file += directory;
  if (options.zip64) {
    const size_t end = file.size();
    file += "PK\6\6" + Zeros(28) + LittleEndian(entries.size(), 8) +
            LittleEndian(directory.size(), 8) + LittleEndian(start, 8);
    file += "PK\6\7" + Zeros(4) + LittleEndian(end, 8) + LittleEndian(1, 4);
  }
  return file + "PK\5\6" + Zeros(6) + narrow(entries.size(), 2) + narrow(directory.size(), 4) +
         narrow(start, 4) + LittleEndian(options.comment.size(), 2) + options.comment;
}

std::string Sample(const Options& options = {}) {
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
  for (const Options& options : {Options{}, Options{.zip64 = true}, Options{.comment = "PK\5\6"}}) {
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

Storage AsFile(std::string_view text) {
  return Storage::Copy(AsBytes(text));
}

TEST(Recognizes, AcceptsAnArchiveInAnyOrderOrCutShort) {
  EXPECT_TRUE(Recognizes(AsFile(MakeZip({{"m/byteorder", ""}, {"m/archive_format", "pt2"}}))));
  EXPECT_TRUE(Recognizes(AsFile(MakeZip({{"m/data/weights/weight_0", "1"}}).substr(0, 55))));
}

TEST(Recognizes, RejectsOtherFiles) {
  EXPECT_FALSE(Recognizes({}));
  EXPECT_FALSE(Recognizes(AsFile("PK\3\4")));
  EXPECT_FALSE(Recognizes(AsFile(Sample())));
  EXPECT_FALSE(Recognizes(AsFile(Sample().substr(0, 50))));
  EXPECT_FALSE(Recognizes(AsFile(MakeZip({{"m/data/0", ""}, {"m/data.pkl", ""}}))));
}

}  // namespace
}  // namespace gconv::pt2
