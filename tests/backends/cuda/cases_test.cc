#include "tests/backends/cases.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "base/dtype.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "setting.h"

namespace gconv::test {
namespace {

using prim::Reduction;
using prim::expr::Value;
using Values = std::vector<Value>;

class ExtraOutputsDropped final : public schedule::Executable {
 public:
  ExtraOutputsDropped(std::unique_ptr<schedule::Executable> inner, size_t count)
      : inner_(std::move(inner)), count_(count) {}

  std::vector<schedule::Memory> Run(std::span<const schedule::Memory> inputs) override {
    std::vector<schedule::Memory> outputs = inner_->Run(inputs);
    outputs.resize(count_);
    return outputs;
  }

  bool wrote_state() const override { return inner_->wrote_state(); }

 private:
  std::unique_ptr<schedule::Executable> inner_;
  size_t count_;
};

// An arena hides an overrun from one of its buffers into the next. This gives each an allocation of
// its own, by making it an output.
class WithoutArena final : public schedule::Backend {
 public:
  explicit WithoutArena(schedule::Backend& inner) : inner_(inner) {}

  schedule::Preferences preferences() const override { return inner_.preferences(); }

  bool Supports(const prim::Op& op, std::span<const DType> operands) const override {
    return inner_.Supports(op, operands);
  }

  schedule::Memory Upload(const Storage& bytes) override { return inner_.Upload(bytes); }

  Storage Download(const schedule::Memory& memory, size_t size) override {
    return inner_.Download(memory, size);
  }

  std::unique_ptr<schedule::Executable> Compile(schedule::Schedule schedule) override {
    const size_t count = schedule.output_sizes.size();
    for (schedule::Buffer& buffer : schedule.buffers) {
      if (buffer.space == schedule::Space::kArena) {
        buffer = {schedule::Space::kOutput, schedule.output_sizes.size(), buffer.size};
        schedule.output_sizes.push_back(buffer.size);
      }
    }
    schedule.arena_size = 0;
    return std::make_unique<ExtraOutputsDropped>(inner_.Compile(std::move(schedule)), count);
  }

