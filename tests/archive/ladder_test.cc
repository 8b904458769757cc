// One defect a file, behind hashes that match. The files are put together here from
// docs/internals/gmod-format.md and the schema, not by the writer.

#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "archive/reader.h"
#include "base/hash.h"
#include "gconv/module.h"
#include "modules.h"
#include "schema/gmod_generated.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::archive {
namespace {

using flatbuffers::Offset;
using test::Fails;

constexpr size_t kVersion = 8;
constexpr size_t kIndexOffset = 16;
constexpr size_t kIndexSize = 24;
constexpr size_t kIndexHash = 32;
constexpr size_t kDecodedIndexSize = 40;
constexpr size_t kReserved = 48;
constexpr size_t kHeaderHash = 56;

void SetField(std::string& file, size_t position, uint64_t value) {
  std::memcpy(&file[position], &value, sizeof(value));
  const uint64_t hash = Hash(AsBytes(file).first(kHeaderHash));
  std::memcpy(&file[kHeaderHash], &hash, sizeof(hash));
}

std::string Assemble(std::string_view storages, std::string_view index) {
  std::string file = "\x89GMOD\r\n\x1a";
  file.resize(64);
  file += storages;
  file.resize((file.size() + 63) / 64 * 64);
  SetField(file, kVersion, 1);
  SetField(file, kIndexOffset, file.size());
  SetField(file, kIndexSize, index.size());
  SetField(file, kIndexHash, Hash(AsBytes(index)));
  return file.append(index);
}

testing::AssertionResult Refused(std::string_view message, std::string_view file,
                                 ErrorCode code = ErrorCode::kBadFile) {
  return Fails(code, message, [&] { Load(file); });
}

struct Ladder : testing::Test {
  template <typename Item>
  auto Repeat(Offset<Item> item, size_t count = 1) {
    return builder.CreateVector(std::vector(count, item));
  }

  // Adds a storage of one chunk, whose hash is that of `data`.
  void AddStorage(uint64_t offset, uint64_t size, const std::vector<uint64_t>& ends = {},
                  std::optional<uint32_t> in_base = {}) {
    const auto hashes = builder.CreateVector(std::vector{Hash(AsBytes(data))});
    storages.push_back(schema::CreateStorage(builder, offset, size, hashes,
                                             builder.CreateVector(ends), std::nullopt, in_base));
  }

  void NameBase(const std::string& file_name, const std::string& id = std::string(64, '0')) {
    const auto name = builder.CreateString(file_name);
    base = schema::CreateBase(builder, name, builder.CreateString(id));
  }

  std::string Decoded(size_t size) {
    AddStorage(64, size, {data.size()});
    return std::string(AsText(Load(Finish()).state.storages[ir::StorageId{0}].bytes()));
  }

  std::string Finish(Offset<schema::Module> module = 0) {
    module = module.IsNull() ? schema::CreateModule(builder) : module;
    schema::FinishIndexBuffer(builder,
                              schema::CreateIndex(builder, builder.CreateVectorOfStrings(features),
                                                  builder.CreateVector(storages), module, base));
    const std::span index(builder.GetBufferPointer(), builder.GetSize());
    std::string file = Assemble(data, AsText(std::as_bytes(index)));
    builder.Clear();
    storages.clear();
    base = 0;
    return file;
  }

  std::string FinishWithData(Offset<schema::Datum> datum) {
    const auto submodule = schema::CreateSubmodule(builder, 0, 0, false, datum);
    return Finish(schema::CreateModule(builder, 0, 0, 0, Repeat(submodule)));
  }

  // Lists within lists, each of which holds the next `width` times.
  Offset<schema::Datum> Nest(int depth, size_t width) {
    Offset<schema::Datum> datum = schema::CreateDatum(builder);
    for (int level = 0; level < depth; ++level) {
      const auto list = schema::CreateCollection(builder, {}, 0, 0, Repeat(datum, width));
      schema::DatumBuilder next(builder);
      next.add_kind(schema::DatumKind::Collection);
      next.add_collection(list);
      datum = next.Finish();
    }
    return datum;
  }

