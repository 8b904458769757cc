"""Pools, and their inverses."""

import math
from typing import Any

import torch
from torch import Tensor

from .arguments import Ints, as_ints, bordered, widened
from .core import helper, require
from .windows import Window


def flat_positions(x: Tensor, column_major: int) -> Tensor:
    """Number the elements of x. Only the spatial axes are ever taken in column-major order."""
    order = [0, 1, *range(x.dim() - 1, 1, -1)] if column_major else list(range(x.dim()))
    positions = torch.arange(x.numel(), device=x.device)
    return positions.reshape([x.shape[axis] for axis in order]).permute(order)


@helper
def MaxPool(
    x: Tensor,
    *,
    outputs: int,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    storage_order: int = 0,
    **attributes: Any,
) -> Tensor | tuple[Tensor, Tensor]:
    window = Window(x, kernel_shape, **attributes)
    after = [a + b for a, b in zip(window.after, window.overhang(ceil_mode), strict=True)]
    planes = bordered(x if x.is_floating_point() else x.float(), window.before, after, -math.inf)
    if outputs == 1:
        return window.apply("max_pool", planes, kernel_shape).to(x.dtype)
    y, where = window.apply("max_pool", planes, kernel_shape, return_indices=True)
    positions = bordered(flat_positions(x, storage_order), window.before, after)
    return y.to(x.dtype), positions.flatten(2).gather(2, where.flatten(2)).reshape(y.shape)


@helper
def MaxUnpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    window = Window(x, kernel_shape, pads=pads, strides=strides)
    shape = list(x.shape[:2])
    for i, size in enumerate(window.sizes):
        padding = window.before[i] + window.after[i]
        shape.append((size - 1) * window.strides[i] + kernel_shape[i] - padding)
    usual = output_shape is None or as_ints(output_shape) == shape
    require(usual, f"an output_shape other than {shape}, on which runtimes differ")
    return x.new_zeros(math.prod(shape)).scatter(0, indices.flatten(), x.flatten()).reshape(shape)


def window_sums(
    x: Tensor, window: Window, kernel: list[int], ceil_mode: int, fill: float
) -> Tensor:
    planes = bordered(x.flatten(0, 1).unsqueeze(1), window.before, window.after, fill)
    planes = bordered(planes, [0] * window.rank, window.overhang(ceil_mode))
    y = window.apply("conv", planes, planes.new_ones(1, 1, *kernel))
    return y.reshape(x.shape[:2] + y.shape[2:])


@helper
def AveragePool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **attributes: Any,
) -> Tensor:
    window = Window(x, kernel_shape, **attributes)
    sums = window_sums(widened(x), window, kernel_shape, ceil_mode, 0)
    ones = sums.new_ones(1, 1, *window.sizes)
    counts = window_sums(ones, window, kernel_shape, ceil_mode, bool(count_include_pad))
    return (sums / counts).to(x.dtype)


@helper
def LpPool(
    x: Tensor, *, kernel_shape: list[int], p: float = 2, ceil_mode: int = 0, **attributes: Any
) -> Tensor:
    window = Window(x, kernel_shape, **attributes)
    sums = window_sums(widened(x).abs() ** p, window, kernel_shape, ceil_mode, 0)
    # At zero the root's slope is infinite, which would make the gradients NaN.
    return (sums.masked_fill(sums == 0, 1) ** (1 / p)).masked_fill(sums == 0, 0).to(x.dtype)


def spatial_axes(x: Tensor) -> list[int]:
    require(x.dim() > 2, "a tensor with no spatial axes")
    return list(range(2, x.dim()))


@helper
def GlobalAveragePool(x: Tensor) -> Tensor:
    return torch.mean(x, spatial_axes(x), keepdim=True)


@helper
def GlobalMaxPool(x: Tensor) -> Tensor:
    return torch.amax(x, spatial_axes(x), keepdim=True)


@helper
def GlobalLpPool(x: Tensor, *, p: float = 2) -> Tensor:
    y: Tensor = torch.linalg.vector_norm(x, p, spatial_axes(x), keepdim=True)
    return y