 private:
  schedule::Backend& inner_;
};

// Heads that fill each size of tile, that leave one part empty, and that need several.
Values AttentionOfEachSpan(Sketch& s, DType dtype) {
  Values results;
  for (const int64_t size : {32, 43, 128, 136}) {
    const auto heads = [&](int64_t length, double low) {
      return Widen(Permute(s.Input({1, length, 2, size}, dtype, low, low + 2), {0, 2, 1, 3}));
    };
    const Value query = heads(67, -1);
    const Value scores = MatMul(query, Permute(heads(75, -1), {0, 1, 3, 2})) * 0.4;
    const Value weights = Softmax(scores + s.Input({67, 75}), 3, false);
    results.push_back(Cast(MatMul(weights, heads(75, 0)), dtype));
  }
  return results;
}

// The limits and the choices that only this backend has.
std::vector<Case> OwnCases() {
  return {
      {"MoreAxesThanOneLaunchTakes",
       [](Sketch& s) {
         const Value x = s.Input({2, 3, 2, 2, 2, 2, 2, 2, 2, 3});
         return Values{Permute(x, {9, 8, 7, 6, 5, 4, 3, 2, 1, 0})};
       }},
      {"MoreRowsThanBlocks",
       [](Sketch& s) {
         const Value x = s.Input({1100, 3});
         return Values{Softmax(x, 1, false),
                       Reduce(x, prim::Reduction::kMax, std::array<size_t, 1>{1}),
                       ArgReduce(x, prim::Reduction::kMax, 1)};
       }},
      {"AttentionOfEachSpanInF32",
       [](Sketch& s) { return AttentionOfEachSpan(s, DType::kFloat32); }},
      {"AttentionOfEachSpanInF16",
       [](Sketch& s) { return AttentionOfEachSpan(s, DType::kFloat16); }},
      {"AttentionOfEachSpanInBf16",
       [](Sketch& s) { return AttentionOfEachSpan(s, DType::kBFloat16); }},
      {"FewRowsByEachLayoutOfWeight",
       [](Sketch& s) {
         Values results;
         for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
           for (const auto& [m, k, n] :
                {std::array<int64_t, 3>{1, 1064, 72}, {6, 520, 24}, {1, 37, 13}, {3, 70, 67}}) {
             results.push_back(MatMul(s.Input({m, k}, dtype, 0, 1), s.Weight({k, n}, dtype)));
             results.push_back(MatMul(s.Input({m, k}, dtype, 0, 1),
                                      Permute(s.Weight({n + 1, k}, dtype), {1, 0})));
           }
         }
         return results;
       }},
      {"MatMulsThatRepeatOneMatrix",
       [](Sketch& s) {
         return Values{MatMul(s.Input({33, 35}), s.Input({3, 35, 31})),
                       MatMul(s.Input({20, 11}), s.Input({40, 11, 13}))};
       }},
      {"OneQueryOnManyKeys",
       [](Sketch& s) {
         Values results;
         for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
           const Value lengths = BroadcastTo(s.Input({2, 1, 1}, DType::kInt64, 1, 300), {2, 6, 1});
           const std::array operands = {
               s.Input({2, 6, 1, 64}, dtype), s.Input({2, 2, 300, 64}, dtype),
               s.Input({2, 2, 300, 64}, dtype, 0, 2), s.Input({2, 6, 1, 300}), lengths};
           const prim::Attention attention = {.score_mods = {{prim::ScoreMod::Kind::kAdd}},
                                              .has_lengths = true};
           results.push_back(s.builder().Add(attention, operands, {dtype, {2, 6, 1, 64}}));
         }
         return results;
       }},
      {"IntegerMatMul",
       [](Sketch& s) {
         const Value x = s.Input({2, 5, 7}, DType::kInt32, -1e9, 1e9);
         return Values{MatMul(x, Permute(s.Input({3, 7}, DType::kInt32, -9, 9), {1, 0}))};
       }},
      {"PointwiseConvInGroups",
       [](Sketch& s) {
         return Values{Conv(s.Input({2, 6, 5}), s.Weight({4, 3, 1}), {{1}, {1}, {1}, {0}, {0}}, 2),
                       Conv(s.Input({1, 2, 3}), s.Weight({4, 2, 1}), {{1}, {2}, {1}, {1}, {1}}, 1)};
       }},
      {"ReductionOfBool",
       [](Sketch& s) {
         const Value x = s.Input({9, 4}, DType::kBool, 0.7, 2);
         return Values{Reduce(x, prim::Reduction::kMin, std::array<size_t, 1>{1})};
       }},
      {"PacksAtEveryAlignment",
       [](Sketch& s) {
         Values results;
         for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
           const Value x = s.Input({5, 19}, dtype);
           for (const int64_t start : {0, 1, 2, 3}) {
             results.push_back(Slice(x, 1, start, 13) + Slice(x, 1, 4, 13));
           }
         }
         return results;
       }},
      {"RowsLongerThanRegistersHold",
       [](Sketch& s) {
         const Value x = s.Input({2, 5203}, DType::kFloat32, -9, 9);
         return Values{Softmax(x, 1, false),
                       Norm(x, 1, s.Weight({5203}), s.Weight({5203}), {1e-5, true})};
       }},
      {"RowsCutIntoParts",
       [](Sketch& s) {
         const Value x = s.Input({2, 41001}, DType::kInt32, -9000, 9000);
         return Values{Reduce(x, Reduction::kSum, std::array<size_t, 1>{1}),
                       ArgReduce(x, Reduction::kMax, 1), Scan(x, Reduction::kSum, 1)};
       }},
      {"SortsOfEachNumberOfPasses",
       [](Sketch& s) {
         Values results;
         for (const int64_t size : {1, 64, 65, 128, 129, 257, 1500}) {
           results.push_back(ArgSort(s.Input({2, size}, DType::kInt32, -40, 40), 1, true));
         }
         return results;
       }},
      {"PutWithManyRepeats",
       [](Sketch& s) {
         const Value x = s.Input({40, 6});
         const Value indices = s.Input({700}, DType::kInt64, -35, 5);
         const Value updates = s.Input({700, 6});
         return Values{Put(x, indices, updates, std::nullopt),
                       Put(x, indices, updates, Reduction::kSum)};
       }},
  };
}

