// GroupQueryAttention: a decoder's attention, with its rotary embedding and its KV cache. Each row
// of the batch has a past of its own length, at the start of the cache.

#include <algorithm>
#include <array>
#include <utility>

#include "trace/rules/arguments.h"
#include "trace/rules/attention.h"
#include "trace/rules/growing_cache.h"
#include "trace/rules/idioms.h"
#include "trace/rules/microsoft/attention.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

enum Input : size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kQueryNormScale = 14,
  kKeyNormScale,
};

void RequirePlainKvCache(Call& call) {
  RequireOff(call, "sliding_window_cache");
  RequireOff(call, "qk_output");
  call.Ignore("kv_cache_bit_width");
  if (call.String("k_quant_type", "NONE") != "NONE" ||
      call.String("v_quant_type", "NONE") != "NONE") {
    Fail(ErrorCode::kUnsupported, "gconv does not support a quantised cache");
  }
}

// In heads. Without a key and value, the query holds the heads of all three.
std::array<Value, 3> ReadGroupedOperands(Call& call) {
  const int64_t heads = Positive(call.Int("num_heads"), "number of heads");
  const int64_t groups = Positive(call.Int("kv_num_heads"), "number of shared heads");
  const auto split = [&](Input input, int64_t count) {
    return SplitHeads(WithRank(call.Input(input), 3), count);
  };
  if (call.Optional(kKey)) {
    return {split(kQuery, heads), split(kKey, groups), split(kValue, groups)};
  }
  const Value all = split(kQuery, heads + 2 * groups);
  return {Slice(all, 1, 0, heads), Slice(all, 1, heads, groups),
          Slice(all, 1, heads + groups, groups)};
}

Value NormalizeHeads(Call& call, Value x, Input input, std::string_view epsilon) {
  const prim::Norm norm = {call.Float(epsilon, call.Float("qk_norm_epsilon", 1e-6)), false};
  const std::optional<Value> scale = call.Optional(input);
  return scale ? Norm(x, 3, Cast(*scale, x.dtype()), ScalarLike(x, 0), norm) : x;
}

// `positions` is where each new token stands in its row, as [batch or 1, length].
Value WithRotation(Call& call, Value x, Value positions, bool is_prompt) {
  const bool interleaved = call.Flag("rotary_interleaved");
  const std::optional<Value> given = call.Optional(kPositions);
  if (!call.Flag("do_rotary")) {
    call.Optional(kCosines);
    call.Optional(kSines);
    return x;
  }
  if (given) {
    // Of a prompt's positions, only the very first counts.
    positions = is_prompt ? positions + Slice(Reshape(*given, {given->count()}), 0, 0, 1) : *given;
  }
  const Value cosines = LookUpRows(call.Input(kCosines), positions);
  return ApplyRotaryEmbedding(x, cosines, LookUpRows(call.Input(kSines), positions), interleaved);
}

const GrowingCache* CacheBehind(std::optional<Value> past) {
  return past ? past->builder().NoteOn<GrowingCache>(*past) : nullptr;
}

// How many keys each row has, as [batch, 1], and a bound on that.
std::pair<Value, int64_t> ReadKeyCounts(Call& call, int64_t batch, int64_t length) {
  const Value lasts = Reshape(call.Input(kLastPositions), {batch, 1});
  const GrowingCache* cache = CacheBehind(call.Optional(kPastKey));
  if (cache == nullptr) {
    const int64_t total = Positive(OneInteger(call, kTotalLength), "total length");
    return {CheckPositions(lasts, total) + 1, total};
  }
  // The total length must be that of the past and the new tokens together.
  const Value total = cache->length + IntegerLike(cache->length, length);
  const Value given = Cast(Reshape(call.Input(kTotalLength), {}), DType::kInt64);
  const Value checked = total + CheckPositions(Abs(given - total), 1);
  return {CheckPositions(lasts, checked) + 1, cache->buffer.shape()[2]};
}

