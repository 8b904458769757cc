// The limits of docs/trust.md that only a forged archive passes. test_limits.py has the others.

#include <cstdint>
#include <string>

#include <gtest/gtest.h>

#include "archive/archive.h"
#include "archive/header.h"
#include "archive/index.h"
#include "archive/reader.h"
#include "base/format.h"
#include "base/hash.h"
#include "tests/fuzz/seal.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

using test::Fails;

std::string Forge(const ir::Module& module, const archive::Layout& layout = {}) {
  std::string file(AsText(archive::EncodeHeader({.index_offset = archive::kHeaderSize})));
  return SealArchive(file.append(AsText(archive::EncodeIndex(module, layout).bytes())));
}

void Load(const ir::Module& module) {
  archive::Read(Storage::Copy(AsBytes(Forge(module))), "model.gmod");
}

ir::Module WithAttribute(const ir::Datum& datum) {
  return {.compile_settings = {{.options = datum}}};
}

TEST(Limits, PlainDataNests64Deep) {
  ir::Datum datum;
  for (int depth = 0; depth < 64; ++depth) {
    datum = ir::MakeList({datum});
  }
  EXPECT_NO_THROW(Load(WithAttribute(datum)));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "nests more than 64 deep",
                    [&] { Load(WithAttribute(ir::MakeList({datum}))); }));
}

TEST(Limits, TypesNest64Deep) {
  ir::Type type;
  const auto wrap = [&] { type = {.kind = ir::TypeKind::kList, .element = {type}}; };
  for (int depth = 0; depth < 64; ++depth) {
    wrap();
  }
  EXPECT_NO_THROW(Load(WithAttribute(type)));
  wrap();
  EXPECT_TRUE(
      Fails(ErrorCode::kBadFile, "nests more than 64 deep", [&] { Load(WithAttribute(type)); }));
}

TEST(Limits, RegionsNest64Deep) {
  const auto nested = [](uint32_t depth) {
    ir::Function function;
    for (uint32_t next = 1; next <= depth; ++next) {
      const ir::Node node{.op = {"test", "Wrap"}, .attributes = {{"body", ir::GraphId{next}}}};
      function.graphs.Add({.nodes = {node}});
    }
    function.graphs.Add({});
    return ir::Module{.functions = {function}};
  };
  EXPECT_NO_THROW(Load(nested(64)));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "nest more than 64 deep", [&] { Load(nested(65)); }));
}

TEST(Limits, AnIndexThatIsTooLargeIsNotLookedAt) {
  const Storage start = Storage::Copy(AsBytes("12345678"));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "may have 2000000000", [&] {
    archive::DecodeIndex({start.bytes().data(), archive::kLargestIndex + 1});
  }));
}

TEST(Limits, AChainHas1000Bases) {
  const test::ScratchFolder folder;
  archive::Layout layout;
  for (int link = 0; link <= 1001; ++link) {
    const std::string file = Forge({}, layout);
    const std::string name = Format("{}", link);
    test::WriteText(folder / name, file);
    layout = {.features = {"base"},
              .base = archive::BaseReference{name, std::string(64, '0'),
                                             Hash(AsBytes(file).subspan(archive::kHeaderSize))}};
  }
  const auto count_bases = [&](const char* name) {
    return archive::Open(archive::FindLocalSource(folder / name)).reader->Bases().size();
  };
  EXPECT_EQ(count_bases("1000"), 1000U);
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "longer than 1000", [&] { count_bases("1001"); }));
}

}  // namespace
}  // namespace gconv::fuzz
