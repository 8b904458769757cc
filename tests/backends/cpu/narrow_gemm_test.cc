// Runs the narrow and attention kernels of every instruction set that this processor has.

#include "backends/cpu/narrow_gemm.h"

#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

#include "backends/cpu/attention_kernel.h"
#include "backends/cpu/cpu_backend.h"
#include "base/elements.h"
#include "prim/elementwise.h"
#include "prim/interpreter.h"
#include "prim/layout.h"
#include "tests/backends/cases.h"

namespace gconv::cpu {
namespace {

using prim::expr::Value;

class NarrowGemmTest : public testing::Test {
 protected:
  static constexpr int64_t kDepth = 76;
  static constexpr int64_t kColumns = 83;

  Array Random(const Shape& shape, DType dtype, double low, double high) {
    sketch_.Input(shape, dtype, low, high);
    return sketch_.inputs().back();
  }

  static const std::byte* AddressOf(const Array& array) { return array.data.bytes().data(); }

  static void ExpectOnEveryKernel(const NarrowWeight& weight, const WeightParts& parts,
                                  NarrowOperands operands, const Array& expected) {
    for (const NarrowKernel& kernel : NarrowKernels(weight.format)) {
      SCOPED_TRACE(testing::Message() << "width " << kernel.width << ", rows " << operands.rows);
      const std::shared_ptr<std::byte> panels = Allocate(weight.PackedBytes(kernel.width));
      PackNarrowPanels(weight, parts, kernel.width, panels.get());
      operands.panels = panels.get();
      const Storage result = Storage::Build(expected.data.size(), [&](std::span<std::byte> bytes) {
        operands.result = AsFloats(bytes.data());
        RunNarrowGemm(weight, operands, kernel);
      });
      test::ExpectClose({expected.dtype, expected.shape, result}, expected);
    }
  }

 private:
  test::Sketch sketch_;
};

TEST_F(NarrowGemmTest, HalfPrecisionWeights) {
  for (int64_t rows = 1; rows <= kTileRows + 1; ++rows) {
    for (const auto& [format, dtype] : {std::pair(NarrowFormat::kFloat16, DType::kFloat16),
                                        std::pair(NarrowFormat::kBFloat16, DType::kBFloat16)}) {
      const std::array given = {Random({1, rows, kDepth}, test::kF32, -1, 1),
                                Random({1, kDepth, kColumns}, dtype, -1, 1)};
      ExpectOnEveryKernel({format, dtype, kColumns, 1, kDepth, kColumns, 1, kDepth},
                          {AddressOf(given[1])}, {rows, AddressOf(given[0])},
                          prim::Evaluate(prim::MatMul{}, given, {test::kF32, {1, rows, kColumns}}));
    }
  }
}

// Each block of the input has whole numbers up to exactly 127, so that rounding changes nothing.
TEST_F(NarrowGemmTest, QuantizedWeights) {
  using enum NarrowFormat;
  constexpr int64_t kBlock = 32;
  for (int64_t rows = 1; rows <= kTileRows + 1; ++rows) {
    for (const NarrowFormat format : {kBlocks4, kBlocks8, kRoundedBlocks4, kRoundedBlocks8}) {
      const DType dtype = ElementsPerWord(format) == 8 ? DType::kUInt4 : DType::kUInt8;
      std::vector<double> x = ToVector<double>(Random({rows * kDepth}, DType::kInt8, -127, 127));
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] = i % kDepth % kBlock == 5 ? -127 : x[i];
      }
      std::vector given = {MakeArray(test::kF32, {1, rows, kDepth}, x),
                           Random({ByteCount(dtype, kDepth * kColumns)}, DType::kUInt8, 0, 256),
                           Random({kColumns, 3}, test::kF32, -1, 1)};
      NarrowWeight weight = {format, dtype,  kColumns,          1, kDepth, 1,
                             kDepth, kBlock, {test::kF32, 3, 1}};
      if (rows % 2 == 0) {
        given.push_back(Random({kColumns, 3}, DType::kUInt8, 0, 1 << BitWidth(dtype)));
        weight.zero_points = {DType::kUInt8, 3, 1};
      }
      ExpectOnEveryKernel(weight,
                          {AddressOf(given[1]), AddressOf(given[2]), AddressOf(given.back())},
                          {rows, AddressOf(given[0])},
                          prim::Evaluate(prim::QuantizedMatMul{dtype, kBlock, 1, kDepth}, given,
                                         {test::kF32, {1, rows, kColumns}}));
    }
  }
}

