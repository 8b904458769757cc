#include <cmath>
#include <functional>
#include <string>

#include <gmock/gmock.h>

#include "base/elements.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "tests/support/errors.h"

namespace gconv::ir {
namespace {

constexpr ValueId kX{0};
constexpr ValueId kW{1};
constexpr ValueId kInner{2};
constexpr ValueId kY{3};
constexpr GraphId kRegion{1};
constexpr TensorId kTensor{0};

// y = Wrap(x) { inner = Add(x, w) }
Module ValidModule() {
  Module module;
  AddTensor(module.state, MakeArray<double>(DType::kFloat32, {2, 3}, {0, 1, 2, 3, 4, 5}));
  const EntryId entry = module.state.entries.Add({"w", kTensor});
  Function& function = module.functions.emplace_back();
  for (const char* name : {"x", "w", "inner", "y"}) {
    function.values.Add({name});
  }
  const Node wrap = {{"test", "Wrap"}, {kX}, {{"body", kRegion}}, {kY}};
  const Node add = {{"test", "Add"}, {kX, kW}, {}, {kInner}};
  function.graphs.Add({"main", {kX}, {{kW, entry}}, {wrap}, {{kY}}});
  function.graphs.Add({"region", {}, {}, {add}, {{kInner}}});
  return module;
}

struct Defect {
  std::string message;
  std::function<void(Module&, Function&, Tensor&)> plant;
};

TEST(Verify, AcceptsAValidModuleAndOneWithNoGraph) {
  EXPECT_NO_THROW(Verify(ValidModule()));
  EXPECT_NO_THROW(Verify({.state = ValidModule().state}));
}

TEST(Verify, NamesEachDefect) {
  const std::vector<Defect> defects = {
      {"needs 28 bytes, but its storage has 24", [](auto&, auto&, Tensor& t) { t.offset = 1; }},
      {"stride of -1", [](auto&, auto&, Tensor& t) { t.strides[1] = -1; }},
      {"stride of 9223372036854775807", [](auto&, auto&, Tensor& t) { t.strides[0] = INT64_MAX; }},
      {"negative or too large", [](auto&, auto&, Tensor& t) { t.sizes[0] = -2; }},
      {"2 sizes but 0 strides", [](auto&, auto&, Tensor& t) { t.strides.clear(); }},
      {"storage does not exist", [](auto&, auto&, Tensor& t) { t.storage = StorageId{1}; }},
      {"either a storage or sparse", [](auto&, auto&, Tensor& t) { t.storage.reset(); }},
      {"has no dtype", [](auto&, auto&, Tensor& t) { t.dtype = DType::kUndefined; }},
      {"the same name", [](Module& m, auto&, auto&) { m.state.entries.Add({"w", kTensor}); }},
      {"plain data refers to a value",
       [](Module& m, auto&, auto&) { m.compile_settings.push_back({.options = kX}); }},
      {"\"inner\" is used where it is not defined",
       [](auto&, Function& f, auto&) { f.body().results[0].value = kInner; }},
      {"\"y\" is used where it is not defined",
       [](auto&, Function& f, auto&) { f.graphs[kRegion].nodes[0].inputs[0] = kY; }},
      {"\"x\" is defined twice", [](auto&, Function& f, auto&) { f.values[kY].name = "x"; }},
      {"\"x\" is hidden",
       [](auto&, Function& f, auto&) {
         f.values[kInner].name = "x";
         f.graphs[kRegion].results[0].value = kX;
       }},
      {"value 9 does not exist",
       [](auto&, Function& f, auto&) { f.body().nodes[0].inputs[0] = ValueId{9}; }},
      {"graph 0 is used twice",
       [](auto&, Function& f, auto&) { f.body().nodes[0].attributes[0].value = kBody; }},
      {"belongs to no node", [](auto&, Function& f, auto&) { f.graphs.Add({}); }},
      {"never defined", [](auto&, Function& f, auto&) { f.values.Add({"spare"}); }},
      {"given twice",
       [](auto&, Function& f, auto&) { f.body().nodes[0].attributes.push_back({"body"}); }},
      {"0 element types",
       [](auto&, Function& f, auto&) { f.values[kX].type.kind = TypeKind::kList; }},
      {"signature misplaces value 0",
       [](auto&, Function& f, auto&) { f.signature = Signature{.result = kX}; }},
  };
  for (const Defect& defect : defects) {
    Module module = ValidModule();
    defect.plant(module, module.functions[0], module.state.tensors[kTensor]);
    EXPECT_TRUE(test::Fails(ErrorCode::kBadFile, defect.message, [&] { Verify(module); }))
        << defect.message;
  }
}

TEST(State, AViewBecomesRowMajor) {
  State state = ValidModule().state;
  Tensor& tensor = state.tensors[kTensor];
  EXPECT_EQ(ToArray(state, kTensor).data.id(), state.storages[*tensor.storage].id());
  tensor.sizes = {2, 2};
  tensor.strides = {1, 3};
  tensor.offset = 1;
  EXPECT_THAT(ToVector<double>(ToArray(state, kTensor)), testing::ElementsAre(1, 4, 2, 5));
}

TEST(Datum, FloatsCompareByTheirBits) {
  EXPECT_TRUE(MakeList({std::nan("")}) == MakeList({std::nan("")}));
  EXPECT_FALSE(Datum(0.0) == Datum(-0.0));
  EXPECT_FALSE(Datum(1.0) == Datum(int64_t{1}));
}

TEST(Function, UsesIncludeThoseInsideRegions) {
  const Module module = ValidModule();
  std::vector<ValueId> uses;
  ForEachUse(*module.main(), module.main()->body().nodes[0],
             [&](ValueId id) { uses.push_back(id); });
  EXPECT_THAT(uses, testing::ElementsAre(kX, kX, kW, kInner));
}

TEST(ToText, ListsOneNodeALineWithItsRegionsBelow) {
  Module module = ValidModule();
  Function& function = module.functions[0];
  function.name.name = "forward";
  function.opsets = {{"test", 1}};
  function.symbols = {{.name = "n", .min = 1}};
  function.guards = {"n % 2 == 0"};
  function.values[kX].type = TensorType(DType::kFloat32, {2, 3});
  function.values[kInner].name = "in\ner";
  Node& add = function.graphs[kRegion].nodes[0];
  add.attributes.push_back({"alpha", 2.0});
  add.outputs.emplace_back();
  add.module_path = "fc";
  EXPECT_EQ(ToText(module), R"(method forward
  opset test 1
  symbol 1 <= n
  guard n % 2 == 0
  input x: f32[2, 3]
  weight w: f32[2, 3] = {0, 1, 2, 3, 4, 5}
  y = test.Wrap(x, body=<region>)
    region
      in\ner, _ = test.Add(x, w, alpha=2.0)  # fc
      return in\ner
  return y
)");
}

}  // namespace
}  // namespace gconv::ir
