#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "base/elements.h"
#include "base/format.h"
#include "converters/pt2/origin.h"
#include "converters/pt2/pt2.h"
#include "ir/verify.h"
#include "tests/support/errors.h"

namespace gconv::pt2 {
namespace {

using test::Fails;

std::string Replace(std::string text, std::string_view old, std::string_view replacement) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

// `forward(x)` returns `x * scale`. Words in capitals are filled in below.
constexpr std::string_view kTemplate = R"json({
  "schema_version": {"major": 8, "minor": 15},
  "range_constraints": {"s0": {"min_val": 2, "max_val": null},
                        "2*s0": {"min_val": 4, "max_val": null}},
  "guards_code": ["GUARD"],
  "graph_module": {
    "graph": {
      "inputs": [{"as_tensor": {"name": "p_scale"}}, {"as_tensor": {"name": "x"}}],
      "outputs": [{"as_tensor": {"name": "y"}}],
      "nodes": [NODE],
      RECORDS},
    "signature": {
      "input_specs": [{"parameter": {"parameter_name": "scale"}}, {"user_input": {}}],
      "output_specs": [{"user_output": {}}]},
    "module_call_graph": [{"fqn": "", "signature": {
      "in_spec": "IN_SPEC", "out_spec": "[1, LEAF]", "forward_arg_names": ["x"]}}]}})json";

constexpr std::string_view kRecords = R"json(
  "sym_int_values": {}, "sym_float_values": {}, "sym_bool_values": {},
  "tensor_values": {
    "p_scale": {"dtype": 7, "sizes": [], "layout": 7, "device": {"type": "cpu"}},
    "x": {"dtype": 7, "sizes": [{"as_expr": {"expr_str": "Symbol('s0')"}}, {"as_int": 3}],
          "layout": 7, "device": {"type": "cpu"}},
    "y": {"dtype": 7, "sizes": [], "layout": 7, "device": {"type": "cuda", "index": 1}}})json";

constexpr std::string_view kLeaf = R"({\"type\": null})";
constexpr std::string_view kScale = R"({"as_tensor": {"name": "p_scale"}})";
constexpr std::string_view kX = R"({"as_tensor": {"name": "x"}})";

std::string Tree(std::string_view type, std::string_view context, std::string_view children) {
  return Format(R"({{\"type\": \"{}\", \"context\": \"{}\", \"children_spec\": [{}]}})", type,
                context, children);
}

std::string Node(std::string_view target, const std::vector<std::string_view>& arguments) {
  std::string inputs;
  for (const std::string_view argument : arguments) {
    inputs +=
        Format(R"({}{{"name": "", "kind": 1, "arg": {}}})", inputs.empty() ? "" : ", ", argument);
  }
  return Format(R"({{"target": "{}", "inputs": [{}], "metadata": {{}},
                     "outputs": [{{"as_tensor": {{"name": "y"}}}}]}})",
                target, inputs);
}

std::string Multiply(std::string_view factor = kScale) {
  return Node("torch.ops.aten.mul.Tensor", {kX, factor});
}

std::string Region(std::string_view node) {
  return Format(R"({{"as_graph": {{"graph": {{"inputs": [{}, {}], "nodes": [{}], {},
                     "outputs": [{{"as_tensor": {{"name": "y"}}}}]}}}}}})",
                kX, kScale, node, kRecords);
}

std::string NoGrad(std::string_view node) {
  return Node("torch.ops.higher_order.wrap_with_set_grad_enabled",
              {R"({"as_bool": false})", Region(node), kX, kScale});
}

std::string Program(std::string_view node = Multiply(), std::string_view guard = "True") {
  const std::string call =
      Tree("builtins.tuple", "null",
           Tree("builtins.tuple", "null", kLeaf) + ", " + Tree("builtins.dict", "[]", ""));
  std::string text = Replace(std::string(kTemplate), "IN_SPEC", "[1, " + call + "]");
  text = Replace(Replace(text, "LEAF", kLeaf), "RECORDS", kRecords);
  return Replace(Replace(text, "NODE", node), "GUARD", guard);
}

ir::Function Import(std::string_view program) {
  ir::Module module;
  const Array scale = MakeArray<double>(DType::kFloat32, {}, {2});
  module.state.entries.Add({"scale", ir::AddTensor(module.state, scale)});
  module.functions.push_back(ImportProgram(program, module.state));
  ir::Verify(module);
  return module.functions[0];
}

ir::Datum ImportArgument(std::string_view argument) {
  return Import(Program(Multiply(argument))).body().nodes.at(0).inputs.at(1);
}