// Writes `fresh` at `positions`, in a KV cache that grows to `total` if it is shorter. Zeros
// follow.
Value UpdateKvCache(std::optional<Value> past, Value fresh, Value positions, int64_t total,
                    bool is_prompt) {
  if (const GrowingCache* cache = CacheBehind(past)) {
    return WriteAlong(cache->buffer, fresh, InsertAxis(positions, 1), 2);
  }
  const int64_t capacity = past ? WithRank(*past, 4).shape()[2] : 0;
  if (is_prompt) {
    return PadWithZeros(fresh, 2, 0, std::max<int64_t>(capacity - total, 0));
  }
  const Value cache =
      PadWithZeros(Required(past, "past"), 2, 0, std::max<int64_t>(total - capacity, 0));
  const Value starts = AlongAxis(Pick(positions, 1, 0), 0, 4);
  const Value is_past = Less(Positions(cache.builder(), cache.shape(), 2), starts);
  return WriteAlong(Select(is_past, cache, ScalarLike(cache, 0)), fresh, InsertAxis(positions, 1),
                    2);
}

// `counts` is how many keys each row has, as [batch, 1].
void MaskKeys(Call& call, Value positions, Value counts, AttentionBuilder& attention) {
  attention.Limit(AlongAxis(counts, 0, 4));
  const int64_t window = call.Int("local_window_size", -1);
  if (!call.Flag("causal", true)) {
    if (window >= 0) {
      Fail(ErrorCode::kBadFile, "it has a local window, but is not causal");
    }
    return;
  }
  const Value queries = InsertAxis(InsertAxis(positions, 1), 3);
  attention.Limit(queries + 1);
  if (window >= 0) {
    const Value ages = queries - attention.KeyPositions();
    attention.Mask(Not(Less(ages, IntegerLike(ages, window))), -kInfinity);
  }
}

Results GroupQueryAttention(Call& call) {
  RequirePlainKvCache(call);
  auto [query, key, value] = ReadGroupedOperands(call);
  const int64_t length = query.shape()[2];
  if (key.shape()[2] != length || value.shape()[2] != length) {
    Fail(ErrorCode::kUnsupported, "gconv needs a new key and value for each query");
  }
  const auto [counts, total] = ReadKeyCounts(call, query.shape()[0], length);
  const bool is_prompt = length == total;
  Value positions = InsertAxis(Iota(call.builder(), length), 0);
  positions = is_prompt ? positions : positions + (counts - IntegerLike(counts, length));

  query = NormalizeHeads(call, query, kQueryNormScale, "q_norm_epsilon");
  key = NormalizeHeads(call, key, kKeyNormScale, "k_norm_epsilon");
  query = WithRotation(call, query, positions, is_prompt);
  key = WithRotation(call, key, positions, is_prompt);
  key = UpdateKvCache(call.Optional(kPastKey), key, positions, total, is_prompt);
  value = UpdateKvCache(call.Optional(kPastValue), value, positions, total, is_prompt);

  AttentionBuilder attention(query, Slice(key, 2, 0, total), Slice(value, 2, 0, total),
                             ReadAttentionScale(call), call.Float("softcap", 0));
  if (const std::optional<Value> bias = call.Optional(kBias)) {
    attention.Add(Slice(WithRank(*bias, 4), 3, 0, total));
  }
  MaskKeys(call, positions, counts, attention);
  if (const bool smooth = call.Int("smooth_softmax", 0) == 1; smooth || call.Optional(kSinks)) {
    attention.AddSinks(call.Optional(kSinks).value_or(ScalarLike(query, 0)));
  }
  return std::vector{JoinHeads(attention.Result()), key, value};
}

}  // namespace

const RuleTable kGroupQueryAttentionRules = {{"GroupQueryAttention", GroupQueryAttention}};

}  // namespace gconv::trace