Values EveryPrimitive(Sketch& s, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  const Value x = s.Input({3, 4, 5, 6}, dtype, 0.5, is_bool ? 2 : 4);
  const Value y = s.Input({3, 4, 5, 6}, dtype, 0.5, is_bool ? 2 : 4);
  const Value indices = s.Input({3}, DType::kInt64, 0, 2);
  const std::array<size_t, 1> last = {3};
  const prim::SlidingWindow window = {{2, 3}, {1, 2}, {1, 1}, {1, 0}, {0, 1}};
  Values results = {Select(Less(x, y), x, y),
                    Cast(x, DType::kFloat32),
                    Take(x, indices, 1),
                    Put(x, indices, y, std::nullopt),
                    Put(x, indices, y, Reduction::kMax),
                    ArgSort(x, 3, false),
                    Reduce(x, Reduction::kMin, last),
                    ArgReduce(x, Reduction::kMax, 3),
                    Pool(x, window, Reduction::kMax)};
  if (!is_bool) {
    results.insert(results.end(),
                   {Max(x * y + x, y), Reduce(x, Reduction::kSum, last),
                    Scan(x, Reduction::kSum, 3), MatMul(x, Permute(y, {0, 1, 3, 2}))});
  }
  if (IsFloat(dtype)) {
    results.insert(results.end(),
                   {Conv(x, s.Weight({6, 2, 2, 3}, dtype), window, 2), Softmax(x, 3, true),
                    Pool(x, window, Reduction::kSum),
                    Norm(x, 3, s.Weight({6}, dtype), s.Weight({6}, dtype), {1e-5, false})});
  }
  return results;
}

std::vector<Case> EveryDtype() {
  using enum DType;
  std::vector<Case> cases;
  for (const DType dtype : {kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
                            kFloat16, kBFloat16, kFloat32, kFloat64}) {
    cases.push_back(
        {std::string(DTypeName(dtype)), [=](Sketch& s) { return EveryPrimitive(s, dtype); }});
  }
  return cases;
}

class CudaCase : public testing::TestWithParam<Case> {};

template <typename... Ops>
bool Has(const Case& test_case) {
  Sketch sketch;
  return std::ranges::any_of(sketch.builder().Finish(test_case.build(sketch)).nodes,
                             [](const prim::Node& node) { return prim::IsAnyOf<Ops...>(node.op); });
}

void CheckWithAndWithoutAnArena(const Case& test_case) {
  const auto backend = cuda::MakeBackend(0, {.capture = true});
  CheckCase(*backend, test_case);
  SCOPED_TRACE("without an arena");
  WithoutArena without_arena(*backend);
  CheckCase(without_arena, test_case);
}

TEST_P(CudaCase, MatchesTheInterpreter) {
  CheckWithAndWithoutAnArena(GetParam());
  if (Has<prim::MatMul, prim::QuantizedMatMul, prim::Conv>(GetParam())) {
    SCOPED_TRACE("with even the smallest matmuls on cuBLASLt");
    const Setting rows("GCONV_CUDA_MAT_VEC_ROWS", 0);
    const Setting tiny("GCONV_CUDA_TINY_MATMUL", 0);
    CheckWithAndWithoutAnArena(GetParam());
  }
  if (Has<prim::Conv>(GetParam())) {
    SCOPED_TRACE("with none of cuDNN's plans");
    const Setting rank("GCONV_CUDA_CONVOLUTION_RANK", 1000);
    CheckWithAndWithoutAnArena(GetParam());
  }
  if (Has<prim::Attention, prim::Softmax>(GetParam())) {
    SCOPED_TRACE("with the keys in many parts");
    const Setting blocks("GCONV_CUDA_ATTENTION_BLOCKS", 1000);
    CheckWithAndWithoutAnArena(GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(Shared, CudaCase, testing::ValuesIn(BackendCases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Own, CudaCase, testing::ValuesIn(OwnCases()),
                         testing::PrintToStringParamName());
// It compiles some 200 kernels, and so is left to the full suite: test_steady_state.py runs it.
INSTANTIATE_TEST_SUITE_P(DISABLED_EveryDtype, CudaCase, testing::ValuesIn(EveryDtype()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gconv::test
