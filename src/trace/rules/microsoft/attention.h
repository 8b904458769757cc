#pragma once

#include <optional>

#include "trace/rules/rules.h"

// onnxruntime's Attention, MultiHeadAttention and RotaryEmbedding.

namespace gconv::trace {

// The node's scale, where 0 stands for the default.
std::optional<double> ReadAttentionScale(Call& call);

// How many tokens of each row of `ids` a mask keeps, as i32. Without a mask, the counts are 0.
Value CountUnmaskedTokens(std::optional<Value> mask, Value ids);

// The rest of Attention, once its input is projected to [batch, length, queries + keys + values].
Results AttendProjected(Call& call, Value projected, std::optional<Value> mask,
                        std::optional<Value> past, std::optional<Value> bias);

}  // namespace gconv::trace
