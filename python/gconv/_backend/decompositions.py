"""torch's fused transformer kernels, as the plain operators that lowering knows.

torch.nn's layers call these in inference, but not while they are being exported.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING = 1  # The mask_type of a mask with one row for each sequence.


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    query, key, value = (
        torch.unflatten(functional.linear(*operands), -1, (heads, -1)).transpose(1, 2)
        for operands in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = query @ key.transpose(2, 3) / math.sqrt(width // heads)
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING else mask
        scores = scores.masked_fill(mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    norm_1, norm_2, linear_1, linear_2 = (rest[i : i + 2] for i in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        attention: Callable[..., tuple[Tensor, Tensor]] = _attention
        return attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *linear_1)
        return functional.linear(functional.gelu(hidden) if gelu else hidden.relu(), *linear_2)

    for block, (gain, bias) in ((attend, norm_1), (feed_forward, norm_2)):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], gain, bias, epsilon)
    return x


BY_NAME: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
}
