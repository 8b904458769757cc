#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "base/elements.h"
#include "example.h"

namespace gconv::readable {
namespace {

using testing::ElementsAre;
using EditsTest = ReadableTest;

TEST_F(EditsTest, AnOperatorAndItsAttributeChangeAndTheRestStays) {
  Replace("onnx.Elu(fc_add, alpha=0.1)", "onnx.LeakyRelu(fc_add, alpha=0.3)");
  ir::Module expected = ExampleModule();
  ir::Node& node = expected.functions[0].body().nodes[1];
  node.op.name = "LeakyRelu";
  node.attributes[0].value = double{0.3F};
  EXPECT_EQ(Load(), expected);
}

TEST_F(EditsTest, TheOpsetAndTheTypesAreInTheCode) {
  Replace("\"onnx\", 18", "\"onnx\", 13");
  Replace("x: \"f32[batch, 2]\"", "x: \"f16[?, 'a + b']\"");
  const ir::Function function = *Load().main();
  EXPECT_EQ(OpsetVersion(function, "onnx"), 13);
  EXPECT_EQ(ToString(function.values[function.body().inputs[0]].type), "f16[?, a + b]");
}

TEST_F(EditsTest, LinesComeAndGo) {
  SetBody("extra = onnx.Mul(self.fc.bias, x)\ny = onnx.Elu(extra)\nreturn y");
  const ir::Module module = Load();
  EXPECT_THAT(Listing(module),
              ElementsAre("extra = onnx.Mul(fc.bias, x)", "y = onnx.Elu(extra)", "return y"));
  EXPECT_EQ(module.main()->body().nodes[1].notes.doc, "The activation.");
}

TEST_F(EditsTest, RebindingMakesNewValuesAndTheInterfaceKeepsItsNames) {
  SetBody(
      "x = onnx.Neg(x)\ny = onnx.Abs(x)\nold = y\ny = onnx.Exp(y)\ny = onnx.Add(y, old)\nreturn y");
  EXPECT_THAT(Listing(Load()),
              ElementsAre("x_2 = onnx.Neg(x)", "y_2 = onnx.Abs(x_2)", "y_3 = onnx.Exp(y_2)",
                          "y = onnx.Add(y_3, y_2)", "return y"));
}

TEST_F(EditsTest, CallsNest) {
  SetBody("_, b = onnx.Split(onnx.Neg(x), outputs=2)\nreturn onnx.Abs(b)");
  EXPECT_THAT(Listing(Load()), ElementsAre("Neg = onnx.Neg(x)", "_, b = onnx.Split(Neg)",
                                           "Abs = onnx.Abs(b)", "return Abs"));
}

TEST_F(EditsTest, ANestedFunctionSeesVariablesAsTheyAreAtItsCall) {
  SetBody("def body():\n    return x\nx = onnx.Neg(x)\nx = onnx.Op(body=body)\nreturn x");
  const ir::Function function = *Load().main();
  EXPECT_EQ(function.graphs[ir::GraphId{1}].results[0].value, function.body().nodes[0].outputs[0]);
}

TEST_F(EditsTest, AnAddedMethodIsALocalFunction) {
  SetBody("y = self.twice(x)\nreturn y");
  Replace("    def forward",
          "    def twice(self, a):\n        ops = Opset('onnx', 18)\n        return ops.Add(a, "
          "a)\n    def forward");
  const ir::Module module = Load();
  EXPECT_THAT(Listing(module), ElementsAre("y = local.twice(x)", "return y"));
  EXPECT_EQ(module.functions.at(1).name, module.main()->body().nodes[0].op);
  EXPECT_EQ(OpsetVersion(*module.main(), "local"), 1);
}

TEST_F(EditsTest, LiteralsMeanWhatTheyDoInPython) {
  SetBody(
      "y = onnx.Op(a=True, b=[1, 2.5], c=torch.int64, d='\\xe9', e=b'\\xe9',\n"
      "f=torch.tensor([[1, -2], [3, 4]], dtype=torch.int8))\nreturn y");
  const ir::Module module = Load();
  const ir::Node& node = module.main()->body().nodes[0];
  EXPECT_EQ(*FindAttribute(node, "a"), ir::Datum(int64_t{1}));
  EXPECT_EQ(*FindAttribute(node, "b"), ir::MakeList({1.0, 2.5}));
  EXPECT_EQ(*FindAttribute(node, "c"), ir::Datum(int64_t{7}));
  EXPECT_EQ(*FindAttribute(node, "d"), ir::Datum(std::string("\xc3\xa9")));
  EXPECT_EQ(*FindAttribute(node, "e"), ir::Datum(std::string("\xe9")));
  const Array array = ToArray(module.state, *FindAttribute(node, "f")->As<ir::TensorId>());
  EXPECT_EQ(ToString(array.dtype, array.shape), "i8[2, 2]");
  EXPECT_THAT(ToVector<int64_t>(array), ElementsAre(1, -2, 3, 4));
}

TEST_F(EditsTest, RefusesWhatPythonWouldTakeOtherwiseOrWhatWouldBeDropped) {
  for (const auto& [code, reason] : std::vector<std::pair<const char*, const char*>>{
           {"y = onnx.Neg(z)", "`z` is not a variable"},
           {"y = onnx.Neg(y)", "read before it is assigned"},
           {"def f():\n    x = onnx.Neg(x)\n    return x\ny = onnx.Op(f=f)", "read before"},
           {"def f():\n    return y\ny = onnx.Op(f=f)", "read before"},
           {"def f():\n    return x\ny = onnx.Neg(x)", "no operator takes this function"},
           {"def f():\n    return x\ny = onnx.Op(a=f, b=f)", "used once"},
           {"def f():\n    return x\ndef f():\n    return x", "is in use"},
           {"def f(a, a):\n    return a\ny = onnx.Op(f=f)", "another parameter"},
           {"def f(self):\n    return x\ny = onnx.Op(f=f)", "meaning of its own"},
           {"def f(a=None):\n    return a\ny = onnx.Op(f=f)", "must come after `*`"},
           {"def f(*, a=None):\n    return x\ny = onnx.Op(f=f)", "needs a line"},
           {"torch = onnx.Neg(x)", "meaning of its own"},
           {"onnx = onnx.Neg(x)", "is in use"},
           {"_ = onnx.Neg(x)\ny = onnx.Neg(_)", "not a variable"},
           {"old = Opset('onnx', 9)\ny = onnx.Neg(x)", "one version"},
           {"y = onnx.Neg(x)\nold = Opset('onnx', 9)", "first statements"},
           {"x = default(x, self.fc.bias)", "only a keyword parameter"},
           {"y, z = onnx.Split(x)", "1 results for 2 variables"},
           {"y = onnx.Split(x, outputs=2)", "2 results for 1 variables"},
           {"y, = onnx.Neg(x)", "not a tuple"},
           {"y, (a, b) = onnx.Split(x, outputs=2)", "only a variable"},
           {"self.fc.bias = onnx.Neg(x)", "only a variable"},
           {"x", "expected an assignment"},
           {"z: 'f32[2]'\ny = onnx.Neg(x)", "no operator assigns to it"},
           {"y: 'f32[2]' = x", "no operator assigns to it"},
           {"y = onnx.Neg(self.fc)", "no tensor called \"fc\""},
           {"y = onnx.Add(x, 1)", "expected a value"},
           {"y = onnx.Elu(x, alpha=x)", "passed by keyword"},
           {"y = onnx.Elu(x, alpha=1.0, alpha=2.0)", "given twice"},
           {"y = onnx.Elu(x, opset=1)", "write `opset_`"},
           {"y = onnx.Op(x, a=[1, 'b'])", "of one kind"},
           {"y = onnx.Op(a=torch.tensor([1], 2))", "write a tensor like"},
           {"y = onnx.Op(a=torch.tensor([[1], 2], dtype=torch.int8))", "expected a list"},
           {"y = onnx.Op(a=torch.tensor(128, dtype=torch.int8))", "does not fit"},
           {"y = torch.sum(x)", "no operator of this opset"},
           {"x += x", "no operator of this opset"},
           {"y, z = -x", "one result"},
           {"y = sin(x)", "expected an operator"},
           {"y = self.forward(x)", "not a method that may be called"},
       }) {
    SetBody(std::string(code) + "\nreturn x");
    EXPECT_TRUE(Refused(reason)) << code;
  }
  SetBody("return x, x");
  EXPECT_TRUE(Refused("1 types for 2 results"));
}

TEST_F(EditsTest, RefusesMethodsThatWouldChangeTheModule) {
  for (const std::string name : {"forward", "train", "_call_impl"}) {
    Save(ExampleModule());
    Replace("    def forward", "    def " + name + "(self, a):\n        return a\n    def forward");
    EXPECT_TRUE(Refused("already has")) << name;
  }
}

}  // namespace
}  // namespace gconv::readable
