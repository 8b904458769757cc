#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "base/elements.h"
#include "converters/onnx/types.h"
#include "files/input_file.h"
#include "models.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv::onnx {
namespace {

using proto::ModelProto;
using proto::TensorProto;
using test::Fails;
using testing::ElementsAre;
using testing::IsEmpty;

using Edit = std::function<void(ir::Module&)>;

// y = Relu(x) at this opset, with no residue anywhere and no declared result.
ir::Module Handmade(int64_t opset = 13) {
  ir::Function main{.name = {.name = "forward"}, .opsets = {{"onnx", opset}}};
  const ir::ValueId x = main.values.Add({"x", ir::TensorType(DType::kFloat32, {2})});
  const ir::ValueId y = main.values.Add({"y", ir::TensorType(DType::kFloat32, {2})});
  main.graphs.Add({.inputs = {x},
                   .nodes = {{.op = {"onnx", "Relu"}, .inputs = {x}, .outputs = {y}}},
                   .results = {{y}}});
  return {.functions = {main}};
}

ir::Node& FirstNode(ir::Module& module) {
  return module.functions[0].body().nodes[0];
}

ir::EntryId AddEntry(ir::Module& module, DType dtype) {
  const Array array{dtype, {1}, Storage::Copy(AsBytes(std::string(ByteCount(dtype, 1), '\0')))};
  return module.state.entries.Add({"w", ir::AddTensor(module.state, array)});
}

void AddWeight(ir::Module& module, DType dtype) {
  ir::Function& main = module.functions[0];
  main.body().weights.push_back({main.values.Add({"w"}), AddEntry(module, dtype)});
}

std::vector<std::string> Declared(const ModelProto& model) {
  std::vector<std::string> entries;
  for (const proto::ValueInfoProto& entry : model.graph().value_info()) {
    entries.push_back(Format("{}: {}", entry.name(), ToString(ReadType(entry.type()))));
  }
  return entries;
}

TEST(Write, MakesAValidFileWithoutResidues) {
  const ModelProto model = Written(Handmade());
  EXPECT_NO_THROW(Check(model));
  EXPECT_EQ(model.ir_version(), 7);
}

TEST(Write, ChoosesTheLowestIrVersionThatServes) {
  const std::vector<std::pair<Edit, int>> cases = {
      {[](auto&) {}, 3},
      {[](auto& module) { AddWeight(module, DType::kFloat32); }, 4},
      {[](auto& module) { module.functions[0].opsets.push_back({"ai.onnx.ml", 3}); }, 8},
      {[](auto& module) { AddWeight(module, DType::kFloat8E5M2); }, 9},
      {[](auto& module) { FirstNode(module).notes.metadata.emplace_back("key", "value"); }, 10},
      {[](auto& module) { module.functions[0].opsets[0].version = 23; }, 11},
      {[](auto& module) { AddWeight(module, DType::kInt2); }, 13},
  };
  for (const auto& [edit, version] : cases) {
    ir::Module module = Handmade(8);
    edit(module);
    const ModelProto model = Written(module);
    EXPECT_EQ(model.ir_version(), version);
    EXPECT_NO_THROW(Check(model));
  }
}

TEST(Write, GathersStridedTensors) {
  ir::Module module = ReadModel(onnx::AddWeight({1, 2, 3, 4, 5}));
  ir::Tensor& tensor = *module.state.tensors.begin();
  tensor.sizes = {2};
  tensor.strides = {2};
  tensor.offset = 1;
  EXPECT_EQ(Written(module).graph().initializer(0).raw_data(), RawData({2, 4}));
}

TEST(Write, LetsEditsWinOverWhatResiduesRecord) {
  ModelProto model = ParseModel("g (float[2] x) => (float[2] y) { y = Elu<alpha = 0.0>(x) }");
  model.mutable_opset_import(0)->set_domain("ai.onnx");
  model.add_metadata_props()->set_key("without a value");
  model.mutable_graph()->mutable_input(0)->mutable_type()->set_denotation("AUDIO");
  model.mutable_graph()->mutable_node(0)->mutable_attribute(0)->clear_f();
  ir::Module module = ReadModel(model);
  EXPECT_EQ(Serialize(Written(module)), Serialize(model));

  ir::Function& main = module.functions[0];
  main.opsets[0].version = 19;
  module.notes.metadata[0].second = "value";
  FindValue(main, "x").type.dtype = DType::kFloat16;
  FirstNode(module).attributes[0].value = 0.25;
  const ModelProto edited = Written(module);
  EXPECT_EQ(edited.opset_import(0).version(), 19);
  EXPECT_EQ(edited.metadata_props(0).value(), "value");
  EXPECT_EQ(edited.graph().input(0).type().tensor_type().elem_type(), TensorProto::FLOAT16);
  EXPECT_EQ(edited.graph().node(0).attribute(0).f(), 0.25);
}

TEST(Write, DeclaresEditedValuesAsTheyNowAre) {
  ir::Module module = ReadModel(ParseModel(R"(
    g (float[1] x) => (float[1] y) <float[1] b, int8[9] stale, float[1] a, float[1] a, bool old> {
      a = Neg(x) b = Neg(a) y = Neg(b)
    })"));
  ir::Function& main = module.functions[0];
  FindValue(main, "a").type.dtype = DType::kFloat16;
  FindValue(main, "b").name = "stale";
  EXPECT_THAT(Declared(Written(module)),
              ElementsAre("a: f16[1]", "a: f16[1]", "old: bool[]", "stale: f32[1]"));
}

TEST(Write, TakesNoModelledFieldFromAResidue) {
  const ModelProto model = onnx::AddWeight({1, 2});
  ModelProto other = ParseModel(R"(
    other (float p) => (float q) <float k = {1}> { q = local.Elu<alpha = 1.0>(p) }
    <domain: "local", opset_import: ["" : 1]> Elu (p) => (q) { q = Neg(p) })");
  TensorProto& tensor = *other.mutable_graph()->mutable_initializer(0);
  tensor.add_dims(7);
  tensor.set_raw_data("0");
  tensor.set_data_location(TensorProto::EXTERNAL);
  PutMetadata(*tensor.mutable_external_data(), {{"location", "elsewhere.bin"}});

  ir::Module module = ReadModel(model);
  module.notes.onnx_residue = Serialize(other);
  module.functions[0].body().notes.onnx_residue = Serialize(other.graph());
  FirstNode(module).notes.onnx_residue = Serialize(other.graph().node(0));
  module.state.tensors.begin()->notes.onnx_residue = Serialize(tensor);
  EXPECT_EQ(Serialize(Written(module)), Serialize(model));
}

TEST(Write, RefusesABadResidue) {
  ir::Module damaged = Handmade();
  FirstNode(damaged).notes.onnx_residue = "\x1a\x05x";
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, R"(onnx.Relu "y": its ONNX residue is damaged)",
                    [&] { Written(damaged); }));

