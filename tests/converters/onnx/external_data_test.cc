#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "files/input_file.h"
#include "models.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::onnx {
namespace {

namespace fs = std::filesystem;
using proto::ModelProto;
using proto::TensorProto;
using test::Fails;
using testing::ElementsAre;
using testing::MatchesRegex;

// A model of two floats, which are said to be at `place`.
ModelProto External(const ir::Properties& place) {
  ModelProto model = AddWeight({0, 0});
  TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  weight.clear_raw_data();
  weight.set_data_location(TensorProto::EXTERNAL);
  PutMetadata(*weight.mutable_external_data(), place);
  return model;
}

std::string FirstWeight(const ir::Module& module) {
  return std::string(AsText(module.state.storages.begin()->bytes()));
}

class ExternalData : public testing::Test {
 protected:
  ExternalData() {
    fs::create_directories(root_ / "model/sub");
    fs::create_directories(root_ / "model_other");
    for (const char* name : {"model/weights.bin", "model/sub/weights.bin", "model_other/w.bin"}) {
      test::WriteText(root_ / name, RawData({1, 2, 3}));
    }
  }

  const test::ScratchFolder& root() const { return root_; }

  ir::Module Load(const ModelProto& model) const {
    test::WriteText(root_ / "model/model.onnx", Serialize(model));
    return ReadFile(root_ / "model/model.onnx");
  }

  testing::AssertionResult IsRefused(const ir::Properties& place, std::string_view fragment) const {
    return Fails(ErrorCode::kBadFile, fragment, [&] { Load(External(place)); });
  }

 private:
  test::ScratchFolder root_;
};

TEST_F(ExternalData, NeedsOnlyALocation) {
  EXPECT_EQ(FirstWeight(Load(External({{"location", "weights.bin"}}))), RawData({1, 2}));
  EXPECT_EQ(FirstWeight(Load(External({{"location", "sub/weights.bin"}, {"offset", "4"}}))),
            RawData({2, 3}));
}

TEST_F(ExternalData, OpensEachFileOnce) {
  ModelProto model = External({{"location", "weights.bin"}});
  TensorProto& second = *model.mutable_graph()->add_initializer();
  second = External({{"location", "./weights.bin"}, {"offset", "4"}}).graph().initializer(0);
  second.set_name("second");
  const auto count_open = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = count_open();
  const ir::Module module = Load(model);
  EXPECT_EQ(count_open(), before + 1);
  EXPECT_EQ(AsText(module.state.storages[ir::StorageId{1}].bytes()), RawData({2, 3}));
}

TEST_F(ExternalData, ChecksTheRange) {
  const auto with = [](const char* key, const char* value) {
    return ir::Properties{{"location", "weights.bin"}, {key, value}};
  };
  EXPECT_TRUE(IsRefused(with("offset", "8"), R"(tensor "w" needs bytes 8..16 of weights.bin, )"
                                             "which has 12. Was the download cut short?"));
  EXPECT_TRUE(IsRefused(with("offset", "9223372036854775807"), "which has 12"));
  EXPECT_TRUE(IsRefused(with("length", "12"), "needs 8 bytes, but its external length is 12"));
  for (const char* offset : {"-4", "", "4x", "18446744073709551615"}) {
    EXPECT_TRUE(IsRefused(with("offset", offset), "is not a count of bytes"));
  }
}

TEST_F(ExternalData, NamesAFileThatCannotBeRead) {
  EXPECT_TRUE(IsRefused({{"location", "gone.bin"}}, R"("gone.bin", which cannot be read)"));
  EXPECT_TRUE(IsRefused({{"location", "sub"}}, "it is a folder"));
}

TEST_F(ExternalData, StaysInsideTheModelsFolder) {
  fs::create_symlink("../model_other/w.bin", root() / "model/link.bin");
  fs::create_directory_symlink("../model_other", root() / "model/linked");
  for (const char* location : {"../model_other/w.bin", "link.bin", "linked/w.bin"}) {
    EXPECT_TRUE(IsRefused({{"location", location}}, "outside the model's folder"));
  }
  EXPECT_TRUE(IsRefused({{"location", "gone/../link.bin"}}, "cannot be read"));
  const std::string absolute = root() / "model/weights.bin";
  for (const std::string& location : {absolute, std::string(), std::string("weights.bin\0x", 13)}) {
    EXPECT_TRUE(IsRefused({{"location", location}}, "not a path relative to the model"));
  }
}

TEST_F(ExternalData, FollowsADownloadCachesLinks) {
  fs::create_directories(root() / "blobs");
  fs::create_directories(root() / "snapshots/main");
  test::WriteText(root() / "blobs/1a", Serialize(External({{"location", "model.onnx_data"}})));
  test::WriteText(root() / "blobs/2b", RawData({5, 6}));
  fs::create_symlink("../../blobs/1a", root() / "snapshots/main/model.onnx");
  fs::create_symlink("../../blobs/2b", root() / "snapshots/main/model.onnx_data");
  EXPECT_EQ(FirstWeight(ReadFile(root() / "snapshots/main/model.onnx")), RawData({5, 6}));
}

TEST_F(ExternalData, IsFoundBesideTheTargetOfALinkedModel) {
  Load(External({{"location", "weights.bin"}}));
  fs::create_symlink("../model/model.onnx", root() / "model_other/link.onnx");
  EXPECT_EQ(FirstWeight(ReadFile(root() / "model_other/link.onnx")), RawData({1, 2}));
}

TEST_F(ExternalData, IsRefusedInATensorFile) {
  const std::string file = Serialize(External({{"location", "w.bin"}}).graph().initializer(0));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "only a model's tensors may be external",
                    [&] { ReadTensor(Storage::Copy(AsBytes(file))); }));
}

TEST_F(ExternalData, IsWrittenOnlyPastTheLimit) {
  ModelProto model = AddWeight(std::vector<float>(300, 1));
  for (const int size : {2, 400}) {
    TensorProto& weight = *model.mutable_graph()->add_initializer();
    weight = AddWeight(std::vector<float>(size, 2)).graph().initializer(0);
    weight.set_name(Format("w{}", size));
  }
  const ir::Module module = ReadModel(model);
  const test::ScratchFolder out;
  Write(module, out / "m.onnx", nullptr, model.ByteSizeLong());
  EXPECT_THAT(out.List(), ElementsAre("m.onnx"));

  Write(module, out / "m.onnx", nullptr, model.ByteSizeLong() - 1);
  ASSERT_THAT(out.List(), ElementsAre(MatchesRegex(R"(m\.[0-9a-f]{16}\.data)"), "m.onnx"));
  EXPECT_TRUE(ReadFile(out / "m.onnx") == module);
  auto written = Parse<ModelProto>(OpenFile(out / "m.onnx").bytes(), "the written model");
  EXPECT_EQ(written.graph().initializer(1).raw_data(), RawData({2, 2}));
  EXPECT_EQ(TakeMetadata(*written.mutable_graph()->mutable_initializer(2)->mutable_external_data()),
            (ir::Properties{{"location", out.List()[0]}, {"offset", "4096"}, {"length", "1600"}}));
}

}  // namespace
}  // namespace gconv::onnx
