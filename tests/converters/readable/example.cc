#include "example.h"

#include "base/elements.h"
#include "base/format.h"
#include "base/text.h"
#include "converters/readable/readable.h"
#include "files/input_file.h"
#include "tests/support/errors.h"

namespace gconv::readable {

ir::Module ExampleModule() {
  ir::Module module{.notes = {.doc = "An example."}, .producers = {{"maker", "1.0"}}};
  const ir::TensorId tensor =
      AddTensor(module.state, MakeArray<double>(DType::kFloat32, {2}, {0.5, -1}));
  ir::Type type = ir::TensorType(DType::kFloat32, {0, 2});
  type.shape->front() = "batch";

  ir::Function function{.name = {.name = "forward"}, .opsets = {{"onnx", 18}}};
  const ir::ValueId x = function.values.Add({"x", type});
  const ir::ValueId bias = function.values.Add({"fc.bias"});
  const ir::ValueId sum = function.values.Add({"/fc/Add_output_0"});
  const ir::ValueId y = function.values.Add({"y"});
  function.graphs.Add({
      .name = "example",
      .inputs = {x},
      .weights = {{bias, module.state.entries.Add({"fc.bias", tensor})}},
      .nodes = {{.op = {"onnx", "Add"}, .inputs = {x, bias}, .outputs = {sum}, .name = "/fc/Add"},
                {.op = {"onnx", "Elu"},
                 .inputs = {sum},
                 .attributes = {{"alpha", double{0.1F}}},
                 .outputs = {y},
                 .notes = {.doc = "The activation."}}},
      .results = {{y, type}},
  });
  module.functions.push_back(function);
  return module;
}

std::vector<std::string> Listing(const ir::Module& module) {
  const ir::Function& function = *module.main();
  std::vector<std::string> lines;
  for (const ir::Node& node : function.body().nodes) {
    std::vector<std::string> outputs;
    std::vector<std::string> inputs;
    outputs.reserve(node.outputs.size());
    for (const std::optional<ir::ValueId> id : node.outputs) {
      outputs.push_back(id ? function.values[*id].name : "_");
    }
    ForEachArgument<ir::ValueId>(node,
                                 [&](auto id) { inputs.push_back(function.values[id].name); });
    lines.push_back(
        Format("{} = {}({})", Join(outputs, ", "), ToString(node.op), Join(inputs, ", ")));
  }
  lines.push_back("return " + function.values[function.body().results.at(0).value].name);
  return lines;
}

ReadableTest::ReadableTest() {
  Save(ExampleModule());
}

void ReadableTest::Save(const ir::Module& module) {
  Write(
      module, path(), [](const std::string& what) { ADD_FAILURE() << "lost " << what; },
      Style::kFlat);
}

ir::Module ReadableTest::Load() const {
  return Read(OpenFile(path()), path(), [](ir::Module&) {});
}

void ReadableTest::Replace(std::string_view from, std::string_view to) {
  std::string text = test::ReadText(path());
  ASSERT_NE(text.find(from), text.npos) << from;
  test::WriteText(path(), text.replace(text.find(from), from.size(), to));
}

void ReadableTest::SetBody(std::string_view lines) {
  const std::string text = test::ReadText(path());
  std::string body = "\n        ";
  for (const char character : lines) {
    body += character == '\n' ? "\n        " : std::string(1, character);
  }
  test::WriteText(path(), text.substr(0, text.find('\n', text.find("= Opset("))) + body +
                              text.substr(text.find("\n\n\n# The rest")));
}

testing::AssertionResult ReadableTest::Refused(std::string_view fragment) const {
  return test::Fails(ErrorCode::kBadFile, fragment, [&] { Load(); });
}

}  // namespace gconv::readable
