#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/array.h"
#include "base/shape.h"
#include "prim/elementwise_op.h"

// The primitives. Each has one result, whose dtype and shape its node holds. Nothing is implicit:
// the operands of an elementwise op have the result's shape, and only kCast changes a dtype.

namespace gconv::prim {

struct Input {
  size_t index;
  // Whether it is state that scatters write in place. See prim/in_place.h.
  bool is_state = false;
};

struct Constant {
  Array value;
};

struct Elementwise {
  ElementwiseOp op;
};

struct Reshape {};

// Reads the operand's bytes as the result's type. This is the only primitive that takes or returns
// a storage-only dtype, such as float8 or int4. A graph's outputs never have such a dtype.
struct Reinterpret {};

// Axis i of the result is axis order[i] of the operand.
struct Permute {
  Shape order;
};

// Repeats the operand's axes of size 1. The rank stays.
struct Broadcast {};

// Element i along an axis is the operand's start + i * step. Steps may be negative.
struct Slice {
  Shape starts;
  Shape steps;
};

struct Concat {
  size_t axis;
};

// (data [outer, size, inner], i64 indices [count]) -> [outer, count, inner]. The indices are in
// range, having passed through kIndex.
struct Gather {};

enum class Reduction : uint8_t { kSum, kProduct, kMin, kMax };

// (data [size, inner], i64 indices [count], updates [count, inner]) -> the data, with each update
// in turn put in the row that its index names, or combined with that row. The indices are in range.
struct Scatter {
  std::optional<Reduction> kind;
  bool in_place = false;  // Whether the data is state, which nothing else reads.
};

// [rows, size]: the running sum or product along each row.
struct Scan {
  Reduction kind;
};

// [rows, size] -> i64: the order that sorts each row. The sort is stable, and NaN is largest.
struct ArgSort {
  bool descending;
};

// [rows, size] -> [rows]. kMin and kMax propagate NaN. Floats accumulate in at least f32.
struct Reduce {
  Reduction kind;
};

// [rows, size] -> i64 [rows]: the index of the first minimum or maximum, or of the first NaN.
struct ArgReduce {
  Reduction kind;
};

// ([batch, m, k], [batch, k, n]) -> [batch, m, n]. Floats accumulate in at least f32. A backend may
// support an f32 matmul whose right operand is f16 or bf16.
struct MatMul {};

// (x f32 [1, m, k], u8 levels [bytes], float scales [n, blocks], u8 zero points [n, blocks]) ->
// f32 [1, m, n]: x times a weight of (level - zero point) * scale, where a column is cut into
// blocks that each have their own. An axis of size 1 serves every column or block. A signed level
// counts as itself plus the middle level, 8 or 128. Without the last operand, that is every zero
// point.
struct QuantizedMatMul {
  static constexpr size_t kZeroPoints = 3;
  static constexpr int64_t kBlockMultiple = 8;

  DType levels;        // Of 4 or 8 bits, packed as in ONNX.
  int64_t block_size;  // A multiple of kBlockMultiple. The last block may be short.
  // The distances between the levels, counted in levels.
  int64_t row_step;
  int64_t column_step;
  // Whether a backend may round each block of x to 8 bits.
  bool may_quantize_input = false;
};

// The window of a convolution or pooling. Each member has an entry for each of 1 to 3 spatial axes.
// Position p of the result reads the input at p * stride + i * dilation - pad_before, for i < size.
struct SlidingWindow {
  Shape sizes;
  Shape strides;
  Shape dilations;
  Shape pads_before;  // Never negative, nor are pads_after.
  Shape pads_after;
};

// (x [batch, channels, ...], weight [features, channels / groups, ...]) -> [batch, features, ...],
// on floats, with zeros as padding.
struct Conv {
  SlidingWindow window;
  int64_t groups;
};

// A MatMul with a batch of 1, and a Conv with one group, of u8 or i8 levels. The third operand is
// the first's zero point, a scalar of the same dtype. It is taken from each element, and so is also
// the padding. The zero point of the second is 128 in u8, and 0 in i8. The sums wrap in i32, and
// the result is that, or that rounded to f32. The depth, or the number of channels, is a multiple
// of kIntegerDepthMultiple.
struct IntegerMatMul {};

struct IntegerConv {
  SlidingWindow window;
};

inline constexpr int64_t kIntegerDepthMultiple = 4;

// [batch, channels, ...] -> the same rank. The kSum or kMax of each window, ignoring padding.
// kMax propagates NaN, and is the dtype's lowest value or -inf for a window of nothing but padding.
struct Pool {
  SlidingWindow window;
  Reduction kind;
};

// [rows, size], on floats, along each row.
struct Softmax {
  bool log;
};

// Layer norm or RMS norm: (x [rows, size], scale [size], bias [size], addends [rows, size]...), on
// floats. The addends are first added to x, in order. Each row then becomes
// (x - mean) / sqrt(variance + epsilon) * scale + bias. Without `center`, the mean is taken as 0.
struct Norm {
  static constexpr size_t kFirstAddend = 3;
  static constexpr size_t kMaxAddends = 2;

  double epsilon;
  bool center;
};

// A modification of the attention scores before the softmax, like FlexAttention's score_mod.
struct ScoreMod {
  enum class Kind : uint8_t {
    kScale,  // By `number`.
    kTanh,
    kRound,  // To `dtype`, f16 or bf16.
    // Each of these reads the next mask.
    kAdd,
    kFillWhere,  // The score becomes `number` where a bool mask is true,
    kFillUnless  // or false.
  };

  Kind kind;
  double number = 0;
  DType dtype = DType::kUndefined;

  bool reads_mask() const { return kind >= Kind::kAdd; }
};

inline constexpr size_t kMaxScoreMods = 8;

// The softmax of a row is NaN if a score is NaN or inf, or if the row is fully masked with -inf.
// This says what attention does about such a row.
enum class MaskedRowGuard : uint8_t {
  kNone,
  kZeroWeights,     // The weights count as 0.
  kZeroMaskedRows,  // The result is 0 if the row of the last mask, an added one, is all -inf.
};

// (query [batch, heads, m, k], key [batch, groups, n, k], value [batch, groups, n, width], masks
// [batch, heads, m, n]...) -> [batch, heads, m, width]: softmax(score_mods(query keyᵀ)) value.
// Each run of heads / groups heads shares one key and value. Query, key and value have the result's
// dtype, but a backend may support an f16 or bf16 key and value with an f32 query. That dtype, and
// the dtype of each added mask, is f32, f16 or bf16. Scores are always computed in f32.
struct Attention {
  static constexpr size_t kFirstMask = 3;

  std::vector<ScoreMod> score_mods;
  MaskedRowGuard guard = MaskedRowGuard::kNone;
  // Whether the masks are followed by i64 lengths [batch, heads, m]. A query then sees only so many
  // keys, and costs only so much: past them, every mask counts as -inf. A value that is past the
  // length, and not finite, may or may not make the result NaN.
  bool has_lengths = false;

  // The operand after the last mask.
  size_t end_of_masks() const {
    return kFirstMask + std::ranges::count_if(score_mods, &ScoreMod::reads_mask);
  }
};

using Op =
    std::variant<Input, Constant, Elementwise, Reshape, Permute, Broadcast, Slice, Concat, Gather,
                 Scatter, Scan, ArgSort, Reduce, ArgReduce, MatMul, Conv, Pool, Softmax, Norm,
                 Attention, Reinterpret, QuantizedMatMul, IntegerMatMul, IntegerConv>;

template <typename... Kinds>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

}  // namespace gconv::prim
