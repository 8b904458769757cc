#pragma once

#include <cstdint>
#include <optional>

#include "trace/rules/call.h"

// Attention, and the rotary embedding that goes with it. A tensor "in heads" has the layout
// [batch, heads, length, size].

namespace gconv::trace {

// [batch, length, heads * size] in heads. What has four axes is in heads already.
Value SplitHeads(Value x, int64_t heads);

// [batch, length, heads * size] again.
Value JoinHeads(Value x);

// Turns pairs of the leading elements of each head by the angles whose cosines and sines are
// [batch or 1, length, pairs]. A pair is two neighbours if `interleaved`, and else `pairs` apart.
Value ApplyRotaryEmbedding(Value x, Value cosines, Value sines, bool interleaved);

// softmax(cap(scale query keyᵀ) + bias) value, on operands in heads. Several heads of the query may
// share one of the key and value. A query whose bias is all -inf gives zeros.
class AttentionBuilder {
 public:
  // Throws kInvalidInput unless the operands fit. The default scale is 1 / sqrt(size), and a cap
  // of 0 is none.
  AttentionBuilder(Value query, Value key, Value value, std::optional<double> scale,
                   double cap = 0);

  // The position of each query or key, as i64 that broadcasts to the scores.
  Value QueryPositions() const;
  Value KeyPositions() const;

  // These change the bias. Their tensors broadcast to [batch, heads, queries, keys].
  void Add(Value bias);
  void Mask(Value where, double bias);

  // Hides the keys from `lengths` on, which is i64 with four axes, of which the last has size 1.
  // Unlike those that a mask hides, they cost nothing.
  void Limit(Value lengths);

  // Gives each head one more score, which takes its share of the softmax and has no value.
  void AddSinks(Value scores);

  // Intermediate results, each [batch, heads, queries, keys] in at least f32. Result uses none of
  // them if it can emit the fused primitive.
  Value Scores() const;
  Value CappedScores() const;
  Value BiasedScores() const;
  Value Weights() const;

  // Weights times the value.
  Value ApplyWeights(Value weights) const;

  // In heads, in the query's dtype.
  Value Result() const;

 private:
  Shape ScoresShape() const;
  DType ScoresDType() const;
  Value AgainstScores(Value x) const;
  Value ForEachQueryHead(Value x) const;
  std::optional<Value> LimitedBias() const;
  Value Fused() const;

  Value query_;
  Value key_;
  Value value_;
  double scale_;
  double cap_;
  std::optional<Value> bias_;  // Has four axes.
  std::optional<Value> lengths_;
};

}  // namespace gconv::trace