  ModelProto residue;
  residue.add_training_info()->mutable_algorithm()->add_initializer()->set_data_location(
      TensorProto::EXTERNAL);
  ir::Module forged = Handmade();
  forged.notes.onnx_residue = Serialize(residue);
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "refers to external data", [&] { Written(forged); }));
}

TEST(Write, RefusesWhatIsNotOfOnnxsShape) {
  const auto attribute = [](const ir::Datum& value) {
    return [=](ir::Module& module) { FirstNode(module).attributes.push_back({"a", value}); };
  };
  const std::vector<std::pair<Edit, std::string_view>> cases = {
      {[](auto& module) { module.functions.clear(); }, "no main method"},
      {[](auto& module) { FirstNode(module).op.domain = "aten"; }, R"(aten.Relu "y": PyTorch's)"},
      {[](auto& module) { FirstNode(module).op.domain = "other"; }, "needs an opset"},
      {[](auto& module) { FirstNode(module).inputs.emplace_back(1.5); }, "input 1 is a literal"},
      {[](auto& module) { FindValue(module.functions[0], "x").type = {ir::TypeKind::kInt}; },
       R"(value "x": ONNX has no type int)"},
      {[](auto& module) { AddWeight(module, DType::kComplex32); }, "ONNX has no dtype c32"},
      {[](auto& module) { FindValue(module.functions[0], "x").type.dtype = DType::kFloat4E2M1X2; },
       "ONNX has no dtype f4e2m1x2"},
      {attribute(true), R"(attribute "a": ONNX takes only)"},
      {attribute(ir::None()), "ONNX takes only"},
      {attribute(ir::MakeList({ir::MakeList({})})), "ONNX takes only"},
      {attribute(ir::MakeList({1.5, int64_t{1}})), "of one kind"},
  };
  for (const auto& [edit, fragment] : cases) {
    ir::Module module = Handmade();
    edit(module);
    EXPECT_TRUE(Fails(ErrorCode::kUnsupported, fragment, [&] { Written(module); }));
  }
}

TEST(Write, ReportsEveryLossBeforeWriting) {
  ir::Module module = Handmade();
  module.functions.push_back(module.functions[0]);
  module.functions[1].name.name = "decode";
  module.functions[0].signature.emplace();
  module.functions[0].guards = {"n % 2 == 0"};
  module.functions[0].notes.doc = "Runs it.";
  AddEntry(module, DType::kFloat32);
  module.state.submodules = {{.path = "plain"}, {.path = "head", .extra_state = 1.5}};
  module.compile_settings.emplace_back();
  module.examples.emplace_back();

  const test::ScratchFolder folder;
  std::vector<std::string> losses;
  Write(module, folder / "model.onnx", [&](const std::string& what) {
    EXPECT_THAT(folder.List(), IsEmpty());
    losses.push_back(what);
  });
  EXPECT_THAT(losses,
              ElementsAre("the signature of forward", "the conditions on the sizes in forward",
                          "the doc string and metadata of forward", "the method decode",
                          R"(the state entry "w", which no graph uses)",
                          R"(the attributes of submodule "head")", "the compile settings"));
  EXPECT_THAT(folder.List(), ElementsAre("model.onnx"));
}

TEST(Write, WritesATensorFileThatReadsBack) {
  const test::ScratchFolder folder;
  WriteTensor({"w", MakeArray<double>(DType::kFloat32, {2}, {1, 2})}, folder / "w.pb");
  EXPECT_EQ(test::ReadText(folder / "w.pb"),
            Serialize(onnx::AddWeight({1, 2}).graph().initializer(0)));
  const NamedArray read = ReadTensor(OpenFile(folder / "w.pb"));
  EXPECT_EQ(read.name, "w");
  EXPECT_THAT(ToVector<double>(read.array), ElementsAre(1, 2));
}

}  // namespace
}  // namespace gconv::onnx
