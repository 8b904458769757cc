#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/array.h"
#include "base/shape.h"
#include "prim/map_op.h"

// The primitives. Each has one result, whose dtype and shape its node holds. Nothing is implicit:
// a map's operands have the result's shape, and only kCast converts a number.

namespace gconv::prim {

struct Input {
  size_t index;
};

struct Constant {
  Array value;
};

struct Map {
  MapOp op;
};

struct Reshape {};

// The operand's bytes as the result's type. No other primitive takes or gives a dtype that gconv
// only stores, and a graph's outputs are never of one.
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
};

// [rows, size]: the running sum or product along each row.
struct Scan {
  Reduction kind;
};

// [rows, size] -> i64: the order that sorts each row. Equal elements keep theirs; NaN is largest.
struct ArgSort {
  bool descending;
};

// [rows, size] -> [rows]. NaN wins a minimum or maximum. Floats accumulate in at least f32.
struct Reduce {
  Reduction kind;
};

// [rows, size] -> i64 [rows]: where the first minimum or maximum is. NaN wins.
struct ArgReduce {
  Reduction kind;
};

// ([batch, m, k], [batch, k, n]) -> [batch, m, n]. Floats accumulate in at least f32.
struct MatMul {};

// A sliding window, with one entry in each member for each of 1 to 3 spatial axes. Position p of
// the result reads the input at p * stride + i * dilation - pad_before, for i below size.
struct Window {
  Shape sizes;
  Shape strides;
  Shape dilations;
  Shape pads_before;  // Never negative, nor are pads_after.
  Shape pads_after;
};

// (x [batch, channels, ...], weight [features, channels / groups, ...]) -> [batch, features, ...],
// on floats, with zeros as padding.
struct Conv {
  Window window;
  int64_t groups;
};

// [batch, channels, ...] -> the same rank. The kSum or kMax of each window, padding left out. For
// kMax, NaN wins, and a window that holds only padding gives the dtype's lowest value or -inf.
struct Pool {
  Window window;
  Reduction kind;
};

// [rows, size], on floats, along each row.
struct Softmax {
  bool log;
};

// (x [rows, size], scale [size], bias [size], addends [rows, size]...), on floats. The addends are
// added to x in turn. Then: each row less its mean, over the square root of its variance plus
// epsilon, times scale, plus bias. Without `center` the mean counts as 0.
struct Norm {
  static constexpr size_t kFirstAddend = 3;
  static constexpr size_t kMaxAddends = 2;

  double epsilon;
  bool center;
};

// One thing that attention does to each score before the softmax.
struct ScoreEdit {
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

inline constexpr size_t kMaxScoreEdits = 8;

// A row's weights are NaN if it has a score of NaN or inf, or none above -inf. What follows then:
enum class RowGuard : uint8_t {
  kNone,
  kZeroWeights,     // The weights count as 0.
  kZeroHiddenRows,  // The result is 0 if the row of the last mask, an added one, is all -inf.
};

// (query [batch, heads, m, k], key [batch, heads, n, k], value [batch, heads, n, width], masks
// [batch, heads, m, n]...) -> [batch, heads, m, width]: softmax(edits(query keyᵀ)) value. The first
// three share the result's dtype. It and that of each added mask are f32, f16 or bf16, and scores
// are f32 regardless.
struct Attention {
  static constexpr size_t kFirstMask = 3;

  std::vector<ScoreEdit> edits;
  RowGuard guard = RowGuard::kNone;
};

using Op = std::variant<Input, Constant, Map, Reshape, Permute, Broadcast, Slice, Concat, Gather,
                        Scatter, Scan, ArgSort, Reduce, ArgReduce, MatMul, Conv, Pool, Softmax,
                        Norm, Attention, Reinterpret>;

template <typename... Kinds>
bool IsAnyOf(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

}  // namespace gconv::prim