TEST(Program, BecomesAMethodWithASignature) {
  const ir::Function function = Import(Program());
  const ir::Graph& body = function.body();
  ASSERT_EQ(body.nodes.size(), 1);
  EXPECT_EQ(body.nodes[0].op, (ir::OpName{"aten", "mul", "Tensor"}));
  EXPECT_EQ(body.nodes[0].inputs,
            (std::vector<ir::Datum>{body.inputs.at(0), body.weights.at(0).value}));
  EXPECT_EQ(ToString(function.values[body.inputs[0]].type), "f32[s0, 3]");
  EXPECT_EQ(body.results.at(0).type.device, (ir::Device{"cuda", 1}));
  EXPECT_EQ(function.symbols, (std::vector<ir::SizeSymbol>{{"s0", 0}}));
  EXPECT_EQ(function.signature, (ir::Signature{{{"x", body.inputs[0]}}, body.results[0].value}));
}

TEST(Program, ReadsTheRarerKindsOfArgument) {
  using ir::MakeList;
  const ir::Datum x = ir::ValueId{1};
  const std::vector<std::pair<std::string, ir::Datum>> cases = {
      {R"({"as_int": -9223372036854775808})", INT64_MIN},
      {R"({"as_floats": [1, -0.0]})", MakeList({1.0, -0.0})},
      {R"({"as_bools": [true]})", MakeList({true})},
      {R"({"as_strings": ["a"]})", MakeList({std::string("a")})},
      {R"({"as_sym_bools": [{"as_bool": false}]})", MakeList({false})},
      {R"({"as_sym_floats": [{"as_float": 0.5}]})", MakeList({0.5})},
      {R"({"as_int_lists": [[1], []]})", MakeList({MakeList({int64_t{1}}), MakeList({})})},
      {R"({"as_float_lists": [[0.5]]})", MakeList({MakeList({0.5})})},
      {R"({"as_nested_tensors": [[{"name": "x"}]]})", MakeList({MakeList({x})})},
      {R"({"as_optional_tensor": {"as_none": true}})", ir::None()},
      {R"({"as_operator": "torch.ops.a.b"})", ir::Symbol{"torch.ops.a.b"}},
      {R"({"as_layout": 7})", ir::Symbol{"torch.strided"}},
      {R"({"as_string_to_argument": {"k": {"as_tensor": {"name": "x"}}}})",
       ir::Collection{ir::CollectionKind::kDict, "", {std::string("k")}, {x}}},
  };
  for (const auto& [json, expected] : cases) {
    EXPECT_TRUE(ImportArgument(json) == expected) << json;
  }
}

TEST(Program, DissolvesInvokeSubgraph) {
  const std::string call = Node("torch.ops.higher_order.invoke_subgraph",
                                {Region(Multiply()), R"({"as_string": "label"})", kX, kScale});
  EXPECT_TRUE(Import(Program(call)) == Import(Program()));
}

TEST(Program, RestatesGuardsOverItsSymbols) {
  const auto guard =
      "L['x'].size()[0] % 8 == 0 and math.trunc(0.5*L['kwargs']['x'].size()[1]) != 1";
  EXPECT_EQ(Import(Program(Multiply(), guard)).guards,
            std::vector<std::string>{"s0 % 8 == 0 and int(0.5 * 3) != 1"});
}

TEST(Program, RefusesAGuardThatIsNotArithmeticOnSizes) {
  for (const char* guard : {"print(1)", "L['x'].sum() > 0", "L['y'].size()[0] == 1", "'a'", "L",
                            "L['x'].size()[2] == 1", "L['x'].size()[0].real", "1\\n2", "max.x"}) {
    EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "is not plain arithmetic", [&] {
      Import(Program(Multiply(), guard));
    })) << guard;
  }
}

struct Defect {
  std::string_view old;
  std::string_view replacement;
  std::string_view message;
};

void ExpectRefusals(ErrorCode code, const std::string& program,
                    const std::vector<Defect>& defects) {
  for (const Defect& defect : defects) {
    EXPECT_TRUE(Fails(code, defect.message, [&] {
      Import(Replace(program, defect.old, defect.replacement));
    })) << defect.message;
  }
}

TEST(Program, NamesWhatItDoesNotSupport) {
  constexpr std::string_view kTarget = "torch.ops.aten.mul.Tensor";
  ExpectRefusals(
      ErrorCode::kUnsupported, Program(),
      {{R"("major": 8)", R"("major": 9)", "schema version 9.15"},
       {R"("dtype": 7)", R"("dtype": 99)", "dtype number 99"},
       {kTarget, "builtins.print", R"(calls "builtins.print")"},
       {kTarget, "torch.load", R"(calls "torch.load")"},
       {kTarget, "torch.ops.aten.a b.Tensor", "a b"},
       {kTarget, "torch.ops.onnx.Add.default", "torch.ops.onnx.Add"},
       {kTarget, "torch.ops.higher_order.with_effects", "with_effects"},
       {kTarget, "torch.ops.higher_order.auto_functionalized_v2", "auto_functionalized_v2"},
       {"user_input", "token", R"(takes a "token")"},
       {"user_output", "loss_output", R"(returns a "loss_output")"},
       {R"("parameter": {"parameter_name")", R"("custom_obj": {"custom_obj_name")",
        R"("scale" is a custom object)"},
       {"Symbol('s0')", "Where(Symbol('s0'))", R"(input "x" has a size)"},
       {"[1, {", "[2, {", "only version 1"}});
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "as_custom_obj",
                    [] { ImportArgument(R"({"as_custom_obj": {}})"); }));
}

