"""Attention, and the position encodings and caches that go with it."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import along, as_dtype, pick, widened, with_unsigned
from .core import helper


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Give [batch, heads, length, size], from that or from [batch, length, heads * size]."""
    return x if x.dim() == 4 else torch.unflatten(x, 2, (heads, -1)).transpose(1, 2)


def join_heads(y: Tensor, like: Tensor) -> Tensor:
    """Undo split_heads, for a result of the rank and dtype of `like`."""
    return (y if like.dim() == 4 else y.transpose(1, 2).flatten(2)).to(like.dtype)


def shared_by(queries: Tensor, x: Tensor) -> Tensor:
    """Repeat each head of x for the heads of the queries that share it."""
    return widened(x).repeat_interleave(queries.shape[1] // x.shape[1], 1)


def attention_scores(queries: Tensor, keys: Tensor, scale: float | None) -> Tensor:
    gain = queries.shape[-1] ** -0.5 if scale is None else scale
    return (widened(queries) * gain) @ shared_by(queries, keys).mT


def attention_weights(scores: Tensor) -> Tensor:
    """A softmax in which a query that may see no key gets zeros."""
    blind = scores.isneginf().all(-1, keepdim=True)
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)


def with_mask(scores: Tensor, mask: Tensor, opset: int) -> Tensor:
    """From opset 24, a mask that is too short hides the keys past its end."""
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0, -math.inf)
    missing = scores.shape[-1] - mask.shape[-1] if opset >= 24 and mask.dim() > 0 else 0
    bias = mask.to(scores.dtype)
    return scores + (functional.pad(bias, (0, missing), value=-math.inf) if missing else bias)


@helper
def Attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_counts: Tensor | None = None,
    *,
    opset: int,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    queries = split_heads(q, q_num_heads)
    keys, values = split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    past: Tensor | int = 0
    if past_key is not None and past_value is not None:
        past = past_key.shape[2]
        keys, values = torch.cat([past_key, keys], 2), torch.cat([past_value, values], 2)

    raw = attention_scores(queries, keys, scale)
    capped = softcap * torch.tanh(raw / softcap) if softcap > 0 else raw
    masked = capped if mask is None else with_mask(capped, mask, opset)
    rows, columns = (torch.arange(size, device=q.device) for size in raw.shape[2:])
    if key_counts is not None:
        # With a cache that is kept outside, the queries are the last of the keys that count.
        past = along(key_counts, 0, 4) - len(rows)
        masked = masked.masked_fill(columns >= past + len(rows), -math.inf)
    if is_causal:
        masked = masked.masked_fill(columns > rows[:, None] + past, -math.inf)
    weights = attention_weights(masked.to(as_dtype(softmax_precision or masked.dtype)))

    y = widened(weights.to(v.dtype)) @ shared_by(queries, values)
    stage = pick(dict(enumerate([raw, capped, masked, weights])), qk_matmul_output_mode)
    return join_heads(y, q), keys, values, stage.to(q.dtype)


@helper
def ai_onnx_preview_FlexAttention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    softmax_precision: int = 0,
    score_mod: Callable[[Tensor], Tensor] | None = None,
    prob_mod: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    scores = attention_scores(q, k, scale)
    scores = scores.to(as_dtype(softmax_precision or scores.dtype))
    weights = (score_mod(scores) if score_mod else scores).softmax(-1)
    weights = prob_mod(weights) if prob_mod else weights
    values = shared_by(q, v)
    return (weights.to(values.dtype) @ values).to(q.dtype)


@helper
def LinearAttention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
) -> tuple[Tensor, Tensor]:
    """Each head keeps a matrix that maps keys to values. `chunk_size` is only a hint."""
    rules = {"linear": (0, 0), "gated": (1, 0), "delta": (0, 1), "gated_delta": (1, 1)}
    if pick(rules, update_rule) != (decay is not None, beta is not None):
        raise ValueError(f"the rule {update_rule} does not go with the decay and beta given")
    queries = split_heads(widened(q), q_num_heads)
    keys, values = split_heads(widened(k), kv_num_heads), split_heads(widened(v), kv_num_heads)
    state = keys.new_zeros(*keys.shape[:2], keys.shape[3], values.shape[3])
    state = state if past_state is None else widened(past_state)
    rows = [queries.new_zeros(*queries.shape[:2], 0, values.shape[3])]
    for t in range(q.shape[1]):
        now = slice(t, t + 1)
        key, value = keys[:, :, now], values[:, :, now]
        if decay is not None:
            state = state * split_heads(widened(decay[:, now]), kv_num_heads).exp().mT
        if beta is not None:
            value = beta[:, t, :, None, None] * (value - key @ state)
        state = state + key.mT @ value
        rows.append(queries[:, :, now] @ shared_by(queries, state))
    y = torch.cat(rows, 2) * (scale or queries.shape[3] ** -0.5)
    return join_heads(y, q), state.to(q.dtype if past_state is None else past_state.dtype)


@helper
def RotaryEmbedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    size = rotary_embedding_dim or heads.shape[-1]
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    cos, sin = cos[:, None, :, : size // 2], sin[:, None, :, : size // 2]
    pairs, axis = ((size // 2, 2), -1) if interleaved else ((2, size // 2), -2)
    real, imaginary = torch.unflatten(heads[..., :size], -1, pairs).unbind(axis)
    turned = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], axis)
    return join_heads(torch.cat([turned.flatten(-2), heads[..., size:]], -1), x)


@helper
@with_unsigned
def TensorScatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    index = along(torch.arange(update.shape[axis], device=cache.device), axis, cache.dim())
    if starts is not None:
        index = index + along(starts, 0, cache.dim())
    index = pick({"linear": index, "circular": index % cache.shape[axis]}, mode)
    return cache.scatter(axis, index.expand_as(update), update)
