"""Normalizations. Whatever their `stash_type`, they work in at least single precision."""

import torch
from torch import Tensor

from .arguments import along, as_axis, as_dtype, bordered, widened
from .core import helper


def standardized(x: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Over the axes from `axis` on: the result, the mean, and one over the deviation."""
    axes = list(range(as_axis(axis, x.dim()), x.dim()))
    mean = widened(x).mean(axes, keepdim=True)
    centred = x - mean
    inverse = torch.rsqrt(centred.square().mean(axes, keepdim=True) + epsilon)
    return (centred * inverse).to(x.dtype), mean, inverse


@helper
def LayerNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    y, mean, inverse = standardized(x, axis, epsilon)
    y = y * scale if bias is None else y * scale + bias
    return y, mean.to(as_dtype(stash_type)), inverse.to(as_dtype(stash_type))


@helper
def RMSNormalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes = list(range(as_axis(axis, x.dim()), x.dim()))
    inverse = torch.rsqrt(widened(x).square().mean(axes, keepdim=True) + epsilon)
    return (x * inverse).to(scale.dtype) * scale


@helper
def InstanceNormalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return standardized(x, 2, epsilon)[0] * along(scale, 1, x.dim()) + along(bias, 1, x.dim())


@helper
def GroupNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    opset: int,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Before opset 21, the scale and bias are one a group rather than one a channel."""
    y = standardized(x.reshape(x.shape[0], num_groups, -1), 2, epsilon)[0]
    y = y.reshape(x.shape) if opset >= 21 else y
    return (y * along(scale, 1, y.dim()) + along(bias, 1, y.dim())).reshape(x.shape)


@helper
def BatchNormalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    opset: int,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    is_test: int = 0,
    training_mode: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Unlike torch's, this passes gradients to the statistics, which are parameters too."""
    axis = min(1, x.dim() - 1)

    def shaped(parameter: Tensor) -> Tensor:
        return along(parameter, axis, x.dim()) if spatial else parameter

    centre, square = widened(mean), widened(variance)
    if training_mode or outputs > 1 or (opset < 7 and not is_test):
        axes = [0, *range(2, x.dim())] if spatial else [0]
        square, centre = torch.var_mean(widened(x), axes, correction=0)
        mean = (momentum * mean + (1 - momentum) * centre).to(mean.dtype)
        variance = (momentum * variance + (1 - momentum) * square).to(variance.dtype)
    y = (x - shaped(centre)) * shaped(scale * torch.rsqrt(square + epsilon)) + shaped(bias)
    return y.to(x.dtype), mean, variance


@helper
def MeanVarianceNormalization(x: Tensor, *, axes: list[int] | None = None) -> Tensor:
    deviation, mean = torch.std_mean(widened(x), axes or [0, 2, 3], correction=0, keepdim=True)
    return ((x - mean) / (deviation + 1e-9)).to(x.dtype)


@helper
def LpNormalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(widened(x), p, axis, keepdim=True)
    return (x / norm.masked_fill(norm == 0, 1)).to(x.dtype)


@helper
def LRN(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = bordered(widened(x).square().movedim(1, -1), [(size - 1) // 2], [size // 2])
    means = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return (x / torch.pow(bias + alpha * means, beta)).to(x.dtype)
