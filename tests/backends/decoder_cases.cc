#include "base/elements.h"
#include "base/format.h"
#include "prim/compute.h"
#include "prim/elementwise.h"
#include "prim/layout.h"
#include "tests/backends/cases.h"

namespace gconv::test {
namespace {

using prim::expr::Value;

Value RandomBytes(Sketch& s, const Shape& shape, int limit, bool is_constant) {
  std::vector<int64_t> numbers(ElementCount(shape));
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = static_cast<int64_t>((i * 2654435761U >> 7) % limit);
  }
  const Array array = MakeArray(DType::kUInt8, shape, numbers);
  return is_constant ? s.builder().Constant(array) : s.Given(array);
}

struct QuantizedLayer {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t block_size;
  bool by_columns = true;
  bool has_zero_points = false;
  bool is_constant = true;
  DType scales = kF32;
};

Value QuantizedLinear(Sketch& s, DType levels, const QuantizedLayer& layer) {
  const auto& [rows, depth, columns, block_size, by_columns, has_zero_points, is_constant, scales] =
      layer;
  const Shape blocks = {columns, (depth + block_size - 1) / block_size};
  std::vector operands = {s.Input({1, rows, depth}),
                          RandomBytes(s, {ByteCount(levels, depth * columns)}, 256, is_constant),
                          s.Weight(blocks, scales)};
  if (has_zero_points) {
    operands.push_back(RandomBytes(s, blocks, 1 << BitWidth(levels), is_constant));
  }
  const prim::QuantizedMatMul op = {levels, block_size, by_columns ? 1 : columns,
                                    by_columns ? depth : 1};
  return s.builder().Add(op, operands, {kF32, {1, rows, columns}});
}

std::vector<Value> QuantizedLinears(Sketch& s, DType levels) {
  const Value biased = QuantizedLinear(s, levels, {9, 64, 70, 32}) + s.Weight({70});
  return {QuantizedLinear(s, levels, {1, 96, 40, 32}),
          QuantizedLinear(s, levels, {2, 37, 5, 16, true, true}),
          QuantizedLinear(s, levels, {3, 21, 19, 24, false, true, true, DType::kFloat16}),
          QuantizedLinear(s, levels, {2, 32, 6, 8, true, true, false}),
          Max(biased, ScalarLike(biased, -20)) * s.Input({1, 9, 70})};
}

std::vector<Value> HalfPrecisionLinears(Sketch& s, DType dtype) {
  const Value by_columns = Widen(Permute(s.Weight({75, 66}, dtype), {1, 0}));
  const Value by_rows = Widen(s.Weight({61, 130}, dtype));
  return {MatMul(s.Input({1, 66}), by_columns),
          MatMul(s.Input({15, 66}), by_columns) + s.Weight({75}),
          MatMul(Permute(s.Input({61, 4}), {1, 0}), by_rows)};
}

// Six heads in two groups, over keys of which each query sees a number of its own, or none.
Value LimitedAttention(Sketch& s, DType dtype, int64_t queries, int64_t keys, int64_t size,
                       bool is_masked) {
  const Shape rows = {2, 6, queries};
  std::vector operands = {s.Input({2, 6, queries, size}, dtype), s.Input({2, 2, keys, size}, dtype),
                          s.Input({2, 2, keys, size}, dtype, 0.5, 1)};
  prim::Attention op = {
      {{prim::ScoreMod::Kind::kScale, 0.5}}, prim::MaskedRowGuard::kZeroMaskedRows, true};
  if (is_masked) {
    op.score_mods.push_back({prim::ScoreMod::Kind::kAdd});
    operands.push_back(BroadcastTo(s.Input({2, 1, queries, keys}), {2, 6, queries, keys}));
  }
  const auto most = static_cast<double>(keys);
  operands.push_back(s.Input(rows, kI64, -most / 8, most * 1.2));
  return s.builder().Add(op, operands, operands[0].type());
}

std::vector<Value> LimitedAttentions(Sketch& s, DType dtype) {
  return {LimitedAttention(s, dtype, 1, 301, 32, false),
          LimitedAttention(s, dtype, 2, 19, 12, true), LimitedAttention(s, dtype, 1, 5, 3, true),
          LimitedAttention(s, dtype, 7, 270, 8, false)};
}

// A cache is written, and then read through a mask that hides its end, or all of it.
std::vector<Value> AttentionOverAWrittenCache(Sketch& s) {
  const Value cache =
      Put(s.Input({40, 8}), s.Input({2}, kI64, 0, 9), s.Input({2, 8}), std::nullopt);
  const Value lengths = s.Given(MakeArray<int64_t>(kI64, {3, 1}, {11, 0, 40}));
  const Value is_seen = Less(Iota(s.builder(), 40), lengths);
  const Value scores = MatMul(s.Input({3, 8}), Permute(cache, {1, 0}));
  const Value bias = Select(is_seen, ScalarLike(scores, 0), ScalarLike(scores, -3e38));
  return {MatMul(Softmax(scores + bias, 1, false), cache)};
}

}  // namespace

std::vector<Case> DecoderCases() {
  std::vector<Case> cases = {{"AttentionOverAWrittenCache", AttentionOverAWrittenCache}};
  const auto add = [&](const char* name, std::vector<Value> (*build)(Sketch&, DType),
                       std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) {
      cases.push_back(
          {Format("{}_{}", name, DTypeName(dtype)), [=](Sketch& s) { return build(s, dtype); }});
    }
  };
  using enum DType;
  add("QuantizedLinears", QuantizedLinears, {kUInt4, kInt4, kUInt8, kInt8});
  add("HalfPrecisionLinears", HalfPrecisionLinears, {kFloat16, kBFloat16});
  add("LimitedAttentions", LimitedAttentions, {kFloat32, kFloat16, kBFloat16});
  return cases;
}

}  // namespace gconv::test
