// A short, repeatable form of what scripts/fuzz does, from the frozen files and some of its own.

#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "base/text.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/seal.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

using namespace std::string_literals;

// `forward(x)` returns `x * w`.
constexpr const char* kProgram =
    R"json({
  "schema_version": {"major": 8, "minor": 15},
  "range_constraints": {"s0": {"min_val": 2, "max_val": null}},
  "guards_code": ["L['x'].size()[0] % 2 == 0"],
  "graph_module": {
    "graph": {
      "inputs": [{"as_tensor": {"name": "p_w"}}, {"as_tensor": {"name": "x"}}],
      "outputs": [{"as_tensor": {"name": "y"}}],
      "nodes": [{"target": "torch.ops.aten.mul.Tensor", "metadata": {},
                 "inputs": [{"name": "self", "kind": 1, "arg": {"as_tensor": {"name": "x"}}},
                            {"name": "other", "kind": 1, "arg": {"as_tensor": {"name": "p_w"}}}],
                 "outputs": [{"as_tensor": {"name": "y"}}]}],
      "sym_int_values": {}, "sym_float_values": {}, "sym_bool_values": {},
      "tensor_values": {
        "p_w": {"dtype": 7, "sizes": [{"as_int": 1}], "layout": 7, "device": {"type": "cpu"}},
        "x": {"dtype": 7, "sizes": [{"as_expr": {"expr_str": "Symbol('s0')"}}], "layout": 7,
              "device": {"type": "cpu"}},
        "y": {"dtype": 7, "sizes": [{"as_expr": {"expr_str": "Mul(Integer(1), Symbol('s0'))"}}],
              "layout": 7, "device": {"type": "cpu"}}}},
    "signature": {"input_specs": [{"parameter": {"parameter_name": "w"}}, {"user_input": {}}],
                  "output_specs": [{"user_output": {}}]},
    "module_call_graph": [{"fqn": "", "signature": {
      "forward_arg_names": ["x"], "out_spec": "[1, {\"type\": null}]",
      "in_spec": "[1, {\"type\": \"builtins.tuple\", \"context\": \"null\", \"children_spec\": [)json"
    R"json({\"type\": \"builtins.tuple\", \"context\": \"null\", \"children_spec\": [{\"type\": null}]},)json"
    R"json({\"type\": \"builtins.dict\", \"context\": \"[]\", \"children_spec\": []}]}]"}}]}})json";

constexpr const char* kWeights = R"json({"config": {"w": {
  "path_name": "w", "is_param": true, "use_pickle": false,
  "tensor_meta": {"dtype": 7, "sizes": [{"as_int": 1}], "strides": [{"as_int": 1}], "layout": 7,
                  "storage_offset": {"as_int": 0}, "requires_grad": true,
                  "device": {"type": "cpu"}}}}})json";

std::string Zip(const std::vector<std::string>& parts) {
  return SealZip(Join(parts, kSeparator));
}

std::string ExportedProgram() {
  return Zip({"m/archive_format", "pt2", "m/archive_version", "0", "m/byteorder", "little",
              "m/models/m.json", kProgram, "m/data/weights/m_weights_config.json", kWeights,
              "m/data/constants/m_constants_config.json", R"({"config": {}})", "m/data/weights/w",
              "1234"});
}

// {"w": a tensor of two floats, "steps": [7, None, an object that is skipped]}
std::string Checkpoint() {
  return Zip({"m/data.pkl",
              "\x80\4}(\x8c\1wctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\n"
              "FloatStorage\n\x8c\1k\x8c\3cpuK\2tQK\0K\2\x85K\1\x85\x89"
              "ccollections\nOrderedDict\n)RtR\x8c\5steps](K\7Nca\nb\n)}\x92Na}beu."s,
              "m/data/k", "12345678"});
}

std::string Npy(const std::string& descr, const std::string& order, const std::string& elements) {
  const std::string dict =
      "{'descr': '" + descr + "', 'fortran_order': " + order + ", 'shape': (2, 1, 3), }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(dict.size()) + '\0' + dict + elements;
}

class Mutation : public testing::TestWithParam<Target> {
 protected:
  Mutation() {
    const std::filesystem::path frozen = GCONV_SOURCE_DIR "/testdata/compat";
    for (const char* name :
         {"v1/onnx_graph.gmod", "v1/pytorch_graph.gmod", "v1/every_dtype.gmod", "v1/checkpoint",
          "features/methods.gmod", "features/files.gmod", "features/history"}) {
      std::filesystem::copy(frozen / name, folder_.path());
    }
    test::WriteText(folder_ / "program.pt2", ExportedProgram());
    test::WriteText(folder_ / "checkpoint.pt", Checkpoint());
    test::WriteText(folder_ / "numbers.npy", Npy(">c16", "True", std::string(96, 'n')));
    test::WriteText(folder_ / "strings.npy", Npy("<U2", "False", std::string(48, '\0')));
    test::WriteText(folder_ / "arrays.npz", Zip({"a.npy", Npy("|S1", "True", "abcdef")}));
    test::WriteText(folder_ / "shard", SealSafetensors(Join(kShard, kSeparator)));
    test::WriteText(folder_ / "index.json",
                    R"({"metadata": {"a": [1, 2.5]}, "weight_map": {"w": "shard"}})");
  }

  std::vector<std::string> Seeds() const {
    std::vector<std::string> inputs;
    for (const std::string& name : folder_.List()) {
      for (const Seed& seed : SeedsFrom(folder_ / name)) {
        if (seed.target == GetParam().name) {
          inputs.push_back(seed.input);
        }
      }
    }
    return inputs;
  }

  std::optional<std::string> Read(std::string_view input) const {
    return Exercise(GetParam(), input, folder_.path());
  }

 private:
  inline static const std::vector<std::string> kShard = {
      R"({"w": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}})", "12"};

  test::ScratchFolder folder_;
};

TEST_P(Mutation, GivesASoundModuleOrAPlainError) {
  const std::vector<std::string> seeds = Seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) {
    ASSERT_EQ(Read(seed), std::nullopt);
  }
  // A conversion writes and reads four files.
  const int mutations = GetParam().name == "convert" ? 200 : 1000;
  int accepted = 0;
  for (int number = 0; number < mutations; ++number) {
    std::mt19937 random(number);
    std::string input = seeds[number % seeds.size()];
    for (int change = 0; change <= number % 3; ++change) {
      Mutate(input, random);
    }
    ASSERT_NO_THROW(accepted += Read(input) ? 0 : 1) << "mutation " << number;
  }
  // Were the checksums to stop every change, hardly any would be accepted.
  EXPECT_GT(accepted, mutations / 50);
  EXPECT_LT(accepted, mutations);
}

INSTANTIATE_TEST_SUITE_P(Parsers, Mutation, testing::ValuesIn(Targets().begin(), Targets().end()),
                         [](const auto& row) { return std::string(row.param.name); });

}  // namespace
}  // namespace gconv::fuzz
