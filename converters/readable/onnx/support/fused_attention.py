"""onnxruntime's own forms of attention, in terms of ONNX's."""

import functools

import torch
from torch import Tensor

from .arguments import along, bordered
from .attention import Attention, RotaryEmbedding, TensorScatter, join_heads, split_heads
from .core import helper, require
from .fused import plus


def visible_keys(mask: Tensor, batch: int, keys: int) -> Tensor:
    """A mask has a flag for each key, or else each row's end, which its start may follow."""
    if mask.dim() > 1:
        require(mask.dim() <= 3, f"a mask of rank {mask.dim()}")
        return mask.reshape(batch, 1, -1, mask.shape[-1]) > 0
    require(len(mask) in (batch, 2 * batch), f"a mask of {len(mask)} for a batch of {batch}")
    columns = torch.arange(keys, device=mask.device)
    starts = along(mask[batch:], 0, 4) if len(mask) > batch else 0
    return (columns >= starts) & (columns < along(mask[:batch], 0, 4))


@helper
def com_microsoft_MultiHeadAttention(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[Tensor, ...]:
    """Keys and values that are already split into heads already have their bias."""
    if k is None or v is None:
        raise NotImplementedError("no support for packed queries, keys and values")
    if bias is not None:
        q_bias, k_bias, v_bias = bias.tensor_split([q.shape[2], 2 * q.shape[2]])
        q, k, v = (q + q_bias, k + k_bias, v + v_bias) if k.dim() == 3 else (q + q_bias, k, v)
    if mask is not None:
        keys = k.shape[-2] + (0 if past_key is None else past_key.shape[2])
        hidden = ~visible_keys(mask, len(q), keys)
        attention_bias = plus(hidden * mask_filter_value, attention_bias)
    results: tuple[Tensor, ...] = Attention(
        q,
        k,
        v,
        attention_bias,
        past_key,
        past_value,
        opset=23,
        is_causal=unidirectional and q.shape[1] > 1,
        q_num_heads=num_heads,
        kv_num_heads=num_heads,
        scale=scale or None,
    )
    return results[:3]


@helper
def com_microsoft_Attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    outputs: int,
) -> tuple[Tensor, ...]:
    q, k, v = torch.split(plus(x @ weight, bias), qkv_hidden_sizes or weight.shape[1] // 3, 2)
    y, *present = com_microsoft_MultiHeadAttention(
        q,
        k,
        v,
        None,
        mask,
        attention_bias,
        *([] if past is None else past),
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
    )
    return (y, torch.stack(present)) if outputs > 1 else (y,)


@helper
def com_microsoft_RotaryEmbedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A lone position is the first token's."""
    require(scale == 1, "a scale")
    if positions.dim() < 2:
        positions = positions + torch.arange(x.shape[-2], device=x.device)[None]
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    return RotaryEmbedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )


def extended(past: Tensor | None, new: Tensor, starts: Tensor, total: int) -> Tensor:
    """Write after each row's own past, in a cache that grows to `total` if it is shorter."""
    cache = new[:, :, :0] if past is None else past
    cache = bordered(cache, [0, 0], [max(total - cache.shape[2], 0), 0])
    stale = torch.arange(cache.shape[2], device=new.device)[:, None] >= along(starts, 0, 4)
    return TensorScatter(cache.masked_fill(stale, 0), new, starts)


@helper
def com_microsoft_GroupQueryAttention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Without k and v, q holds the heads of all three."""
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if k is None or v is None:
        queries, keys, values = torch.split(split_heads(q, sum(counts)), counts, 1)
    else:
        queries, keys, values = map(split_heads, (q, k, v), counts)
    starts = (last_positions.flatten().long() + 1 - q.shape[1]).clamp(min=0)
    rows = starts[:, None] + torch.arange(q.shape[1], device=q.device)
    if do_rotary and cos is not None and sin is not None:
        rotated = functools.partial(
            RotaryEmbedding,
            cos=cos,
            sin=sin,
            positions=rows if positions is None else positions,
            interleaved=rotary_interleaved,
            rotary_embedding_dim=2 * cos.shape[1],
        )
        queries, keys = rotated(queries), rotated(keys)
    keys = extended(past_key, keys, starts, int(total))
    values = extended(past_value, values, starts, int(total))

    ages = rows[:, None, :, None] - torch.arange(keys.shape[2], device=q.device)
    visible = (ages >= 0) & (ages < (local_window_size if local_window_size > 0 else torch.inf))
    mask = torch.where(visible, 0, -torch.inf)
    if attention_bias is not None:
        mask = mask + bordered(attention_bias, [0], [keys.shape[2] - attention_bias.shape[3]])
    y = Attention(queries, keys, values, mask, opset=23, scale=scale or None, softcap=softcap)[0]
    return join_heads(y, q), keys, values
