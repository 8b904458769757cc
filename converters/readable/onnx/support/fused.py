"""The fused operators that onnxruntime's optimizers and quantizers write, other than attention."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import as_axis, widened
from .core import helper, require
from .normalization import LayerNormalization
from .quantization import unpacked_bits


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


@helper
def com_microsoft_Gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


@helper
def com_microsoft_BiasGelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias)


@helper
def com_microsoft_FastGelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.gelu(plus(x, bias), approximate="tanh")


@helper
def com_microsoft_QuickGelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * torch.sigmoid(alpha * x)


@helper
def SimplifiedLayerNormalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    """This is no part of ONNX, though onnxruntime puts it in ONNX's domain."""
    axes = list(range(as_axis(axis, x.dim()), x.dim()))
    inverse = torch.rsqrt(widened(x).square().mean(axes, keepdim=True) + epsilon)
    return (x * inverse * scale).to(scale.dtype), inverse


@helper
def com_microsoft_SkipLayerNormalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = plus(x + skip, bias)
    return *LayerNormalization(total, scale, shift, epsilon=epsilon), total


@helper
def com_microsoft_SkipSimplifiedLayerNormalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = plus(x + skip, bias)
    y, inverse = SimplifiedLayerNormalization(total, scale, epsilon=epsilon)
    return y, torch.zeros_like(inverse), inverse, total


@helper
def com_microsoft_EmbedLayerNormalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The second result is each row's length, by the mask."""
    total = words[ids] + positions[slice(ids.shape[1]) if position_ids is None else position_ids]
    total = plus(total, None if segments is None or segment_ids is None else segments[segment_ids])
    lengths = ids.new_zeros(len(ids)) if mask is None else (mask == 1).sum(1).int()
    return LayerNormalization(total, scale, shift, epsilon=epsilon)[0], lengths, total


@helper
def com_microsoft_FusedMatMul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, transposed: int, batch_transposed: int) -> Tensor:
        x = x.movedim(0, -2) if batch_transposed else x
        return x.mT if transposed and x.dim() > 1 else x

    return alpha * (arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB))


@helper
def com_microsoft_MatMulNBits(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """`accuracy_level` permits a coarser x, and this makes no use of that."""
    require(bits in (2, 4, 8), f"{bits} bits")
    blocks = torch.arange(K, device=x.device) // block_size if groups is None else groups[:K]
    if zeros is None:
        zeros = x.new_full((N, math.ceil(K / block_size)), 2 ** (bits - 1))
    elif zeros.dtype == torch.uint8:
        zeros = unpacked_bits(zeros, bits)
    codes = unpacked_bits(weight, bits).reshape(N, -1)[:, :K].to(x.dtype)
    matrix = (codes - zeros.reshape(N, -1)[:, blocks]) * scales.reshape(N, -1)[:, blocks]
    return functional.linear(x, matrix, bias)
