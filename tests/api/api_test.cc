#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <thread>
#include <vector>

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include "gconv/gconv.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace gconv {
namespace {

using test::Fails;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

NamedTensors Floats(const std::vector<float>& values) {
  return {{"y", Tensor(DType::kFloat32, {std::ssize(values)}, std::as_bytes(std::span(values)))}};
}

class DigitsTest : public testing::Test {
 protected:
  const std::filesystem::path folder = GCONV_TESTDATA "/digits";
  const Module module = Module::Load(folder / "model.onnx");
  const NamedTensors inputs = module.LoadInputs(folder / "inputs.safetensors");
  const NamedTensors expected = module.LoadOutputs(folder / "expected.safetensors");
};

TEST_F(DigitsTest, StateAndResultsSurviveEachFormat) {
  const test::ScratchFolder scratch;
  for (const char* name : {"model.gmod", "model.py", "MODEL.ONNX"}) {
    SCOPED_TRACE(name);
    EXPECT_THAT(module.Save(scratch / name), IsEmpty());
    const Module copy = Module::Load(scratch / name);
    EXPECT_THAT(Compare(copy.State(), module.State()), IsEmpty());
    EXPECT_THAT(Compare(Session(copy).Run(inputs), expected), IsEmpty());
  }
  EXPECT_THAT(module.State(), testing::Contains(testing::Field(&NamedTensor::name, "head.weight")));
}

TEST_F(DigitsTest, RunsOnTheCallersBytes) {
  const std::vector<float> pixels(64);
  const Tensor image(DType::kFloat32, {1, 1, 8, 8}, std::as_bytes(std::span(pixels)));
  Session session(module, {.threads = 2});
  const NamedTensors outputs = session.Run({{"image", image}});
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[1].name, "probabilities");
  EXPECT_THAT(outputs[1].tensor.shape(), ElementsAre(1, 10));
  EXPECT_NE(image.bytes().data(), static_cast<const void*>(pixels.data()));
}

TEST_F(DigitsTest, ASessionOutlivesItsModuleAndItsFile) {
  Session session = [&] {
    const test::ScratchFolder scratch;
    module.Save(scratch / "model.gmod", {.compress = true});
    return Session(Module::Load(scratch / "model.gmod"));
  }();
  EXPECT_THAT(Compare(session.Run(inputs), expected), IsEmpty());
}

TEST_F(DigitsTest, ASessionStaysUsableAfterAnError) {
  Session session(module);
  EXPECT_TRUE(
      Fails(ErrorCode::kInvalidInput, "given twice", [&] { session.Run({inputs[0], inputs[0]}); }));
  EXPECT_THAT(Compare(session.Run(inputs), expected), IsEmpty());
}

TEST_F(DigitsTest, ThreadsShareASession) {
  Session session(module, {.threads = 2});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int call = 0; call < 3; ++call) {
        const NamedTensors outputs = session.Run(inputs);
        session.Run(module.SampleInputs());
        EXPECT_THAT(Compare(outputs, expected), IsEmpty());
      }
    });
  }
}

TEST(Tensor, RefusesBytesThatAreNotItsElements) {
  const std::vector<std::byte> bytes(12);
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "f32[4] needs 16 bytes, not 12",
                    [&] { Tensor(DType::kFloat32, {4}, bytes); }));
  EXPECT_TRUE(
      Fails(ErrorCode::kInvalidInput, "no tensor", [&] { Tensor(DType::kInt8, {-12}, bytes); }));
  EXPECT_TRUE(
      Fails(ErrorCode::kInvalidInput, "strings", [&] { Tensor(DType::kString, {2}, bytes); }));
}

TEST(Tensor, PassesByDLPackWithoutACopy) {
  const Tensor original = Floats({1, 2, 3})[0].tensor;
  DLManagedTensorVersioned* managed = original.ToDLPack();
  EXPECT_EQ(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(managed->dl_tensor.dtype.code, kDLFloat);
  const Tensor shared = Tensor::FromDLPack(managed);
  EXPECT_EQ(shared.bytes().data(), original.bytes().data());
  EXPECT_EQ(shared.device(), "cpu");
  EXPECT_THAT(Compare({{"y", shared}}, Floats({1, 2, 3})), IsEmpty());
}

TEST(Tensor, GathersAStridedDLPackTensor) {
  DLManagedTensorVersioned* managed = Floats({1, 2, 3, 4})[0].tensor.ToDLPack();
  managed->dl_tensor.shape[0] = 2;
  managed->dl_tensor.strides[0] = -2;
  managed->dl_tensor.byte_offset = 3 * sizeof(float);
  EXPECT_THAT(Compare({{"y", Tensor::FromDLPack(managed)}}, Floats({4, 2})), IsEmpty());
}

TEST(Tensor, ReleasesADLPackTensorThatItRefuses) {
  static int released = 0;
  DLManagedTensorVersioned managed = {.version = {1, 0},
                                      .deleter = [](DLManagedTensorVersioned*) { ++released; },
                                      .dl_tensor = {.device = {kDLMetal}, .dtype = {kDLInt, 8, 4}}};
  const auto take = [&] { Tensor::FromDLPack(&managed); };
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "no dtype", take));
  managed.dl_tensor.dtype.lanes = 1;
  managed.dl_tensor.data = &released;
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "device type 8", take));
  managed.version.major = 2;
  EXPECT_TRUE(Fails(ErrorCode::kUnsupported, "of DLPack 2", take));
  EXPECT_EQ(released, 3);
}

