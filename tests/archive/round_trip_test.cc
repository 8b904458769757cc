#include <string>

#include <gmock/gmock.h>

#include "archive/archive.h"
#include "base/parallel.h"
#include "files/input_file.h"
#include "ir/verify.h"
#include "modules.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::archive {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

TEST(RoundTrip, KeepsEveryField) {
  for (const ir::Module& module : {EveryField(), ir::Module()}) {
    for (const bool compress : {false, true}) {
      const std::string file = Save(module, compress);
      EXPECT_TRUE(Recognizes(AsBytes(file)));
      EXPECT_NO_THROW(Check(file));
      EXPECT_TRUE(Load(file) == module);
      EXPECT_TRUE(Save(Load(file), compress) == file);
    }
  }
}

TEST(RoundTrip, KeepsStoragesOfEverySizeAroundAChunk) {
  const ir::Module module = StateOf({{"a", RandomBytes(kMebibyte - 1)},
                                     {"b", RandomBytes(kMebibyte)},
                                     {"c", RandomBytes(kMebibyte + 1)},
                                     {"d", RandomBytes(0)}});
  EXPECT_TRUE(Load(Save(module)) == module);
}

TEST(RoundTrip, GivesTheSameBytesAtAnyThreadCount) {
  std::vector<NamedArray> tensors = {{"large", Gaussian(DType::kFloat64, 300'000)}};
  for (int i = 0; i < 40; ++i) {
    tensors.push_back({std::to_string(i), Gaussian(DType::kFloat32, int64_t{100} * i)});
  }
  const auto save = [&](int threads, bool compress) {
    const ThreadLimit limit(threads);
    return Save(StateOf(tensors), compress);
  };
  for (const bool compress : {false, true}) {
    EXPECT_TRUE(save(1, compress) == save(3, compress));
  }
}

TEST(RoundTrip, StoragesAreAlignedSpansOfAMapping) {
  const std::vector<NamedArray> tensors = {
      {"a", RandomBytes(9)}, {"b", RandomBytes(70'000)}, {"c", RandomBytes(10)}};
  const test::ScratchFolder folder;
  Write(StateOf(tensors), folder / "model.gmod", false);
  const Storage file = InputFile(folder / "model.gmod").Map();
  std::vector<int64_t> offsets;
  for (const Storage& storage : Read(file, "model.gmod").state.storages) {
    offsets.push_back(storage.bytes().data() - file.bytes().data());
  }
  EXPECT_THAT(offsets, testing::ElementsAre(64, 4096, 74'112));
}

TEST(RoundTrip, StoresIdenticalStoragesOnceAndKeepsThemApart) {
  const Array noise = RandomBytes(2 * kMebibyte + 5);
  std::string nearly(AsText(noise.data.bytes()));
  ++nearly.back();
  const auto copy = [&](Bytes bytes) {
    return Array{noise.dtype, noise.shape, Storage::Copy(bytes)};
  };
  const ir::Module module = StateOf({{"a", noise},
                                     {"b", copy(AsBytes(nearly))},
                                     {"c", copy(noise.data.bytes())},
                                     {"d", copy(AsBytes(nearly))}});
  const std::string file = Save(module);
  EXPECT_LT(file.size(), 2 * nearly.size() + 10'000);
  const ir::Module loaded = Load(file);
  EXPECT_TRUE(loaded == module);
  EXPECT_NE(loaded.state.storages[ir::StorageId{0}].id(),
            loaded.state.storages[ir::StorageId{2}].id());
}

TEST(RoundTrip, ReadsFromMemoryThatIsNotAligned) {
  const std::string file = Save(EveryField());
  const Storage shifted = Storage::Copy(AsBytes("x" + file)).Slice(1, file.size());
  EXPECT_TRUE(Read(shifted, "model.gmod") == EveryField());
}

TEST(RoundTrip, MayReplaceTheFileThatItReads) {
  const test::ScratchFolder folder;
  const auto path = folder / "model.gmod";
  Write(EveryField(), path, false);
  Write(Read(OpenFile(path), path), path, true);
  EXPECT_TRUE(Read(OpenFile(path), path) == EveryField());
}

TEST(RoundTrip, AdmitsTheDeepestNestingAndNoMore) {
  ir::Type type = ir::TensorType(DType::kFloat32, {1});
  for (int depth = 0; depth < ir::kMaxNesting; ++depth) {
    type = ir::Type{.kind = ir::TypeKind::kList, .element = {type}};
  }
  ir::Module module = EveryField();
  ir::Datum& datum = module.functions[0].body().nodes[0].attributes[1].value;
  datum = type;
  for (int depth = 0; depth < ir::kMaxNesting; ++depth) {
    datum = ir::MakeList({datum});
  }
  EXPECT_TRUE(Load(Save(module)) == module);
  datum = ir::MakeList({datum});
  EXPECT_TRUE(test::Fails(ErrorCode::kBadFile, "nests more than", [&] { Save(module); }));
}

// This index has as many tables for its size as any can.
TEST(RoundTrip, AdmitsMoreThanAMillionTables) {
  ir::Module module;
  module.producers.resize(1'100'000);
  EXPECT_EQ(Load(Save(module)).producers.size(), 1'100'000);
}

}  // namespace
}  // namespace gconv::archive
