#include "modules.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "archive/archive.h"
#include "base/elements.h"
#include "base/error.h"
#include "tests/support/files.h"

namespace gconv::archive {
namespace {

using ir::CollectionKind;
using ir::Datum;
using ir::TensorId;
using ir::TypeKind;
using ir::ValueId;
using namespace std::string_literals;

constexpr TensorId kMatrix{0};
constexpr TensorId kView{1};

// Each part has its own, so that a mix-up shows.
ir::Notes NotesOn(const std::string& part) {
  return {part + " doc", {{"key", part}, {"key", ""}, {"", "\xff"}}, "\0\x80"s + part};
}

ir::Type RichType() {
  const ir::Type tensor = {.kind = TypeKind::kTensor,
                           .dtype = DType::kBFloat16,
                           .shape = {{{}, int64_t{0}, int64_t{-1}, ""s, "past + length"s}},
                           .device = ir::Device{"cuda", 0}};
  return {.kind = TypeKind::kMap, .dtype = DType::kString, .element = {tensor}};
}

Datum PlainData() {
  const auto signalling_nan = std::bit_cast<double>(0xfff0'0000'dead'beefU);
  const auto collection = [](CollectionKind kind, const char* name, std::vector<Datum> keys) {
    return ir::Collection{kind, name, std::move(keys), {int64_t{1}}};
  };
  return ir::MakeList({ir::None(),
                       false,
                       true,
                       int64_t{0},
                       INT64_MIN,
                       0.0,
                       -0.0,
                       signalling_nan,
                       std::complex(-0.0, signalling_nan),
                       ""s,
                       "a\0\xfe"s,
                       ir::Blob{},
                       ir::Blob{"\0"s},
                       ir::Symbol{"torch.channels_last"},
                       DType::kUndefined,
                       DType::kInt2,
                       ir::Device{},
                       ir::Device{"cuda"},
                       ir::Device{"cuda", 3},
                       ir::Type{},
                       RichType(),
                       ir::Type{.kind = TypeKind::kTensor},
                       ir::TensorType(DType::kBool, {}),
                       ir::Type{.kind = TypeKind::kOpaque, .name = "handle"},
                       kMatrix,
                       kView,
                       ir::MakeList({}),
                       collection(CollectionKind::kTuple, "", {}),
                       collection(CollectionKind::kSet, "", {}),
                       collection(CollectionKind::kDict, "", {ir::None()}),
                       collection(CollectionKind::kNamedTuple, "Pair", {"first"s}),
                       collection(CollectionKind::kObject, "Config", {"depth"s})});
}

ir::State EveryKindOfState() {
  ir::State state;
  AddTensor(state, MakeArray<double>(DType::kFloat32, {2, 3}, {0, -0.0, 2, 3, 4, NAN}));
  state.tensors.Add({.dtype = DType::kFloat32,
                     .sizes = {2, 2},
                     .strides = {1, 3},
                     .offset = 1,
                     .storage = state.tensors[kMatrix].storage,
                     .requires_grad = true,
                     .device = ir::Device{"cuda", 1},
                     .notes = NotesOn("tensor")});
  AddTensor(state, {DType::kInt4, {0}, {}});
  AddTensor(state, {DType::kString, {2}, PackStrings(std::to_array<std::string_view>({"", "b"}))});
  const ir::SparseParts parts = {AddTensor(state, MakeArray<double>(DType::kFloat16, {1}, {7})),
                                 AddTensor(state, MakeArray<int64_t>(DType::kInt64, {1}, {5}))};
  const TensorId sparse = state.tensors.Add({DType::kFloat16, {9}, {}, 0, std::nullopt, parts});
  const TensorId zeros =
      AddTensor(state, MakeArray(DType::kInt16, {200}, std::vector<double>(200)));
  state.entries.Add({"weight", kMatrix, ir::EntryKind::kParameter});
  state.entries.Add({"view", kView, ir::EntryKind::kBuffer});
  state.entries.Add({"sparse", sparse, ir::EntryKind::kNonPersistentBuffer});
  state.entries.Add({"zeros", zeros, ir::EntryKind::kAttribute});
  state.submodules = {{"", "Net", true, PlainData(), Datum()}, {"fc", "Linear"}};
  return state;
}

ir::Function Method() {
  ir::Function function = {.name = {"", "forward"},
                           .mode = ir::Mode::kEval,
                           .opsets = {{"onnx", 21}, {"custom", 0}},
                           .symbols = {{"past", 0, 512}, {"length", std::nullopt, 0}, {"batch", 1}},
                           .guards = {"length % 8 == 0", ""},
                           .notes = NotesOn("function")};
  const ValueId x = function.values.Add({"x", RichType(), NotesOn("value")});
  const ValueId weight = function.values.Add({"w\0\xff"s});
  const ValueId y = function.values.Add({"y"});
  const ir::Node node = {{"aten", "add", "Tensor"},
                         {x, ir::None(), ir::MakeList({weight})},
                         {{"body", ir::GraphId{1}, NotesOn("attribute")}, {"unset"}},
                         {std::nullopt, y},
                         "node",
                         "encoder.fc",
                         "model.py:41",
                         NotesOn("node")};
  const ir::Result result = {y, ir::TensorType(DType::kInt8, {4}), NotesOn("result")};
  function.graphs.Add(
      {"main", {x}, {{weight, ir::EntryId{3}}}, {node}, {result}, NotesOn("graph")});
  function.graphs.Add({.name = "region", .results = {{x}}});
  function.signature = {
      {{"x", x, std::nullopt, false, true}, {"scale", 2.5, Datum(), true, false}}, y, {x, weight}};
  return function;
}

ir::Function Operator() {
  ir::Function function = {.name = {"custom", "Scale", "v2"},
                           .role = ir::Role::kOperator,
                           .mode = ir::Mode::kTrain,
                           .attributes = {{"alpha", 0.5}}};
  const ValueId y = function.values.Add({"y"});
  const ir::Node node = {{"onnx", "Constant"}, {}, {{"value", ir::AttributeRef{"alpha"}}}, {y}};
  function.graphs.Add({.nodes = {node}, .results = {{y}}});
  return function;
}

}  // namespace

ir::Module EveryField() {
  ir::Module module = {.functions = {Method(), Operator()},
                       .state = EveryKindOfState(),
                       .compile_settings = {{"fc",
                                             "inductor",
                                             "max-autotune",
                                             "options"s,
                                             true,
                                             false,
                                             false,
                                             {{"outer", int64_t{2}}, {"inner"}}},
                                            {.dynamic = true, .disabled = true},
                                            {}},
                       .notes = NotesOn("module"),
                       .producers = {{"pytorch", "2.9"}},
                       .examples = {{{{"x", kView}}, {{"y", kMatrix}}}}};
  module.kernels = {{"fused",
                     "sm_90",
                     module.state.storages.Add(Storage::Copy(AsBytes("code"))),
                     "2.13.0",
                     {"x86-64", "avx2"}}};
  module.files = {{"a/b.txt", module.state.storages.Add(Storage::Copy(AsBytes("text")))}};
  return module;
}

ir::Module StateOf(const std::vector<NamedArray>& tensors) {
  ir::Module module;
  for (const NamedArray& tensor : tensors) {
    module.state.entries.Add({tensor.name, AddTensor(module.state, tensor.array)});
  }
  return module;
}

Array Gaussian(DType dtype, int64_t count, double deviation) {
  std::minstd_rand random(count);
  std::normal_distribution<double> normal(0, deviation);
  std::vector<double> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return MakeArray(dtype, {count}, values);
}

Array RandomBytes(int64_t count) {
  std::mt19937 random(count);
  const auto fill = [&](std::span<std::byte> bytes) {
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  };
  return {DType::kUInt8, {count}, Storage::Build(count, fill)};
}

std::string Save(const ir::Module& module, bool compress) {
  const test::ScratchFolder folder;
  Write(module, folder / "model.gmod", compress);
  return test::ReadText(folder / "model.gmod");
}

ir::Module Load(std::string_view file) {
  return Read(Storage::Copy(AsBytes(file)), "model.gmod");
}

std::string Check(std::string_view file) {
  const auto source = LocalSource(Storage::Copy(AsBytes(file)), "model.gmod");
  return Verify(WithContext(source->name(), [&] { return Open(source); }));
}

size_t Find(std::string_view file, const Array& array) {
  return file.find(AsText(array.data.bytes()));
}

}  // namespace gconv::archive