TEST_F(NarrowGemmTest, IntegerWeightsNeverSaturate) {
  for (int64_t rows = 1; rows <= kTileRows + 1; ++rows) {
    for (const DType left : {DType::kUInt8, DType::kInt8}) {
      const DType right = rows % 2 == 0 ? DType::kUInt8 : DType::kInt8;
      const std::array given = {Random({1, rows, kDepth}, left, 0, 256),
                                Random({1, kDepth, kColumns}, right, 0, 256),
                                Random({}, left, 0, 256)};
      ExpectOnEveryKernel(
          {NarrowFormat::kIntegers, right, kColumns, 1, kDepth, kColumns, 1, kDepth},
          {AddressOf(given[1])},
          {rows, AddressOf(given[0]), nullptr, left == DType::kInt8, *AddressOf(given[2]), false},
          prim::Evaluate(prim::IntegerMatMul{}, given, {DType::kInt32, {1, rows, kColumns}}));
    }
  }
}

TEST_F(NarrowGemmTest, ARoundedRowKeepsNan) {
  std::array<float, 8> x = {1, 2, NAN};
  std::array<std::byte, sizeof(RoundedBlock) + x.size()> row{};
  QuantizeRow(NarrowFormat::kRoundedBlocks8, x.data(), 1, x.size(), row.data());
  EXPECT_TRUE(std::isnan(ToVector<double>({test::kF32, {}, Storage::Copy(row)})[0]));
}

TEST_F(NarrowGemmTest, AttentionKernelsScoreKeysAndAddValues) {
  constexpr int64_t kKeys = 27;
  constexpr int64_t kSize = 48;
  constexpr int64_t kRoom = 32;
  for (const DType dtype : {test::kF32, DType::kFloat16, DType::kBFloat16}) {
    const Array keys = Random({kKeys, kSize}, dtype, -1, 1);
    const std::vector<double> numbers = ToVector<double>(keys);
    for (const AttentionKernel& kernel : AttentionKernels(dtype)) {
      std::vector<float> vectors(2 * kSize);
      std::iota(vectors.begin(), vectors.end(), 0);
      const std::vector<float> queries = vectors;
      std::vector<float> scores(2 * kRoom);
      const KeyBlock block = {AddressOf(keys), ByteCount(dtype, kSize), kKeys, kSize, 2,
                              vectors.data(),  scores.data(),           kRoom};
      kernel.score(block);
      kernel.add_values(block);
      std::vector<double> sums(queries.begin(), queries.end());
      for (int64_t i = 0; i < 2 * kKeys; ++i) {
        const double* key = &numbers[i % kKeys * kSize];
        const double score = std::inner_product(key, key + kSize, &queries[i / kKeys * kSize], 0.0);
        EXPECT_NEAR(scores[i / kKeys * kRoom + i % kKeys], score, 1e-3);
        for (int64_t j = 0; j < kSize; ++j) {
          sums[i / kKeys * kSize + j] += score * key[j];
        }
      }
      test::ExpectClose(
          MakeArray(test::kF32, {2 * kSize}, std::vector<double>(vectors.begin(), vectors.end())),
          MakeArray(test::kF32, {2 * kSize}, sums));
    }
  }
}

TEST(IntegerConvTest, PadsWithTheZeroPointAndRequantises) {
  const auto build = [](test::Sketch& s) {
    const auto convolve = [&](const prim::SlidingWindow& window, int64_t size) {
      const std::array operands = {
          s.Input({2, 8, 15, 15}, DType::kInt8, -128, 128),
          s.Input({70, 8, window.sizes[0], window.sizes[1]}, DType::kInt8, -128, 128),
          s.Input({}, DType::kInt8, -50, -5)};
      return s.builder().Add(prim::IntegerConv{window}, operands,
                             {DType::kInt32, {2, 70, size, size}});
    };
    const Value sums = convolve({{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 15);
    const Value steps = Cast(sums, test::kF32) * (1.0 / 1024);
    const Value levels =
        Cast(Min(Max(steps, ScalarLike(steps, 0)), ScalarLike(steps, 255)), DType::kUInt8);
    return std::vector{Permute(levels, {0, 2, 3, 1}),
                       convolve({{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 15),
                       convolve({{3, 3}, {2, 2}, {2, 2}, {0, 0}, {0, 0}}, 6)};
  };
  test::CheckCase(*MakeBackend(), {"", build});
}

}  // namespace
}  // namespace gconv::cpu