TEST(Program, NamesWhatIsDamaged) {
  ExpectRefusals(
      ErrorCode::kBadFile, Program(),
      {{R"("major": 8)", R"("major": "8")", R"("major" should be a signed 64-bit integer)"},
       {R"("as_int": 3)", R"("as_int": 9223372036854775808)", "signed 64-bit integer"},
       {R"("nodes")", R"("nods")", R"("graph" lacks "nodes")"},
       {R"("y": {)", R"("z": {)", R"("y" has no recorded type)"},
       {R"("name": "y")", R"("name": "x")", R"("x" is defined twice)"},
       {R"("arg": {"as_tensor": {"name": "x")", R"("arg": {"as_tensor": {"name": "y")",
        R"(node 0: "y" is used where it is not defined)"},
       {R"("kind": 1)", R"("kind": 0)", "neither in position nor a keyword"},
       {R"("scale")", R"("shift")", R"("shift", which is not among its tensors)"},
       {R"("dtype": 7)", R"("dtype": 8)", R"(takes "scale" to be f64[], but it is f32[])"},
       {R"("cuda")", R"("cu da")", "bad name or index"},
       {R"({"user_output": {}})", "", "0 output_specs for 1 outputs"},
       {R"("user_output": {})", R"("buffer_mutation": {"buffer_name": "b"})", R"(writes "b")"},
       {R"(\"children_spec\": []})", R"(\"children_spec\": [{}]})", "more leaves"},
       {R"(\"[]\")", R"(\"[1]\")", "1 keys for 0 items"}});
}

TEST(Program, NamesWhatIsDamagedInARegion) {
  ExpectRefusals(ErrorCode::kBadFile, Program(NoGrad(Multiply())),
                 {{R"({"as_bool": false})", R"({"as_int": 0})", "wrong type"},
                  {"wrap_with_set_grad_enabled", "wrap_with_autocast", "4 arguments, and needs 5"},
                  {R"("graph": {"inputs": [)", R"("graph": {"inputs": [], "old": [)",
                   "a graph of 0 inputs is handed 2"},
                  {R"("graph": {"inputs")", R"("graph": {"outputs": [], "inputs")",
                   "0 inputs and 0 results, and should have 0 and 1"}});
}

TEST(Program, RefusesTextThatIsCutShort) {
  const std::string program = Program();
  for (size_t size = 0; size < program.size(); size += 7) {
    EXPECT_TRUE(Fails(ErrorCode::kBadFile, "malformed", [&] { Import(program.substr(0, size)); }));
  }
}

TEST(Program, RefusesDeepNesting) {
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "nests more", [] { Import(std::string(100'000, '[')); }));
  std::string node = Multiply();
  std::string tree(kLeaf);
  for (int depth = 0; depth < ir::kMaxNesting; ++depth) {
    node = NoGrad(node);
    tree = Tree("builtins.list", "null", tree);
  }
  const auto returning = [](const std::string& result) {
    return Replace(Program(), Format("[1, {}]", kLeaf), Format("[1, {}]", result));
  };
  EXPECT_EQ(Import(Program(node)).graphs.size(), ir::kMaxNesting + 1);
  EXPECT_TRUE(Import(returning(tree)).signature->result.Is<ir::Collection>());
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "regions nest", [&] { Import(Program(NoGrad(node))); }));
  EXPECT_TRUE(Fails(ErrorCode::kBadFile, "out_spec: it nests",
                    [&] { Import(returning(Tree("builtins.list", "null", tree))); }));
}

TEST(Origin, IsTheInnermostFrameOfTheAuthorsOwnCode) {
  const std::string user = "File \"/home/ada/model.py\", line 41, in forward\n  y = f(x)\n";
  const std::string torch = "File \"/lib/torch/nn/linear.py\", line 9, in forward\n";
  EXPECT_EQ(SourceLine(torch + user + torch), "model.py:41");
  EXPECT_EQ(SourceLine(torch), "linear.py:9");
  EXPECT_EQ(SourceLine(user + "File \"<eval_with_key>.3\", line 5"), "model.py:41");
  EXPECT_EQ(SourceLine(R"(File "C:\Users\ada\model.py", line 2)"), "model.py:2");
  EXPECT_EQ(SourceLine("File \""), "");
  EXPECT_EQ(ModulePath("L__self__,,Model;L__self__a.0,a.0,torch.nn.Linear"), "a.0");
  EXPECT_EQ(ModulePath("unknown"), "");
}

}  // namespace
}  // namespace gconv::pt2
