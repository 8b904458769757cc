"""Operators that rearrange, join, split and pad."""

import math

import torch
from torch import Tensor

from .arguments import Ints, as_axis, as_ints, inputs_since, pick, with_unsigned
from .core import helper, require


@helper
@inputs_since(5)
def Reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    sizes = as_ints(shape)
    return x.reshape([x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(sizes)])


@helper
def Flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@helper
@inputs_since(13)
def Squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is None:
        return x.squeeze()
    require(as_ints(axes), "an empty list of axes, on which runtimes differ")
    if any(x.shape[axis] != 1 for axis in as_ints(axes)):
        raise ValueError(f"cannot squeeze axes {as_ints(axes)} of shape {list(x.shape)}")
    return x.squeeze(as_ints(axes))


@helper
@inputs_since(13)
def Unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    rank = x.dim() + len(as_ints(axes))
    for axis in sorted(as_axis(axis, rank) for axis in as_ints(axes)):
        x = x.unsqueeze(axis)
    return x


@helper
def Transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return x.permute(list(range(x.dim()))[::-1] if perm is None else perm)


@helper
def Expand(x: Tensor, shape: Ints) -> Tensor:
    sizes = as_ints(shape)
    sizes = [1] * (x.dim() - len(sizes)) + sizes
    x = x.reshape([1] * (len(sizes) - x.dim()) + list(x.shape))
    return x.expand([-1 if size == 1 else size for size in sizes])


@helper
def Tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.repeat(as_ints(repeats))


@helper
def Concat(*xs: Tensor, axis: int) -> Tensor:
    return torch.cat(xs, axis)


@helper
@inputs_since(13)
def Split(
    x: Tensor, split: Ints | None = None, *, outputs: int, axis: int = 0, num_outputs: int = 0
) -> tuple[Tensor, ...]:
    if split is None:
        count, size = num_outputs or outputs, x.shape[axis]
        step = math.ceil(size / count)
        split = [min(step, max(size - i * step, 0)) for i in range(count)]
    return torch.split(x, as_ints(split), axis)


@helper
@with_unsigned
def DepthToSpace(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if pick({"DCR": True, "CRD": False}, mode):
        blocks = x.reshape(x.shape[0], blocksize**2, -1, *x.shape[2:])
        x = blocks.transpose(1, 2).flatten(1, 2)
    return torch.pixel_shuffle(x, blocksize)


@helper
@with_unsigned
def SpaceToDepth(x: Tensor, *, blocksize: int) -> Tensor:
    y = torch.pixel_unshuffle(x, blocksize)
    return y.reshape(*x.shape[:2], blocksize**2, *y.shape[2:]).transpose(1, 2).flatten(1, 2)


@helper
@with_unsigned
def Trilu(x: Tensor, k: Tensor | int | None = None, *, upper: int = 1) -> Tensor:
    diagonal = 0 if k is None else int(k)
    return x.triu(diagonal) if upper else x.tril(diagonal)


def padded(x: Tensor, axis: int, before: int, after: int, mode: str, value: Tensor) -> Tensor:
    """Pad one axis. A negative amount crops it, and does so first."""
    x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    before, after, size = max(before, 0), max(after, 0), x.shape[axis]
    if before == after == 0:
        return x
    if mode == "constant":
        ends = [value.expand(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in (before, after)]
        return torch.cat([ends[0], x, ends[1]], axis)
    index = torch.arange(-before, size + after, device=x.device)
    period = max(2 * size - 2, 1)
    sources = {
        "edge": index.clamp(0, size - 1),
        "wrap": index % size,
        "reflect": torch.minimum(index % period, -index % period),
    }
    return x.index_select(axis, pick(sources, mode))


@helper
@inputs_since(11)
def Pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    fill = torch.as_tensor(0 if value is None else value, dtype=x.dtype, device=x.device)
    amounts = as_ints(pads)
    half = len(amounts) // 2
    chosen = range(x.dim()) if axes is None else as_ints(axes)
    for axis, before, after in zip(chosen, amounts[:half], amounts[half:], strict=True):
        x = padded(x, as_axis(axis, x.dim()), before, after, mode, fill.reshape(()))
    return x


@helper
def CenterCropPad(x: Tensor, shape: Ints, *, axes: list[int] | None = None) -> Tensor:
    for axis, size in zip(axes or range(x.dim()), as_ints(shape), strict=True):
        change = size - x.shape[axis]
        before = int(change / 2)
        x = padded(x, as_axis(axis, x.dim()), before, change - before, "constant", x.new_zeros(()))
    return x
