#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "base/elements.h"
#include "converters/readable/readable.h"
#include "example.h"
#include "tests/support/errors.h"

namespace gconv::readable {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using WriteTest = ReadableTest;
using Change = std::function<void(ir::Module&)>;

ir::Node& LastNode(ir::Module& module) {
  return module.functions[0].body().nodes.back();
}

TEST_F(WriteTest, PrintsPlainCodeAndReadsItBack) {
  EXPECT_THAT(test::ReadText(path()), HasSubstr(R"(
class Model(torch.nn.Module):
    def forward(self, x: "f32[batch, 2]") -> "f32[batch, 2]":
        onnx = Opset("onnx", 18)
        fc_add = onnx.Add(x, self.fc.bias)
        y = onnx.Elu(fc_add, alpha=0.1)
        return y
)"));
  EXPECT_EQ(Load(), ExampleModule());
}

TEST_F(WriteTest, HoldsOnlyTheHelpersThatAreUsed) {
  EXPECT_THAT(test::ReadText(path()), HasSubstr("def Elu("));
  EXPECT_THAT(test::ReadText(path()), testing::Not(HasSubstr("def Conv(")));
}

TEST_F(WriteTest, AnyBytesStayTextWhereverTheyStand) {
  std::vector<std::string> pieces = {"self",    "torch",    "onnx",    "lambda",    "None",
                                     "outputs", "training", "forward", "constants", ":bytes",
                                     "get",     "__",       R"(""")"};
  pieces.insert(pieces.end(),
                {"\xc3\xa9", "\xf0\x9f\x99\x82", "\xe2\x80\xae", std::string(1, '\0')});
  for (const char byte : std::string_view("a0_./ \"'\\\n\r#?]\xff")) {
    pieces.emplace_back(1, byte);
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto name = [&] {
    std::string text;
    for (size_t count = 1 + random() % 3; count > 0; --count) {
      text += pieces[random() % pieces.size()];
    }
    return text;
  };
  for (int round = 0; round < 200; ++round) {
    ir::Module module = ExampleModule();
    ir::Function& function = module.functions[0];
    for (ir::Value& value : function.values) {
      std::string fresh = name();
      while (std::ranges::count(function.values, fresh, &ir::Value::name) > 0) {
        fresh += name();
      }
      value = {fresh, {ir::TypeKind::kTensor, DType::kFloat32, {{name()}}}, {name()}};
    }
    module.state.entries.begin()->name = name();
    module.notes = {name(), {{name(), name()}}, name()};
    function.body().name = name();
    ir::Node& node = LastNode(module);
    node.op = {name(), name(), name()};
    node.name = name();
    node.attributes = {{name(), name(), {name()}}};
    Save(module);
    ASSERT_EQ(Load(), module) << test::ReadText(path());
  }
}

TEST_F(WriteTest, NumbersKeepTheirBits) {
  using Limits = std::numeric_limits<double>;
  // The shortest decimal for the last is read as its neighbour by way of a double.
  std::vector<ir::Datum> floats = {0.0,
                                   -0.0,
                                   Limits::infinity(),
                                   -Limits::infinity(),
                                   Limits::quiet_NaN(),
                                   -Limits::quiet_NaN(),
                                   Limits::signaling_NaN(),
                                   0.1,
                                   1e300,
                                   double{1e-45F},
                                   double{7.038531e-26F}};
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 2000; ++i) {
    floats.emplace_back(double{std::bit_cast<float>(static_cast<uint32_t>(random()))});
  }
  ir::Module module = ExampleModule();
  LastNode(module).attributes = {{"floats", ir::MakeList(floats)},
                                 {"ends", ir::MakeList({std::numeric_limits<int64_t>::min(),
                                                        std::numeric_limits<int64_t>::max()})}};
  for (const DType dtype :
       {DType::kBool, DType::kInt8, DType::kInt64, DType::kUInt64, DType::kFloat16,
        DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kInt4}) {
    for (int i = 0; i < 200; ++i) {
      const Storage bytes = Storage::Build(ByteCount(dtype, 6), [&](std::span<std::byte> target) {
        std::ranges::generate(target, [&] { return static_cast<std::byte>(random()); });
      });
      const ir::TensorId tensor = AddTensor(module.state, {dtype, {2, 3}, bytes});
      LastNode(module).attributes.push_back({"t" + std::to_string(Index(tensor)), tensor});
    }
  }
  Save(module);
  EXPECT_TRUE(Load() == module);
}

TEST_F(WriteTest, ALongGraphOfLikeNamesComesBack) {
  ir::Module module = ExampleModule();
  ir::Function& function = module.functions[0];
  for (int i = 0; i < 20000; ++i) {
    std::string name = "same";
    for (int bit = 0; bit < 15; ++bit) {
      name += (i >> bit & 1) != 0 ? '+' : '-';
    }
    const ir::ValueId last = *LastNode(module).outputs[0];
    function.body().nodes.push_back({{"onnx", "Neg"}, {last}, {}, {function.values.Add({name})}});
  }
  Save(module);
  EXPECT_TRUE(Load() == module);
}

TEST_F(WriteTest, RefusesWhatOnnxCouldNotHoldAndWritesNothing) {
  const std::vector<std::string> files = folder().List();
  const std::string text = test::ReadText(path());
  for (const auto& [change, reason] : std::vector<std::pair<Change, const char*>>{
           {[](auto& module) { LastNode(module).op.domain = "aten"; }, "PyTorch's operators"},
           {[](auto& module) { LastNode(module).inputs[0] = 1.0; }, "not a value"},
           {[](auto& module) { LastNode(module).attributes[0].value = true; }, "an attribute"},
           {[](auto& module) { LastNode(module).attributes[0].value = ir::AttributeRef{"a"}; },
            "no readable form"},
       }) {
    ir::Module module = ExampleModule();
    change(module);
    EXPECT_TRUE(test::Fails(ErrorCode::kUnsupported, reason, [&] { Save(module); }));
  }
  EXPECT_EQ(folder().List(), files);
  EXPECT_EQ(test::ReadText(path()), text);
}

TEST_F(WriteTest, ReportsEachLoss) {
  ir::Module module = ExampleModule();
  module.compile_settings.emplace_back();
  module.state.submodules.emplace_back();
  module.state.entries.Add({"tied", ir::TensorId{0}});
  LastNode(module).source = "model.py:1";
  std::vector<std::string> losses;
  Write(module, path(), [&](const std::string& what) { losses.push_back(what); });
  EXPECT_THAT(losses,
              ElementsAre(HasSubstr("submodules"), HasSubstr("compile settings"),
                          HasSubstr("source locations"), HasSubstr("\"tied\""), HasSubstr("ties")));
  EXPECT_EQ(Load(), ExampleModule());
}

}  // namespace
}  // namespace gconv::readable