TEST(Compare, AllowsTheStatedToleranceAndNoMore) {
  const NamedTensors expected = Floats({100, 0, INFINITY, NAN});
  EXPECT_THAT(Compare(Floats({100.1F, 0.009F, INFINITY, NAN}), expected), IsEmpty());
  EXPECT_THAT(Compare(Floats({100.2F, 0.011F, 1e38F, 0}), expected),
              ElementsAre(HasSubstr("4 of 4")));
  EXPECT_THAT(Compare(Floats({NAN}), Floats({1})), ElementsAre(HasSubstr("1 of 1")));
  EXPECT_THAT(Compare(Floats({1}), expected), ElementsAre(HasSubstr("is f32[1], not f32[4]")));
  EXPECT_THAT(Compare({}, expected), ElementsAre(HasSubstr("missing")));
}

TEST(Methods, RunByNameOrAsAModelOfTheirOwn) {
  const std::filesystem::path folder = GCONV_TESTDATA "/compat/features";
  const Module module = Module::Load(folder / "methods.gmod");
  const NamedTensors stored = Module::Load(folder / "expected.safetensors").State();
  const auto get = [&](std::string_view name, const char* as) -> NamedTensors {
    return {{as, std::ranges::find(stored, name, &NamedTensor::name)->tensor}};
  };
  const NamedTensors x = get("x", "x");
  EXPECT_THAT(module.Methods(), ElementsAre("forward", "encode"));
  Session session(module);
  EXPECT_THAT(Compare(session.Run("encode", x), get("code", "output_0")), IsEmpty());
  EXPECT_THAT(Compare(session.Run(x), get("forward", "output_0")), IsEmpty());
  EXPECT_THAT(Compare(Session(module.Method("encode")).Run(x), get("code", "output_0")), IsEmpty());
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "no method", [&] { session.Run("decode", x); }));
}

Tensor Integers(const std::vector<int64_t>& shape, const std::vector<int64_t>& values) {
  return {DType::kInt64, shape, std::as_bytes(std::span(values))};
}

template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  std::vector<T> values(tensor.bytes().size() / sizeof(T));
  std::memcpy(values.data(), tensor.bytes().data(), tensor.bytes().size());
  return values;
}

TEST(Carry, KeepsADecodersCacheUntilReset) {
  const std::filesystem::path folder = GCONV_TESTDATA "/compat/features";
  const NamedTensors stored = Module::Load(folder / "transformers.expected").State();
  const auto tokens =
      ElementsOf<int64_t>(std::ranges::find(stored, "tokens", &NamedTensor::name)->tensor);
  constexpr int64_t kPromptLength = 3;
  Session session(Module::Load(folder / "transformers.gmod"),
                  {.carry = {{"present_0", "past_0"}, {"present_1", "past_1"}}});
  for (int round = 0; round < 2; ++round, session.Reset()) {
    for (int64_t length = 1; length < std::ssize(tokens); ++length) {
      const NamedTensors outputs = session.Run(
          "step", {{"inputs_input_ids", Integers({1, 1}, {tokens[length - 1]})},
                   {"inputs_attention_mask", Integers({1, length}, std::vector(length, 1L))},
                   {"inputs_position_ids", Integers({1, 1}, {length - 1})},
                   {"inputs_logits_to_keep", Integers({1}, {0})}});
      const auto logits = ElementsOf<float>(outputs.at(0).tensor);
      if (length >= kPromptLength) {
        EXPECT_EQ(std::ranges::max_element(logits) - logits.begin(), tokens[length]);
      }
    }
  }
}

TEST(StoredFiles, AreListedAndRead) {
  const Module module = Module::Load(GCONV_TESTDATA "/compat/features/files.gmod");
  EXPECT_THAT(module.Files(), ElementsAre("a/labels.txt", "empty"));
  EXPECT_EQ(module.ReadFile("a/labels.txt"), "cat\n");
  EXPECT_TRUE(Fails(ErrorCode::kInvalidInput, "no stored file", [&] { module.ReadFile("a"); }));
}

}  // namespace
}  // namespace gconv