  flatbuffers::FlatBufferBuilder builder;
  std::string data = "abcd";
  std::vector<std::string> features;
  std::vector<Offset<schema::Storage>> storages;
  Offset<schema::Base> base;
};

TEST_F(Ladder, ReadsARawStorageAsDocumented) {
  AddStorage(64, 4);
  EXPECT_EQ(AsText(Load(Finish()).state.storages[ir::StorageId{0}].bytes()), "abcd");
}

// A zstd frame of one run-length block: 32 times this byte.
std::string FrameOf32(char byte) {
  return std::string("\x28\xb5\x2f\xfd\x20\x20\x03\x01\x00", 9) + byte;
}

TEST_F(Ladder, ReadsACompressedStorageAsDocumented) {
  data = "\x02\x01\x02" + FrameOf32('\x01') + '\x02' + FrameOf32('\x7f');
  EXPECT_EQ(Decoded(64).substr(60), "\x80\xbf\x80\xbf");  // -1 in bf16.
}

TEST_F(Ladder, ReadsAPackedPlaneAsDocumented) {
  // The first of the second eighth has the bit that makes element 28's low byte 4.
  std::string packed(28, '\x02');
  packed[4] = '\x03';
  data = "\x02\x02\x01" + packed + '\x02' + FrameOf32('\xfe');
  const std::string bytes = Decoded(64);
  EXPECT_EQ(bytes.substr(8, 2), "\x80\xbf");
  EXPECT_EQ(bytes.substr(56, 4), "\x81\x3f\x80\x3f");
}

TEST_F(Ladder, Size) {
  const std::string file = Finish();
  EXPECT_TRUE(Refused("has 63 bytes, and a .gmod header alone takes 64", file.substr(0, 63)));
  EXPECT_TRUE(Refused("has 70 of its", file.substr(0, 70)));
  EXPECT_TRUE(Refused("Was it added to?", file + '\0'));
}

TEST_F(Ladder, Magic) {
  const std::string file = "PK" + Finish();
  EXPECT_FALSE(Recognizes(AsBytes(file)));
  EXPECT_TRUE(Refused("not a .gmod file", file));
}

TEST_F(Ladder, HeaderHash) {
  std::string file = Finish();
  file[kVersion] = 2;
  EXPECT_TRUE(Refused("the header is damaged", file));
}

TEST_F(Ladder, Version) {
  std::string file = Finish();
  SetField(file, kVersion, 2);
  EXPECT_TRUE(Refused("format version 2", file, ErrorCode::kUnsupported));
}

TEST_F(Ladder, IndexPosition) {
  for (const uint64_t offset : {uint64_t{0}, uint64_t{65}, UINT64_MAX - 63}) {
    std::string file = Finish();
    SetField(file, kIndexOffset, offset);
    SetField(file, kIndexSize, file.size() - offset);
    EXPECT_TRUE(Refused("where none can be", file));
  }
}

TEST_F(Ladder, IndexHash) {
  std::string file = Finish();
  ++file.back();
  EXPECT_TRUE(Refused("the index is damaged", file));
}

TEST_F(Ladder, Structure) {
  EXPECT_TRUE(Refused("breaks the schema", Assemble("", "")));
  EXPECT_TRUE(Refused("breaks the schema", Assemble("", "\xff\xff\xff\x7fGMIXxxxxxxxx")));
  EXPECT_TRUE(Refused("nests too deeply", FinishWithData(Nest(100'000, 1))));
}

TEST_F(Ladder, SharedTablesCannotExpand) {
  EXPECT_TRUE(Refused("shares its tables", FinishWithData(Nest(60, 2))));
}

TEST_F(Ladder, SharedStringsAndVectorsCannotExpand) {
  const auto entry = schema::CreateEntry(builder, builder.CreateString(std::string(100'000, 'x')));
  EXPECT_TRUE(Refused("shares its strings or vectors",
                      Finish(schema::CreateModule(builder, 0, 0, Repeat(entry, 1000)))));
  const auto sizes = builder.CreateVector(std::vector<int64_t>(10'000));
  const auto tensor = schema::CreateTensor(builder, 1, sizes);
  EXPECT_TRUE(Refused("shares its strings or vectors",
                      Finish(schema::CreateModule(builder, 0, Repeat(tensor, 1000)))));
}

TEST_F(Ladder, FeaturesAreRefusedByNameBeforeWhatTheyBring) {
  const auto unknown_kind = static_cast<schema::DatumKind>(200);
  EXPECT_TRUE(Refused("kind 200", FinishWithData(schema::CreateDatum(builder, unknown_kind))));
  features = {"holograms", "zstd-planes", "\x1b[2J"};
  EXPECT_TRUE(Refused(R"(lacks: "holograms", "\x1b[2J".)",
                      FinishWithData(schema::CreateDatum(builder, unknown_kind)),
                      ErrorCode::kUnsupported));
}

TEST_F(Ladder, AnAppendedFieldIsSkippedAndNoted) {
  const auto extended = [](const std::string& file) {
    const Archive archive = Open(LocalSource(Storage::Copy(AsBytes(file)), "model.gmod"));
    EXPECT_TRUE(archive.module == ir::Module());
    return archive.reader->extended();
  };
  const auto start = builder.StartTable();
  builder.AddElement<uint64_t>(schema::Module::VT_FILES + 2, 42);
  EXPECT_EQ(extended(Finish(builder.EndTable(start))), std::set<std::string>{"Module"});
  std::string file = Finish();
  EXPECT_THAT(extended(file), testing::IsEmpty());
  SetField(file, kReserved, 1);
  EXPECT_EQ(extended(file), std::set<std::string>{"the header"});
}

TEST_F(Ladder, AnAppendedFieldIsDroppedOnlyOnRequest) {
  data.clear();
  const auto start = builder.StartTable();
  builder.AddElement<uint64_t>(schema::Property::VT_VALUE + 2, 42);
  const auto producers = Repeat(Offset<schema::Property>(builder.EndTable(start)));
  const test::ScratchFolder folder;
  test::WriteText(folder / "newer.gmod",
                  Finish(schema::CreateModule(builder, 0, 0, 0, 0, 0, 0, producers)));
  const Module module = Module::Load(folder / "newer.gmod");
  EXPECT_TRUE(module.Verify().passed);
  for (const char* name : {"out.gmod", "out.safetensors"}) {
    EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "unknown fields in Property",
                      [&] { module.Save(folder / name); }));
  }
  EXPECT_THAT(module.Save(folder / "out.gmod", {.allow_loss = true}),
              testing::ElementsAre(testing::HasSubstr("unknown fields in Property")));
}

TEST_F(Ladder, CompressedIndex) {
  for (const uint64_t size : {uint64_t{31}, uint64_t{33}, uint64_t{1} << 40}) {
    std::string file = Assemble("", FrameOf32('x'));
    SetField(file, kDecodedIndexSize, size);
    EXPECT_TRUE(Refused("its 10 bytes do not give", file));
  }
}

TEST_F(Ladder, Placement) {
  struct Defect {
    std::string_view message;
    uint64_t offset;
    uint64_t size;
    std::vector<uint64_t> ends;
  };
  const std::vector<Defect> defects = {
      {"takes bytes 0..4, but only 64..128", 0, 4},
      {"takes bytes 64..129, but only 64..128", 64, 65},
      {"only 64..128 are free", UINT64_MAX - 63, 128},
      {"not a multiple of 64", 65, 4},
      {"make 17592186044416 chunks, but it has 1 hashes", 64, UINT64_MAX},
      {"1 hashes and 2 ends", 64, 9, {2, 4}},
      {"cannot give 4 bytes from 5", 64, 4, {5}},
      {"cannot give 4 bytes from 0", 64, 4, {0}},
      {"cannot give 8 bytes", 64, 8, {UINT64_MAX}},
  };
  for (const Defect& defect : defects) {
    AddStorage(defect.offset, defect.size, defect.ends);
    EXPECT_TRUE(Refused(defect.message, Finish())) << defect.message;
  }
  AddStorage(64, 4);
  AddStorage(64, 4);
  EXPECT_TRUE(Refused("storage 1: it takes bytes 64..68, but only 68..128", Finish()));
  AddStorage(64, 4, {0}, 0);
  EXPECT_TRUE(Refused("the archive names none", Finish()));
}

TEST_F(Ladder, Duplicates) {
  for (const auto& [size, original] : {std::pair{4, 1U}, {4, 7U}, {5, 0U}}) {
    AddStorage(64, 4);
    storages.push_back(schema::CreateStorage(builder, 0, size, 0, 0, original));
    EXPECT_TRUE(Refused("no earlier original", Finish()));
  }
}

TEST_F(Ladder, ABaseIsNamedByABareFileName) {
  using namespace std::string_literals;
  for (const std::string& name : {""s, ".."s, "../old.gmod"s, "/old.gmod"s, "a\\b"s, "a\0b"s}) {
    NameBase(name);
    EXPECT_TRUE(Refused("not a bare file name", Finish()));
  }
  NameBase("old.gmod", "\x1b[2J");
  EXPECT_TRUE(Refused("for a content id", Finish()));
}

TEST_F(Ladder, Meaning) {
  AddStorage(64, 4);
  const auto two = [&] { return builder.CreateVector(std::vector<int64_t>{2}); };
  const auto tensor = schema::CreateTensor(builder, 1, two(), two(), 0, 0);
  EXPECT_TRUE(Refused("needs 12 bytes, but its storage has 4",
                      Finish(schema::CreateModule(builder, 0, Repeat(tensor)))));
}

TEST_F(Ladder, AChunkThatDoesNotDecodeIsDamage) {
  AddStorage(64, 8, {4});
  const std::string file = Finish();
  const Storage storage = Load(file).state.storages[ir::StorageId{0}];
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "damaged in an unnamed", [&] { storage.bytes(); }));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "damaged in an unnamed", [&] { Check(file); }));
}

TEST_F(Ladder, AnyChangeBehindAMatchingHashIsReadOrRefused) {
  const std::string file = Save(EveryField());
  const size_t offset = file.rfind("GMIX") - 4;
  int refused = 0;
  for (size_t byte = offset; byte < file.size(); ++byte) {
    std::string changed = file;
    changed[byte] = static_cast<char>(changed[byte] ^ (1 << (byte / 4 % 8)));
    SetField(changed, kIndexHash, Hash(AsBytes(changed).subspan(offset)));
    try {
      Check(changed);
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), testing::AnyOf(ErrorCode::kBadFile, ErrorCode::kUnsupported));
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace gconv::archive
