"""Slices, gathers, scatters and other choices of elements."""

import math

import torch
from torch import Tensor

from .arguments import Ints, along, as_axis, as_ints, computable, inputs_since, pick, with_unsigned
from .core import helper


def from_start(indices: Tensor, size: int) -> Tensor:
    """A negative index counts from the end."""
    return torch.where(indices < 0, indices + size, indices).long()


@helper
@inputs_since(10)
def Slice(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    count = len(as_ints(starts))
    chosen = range(count) if axes is None else as_ints(axes)
    strides = [1] * count if steps is None else as_ints(steps)
    for start, end, axis, step in zip(as_ints(starts), as_ints(ends), chosen, strides, strict=True):
        size = x.shape[axis]
        start, end = (i + size if i < 0 else i for i in (start, end))
        if step < 0:
            x = computable(x).flip(axis).to(x.dtype)
            start, end = size - 1 - max(start, 0), size - 1 - end
        start, end = (min(max(i, 0), size) for i in (start, end))
        part = slice(start, end, min(abs(step), size + 1))
        x = x[(slice(None),) * as_axis(axis, x.dim()) + (part,)]
    return x


@helper
@with_unsigned
def Gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = as_axis(axis, x.dim())
    y = x.index_select(axis, from_start(indices, x.shape[axis]).reshape(-1))
    return y.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


@helper
@with_unsigned
def GatherElements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, from_start(indices, x.shape[axis]))


@helper
def GatherND(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        torch.arange(size, device=x.device).reshape([-1] + [1] * (indices.dim() - 2 - axis))
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batches, *indices.unbind(-1))]


@helper
@with_unsigned
def ScatterElements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    indices = from_start(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    names = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return x.scatter_reduce(axis, indices, updates, pick(names, reduction))


@helper
def Scatter(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Tensor:
    return ScatterElements(x, indices, updates, axis=axis)


@helper
def ScatterND(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    outer, inner = x.shape[: indices.shape[-1]], math.prod(x.shape[indices.shape[-1] :])
    positions = torch.arange(math.prod(outer), device=x.device).reshape(outer)
    rows = GatherND(positions, indices).reshape(-1, 1).expand(-1, inner)
    table = x.reshape(math.prod(outer), inner)
    y = ScatterElements(table, rows, updates.reshape(rows.shape), reduction=reduction)
    return y.reshape(x.shape)


@helper
def NonZero(x: Tensor) -> Tensor:
    return computable(x).nonzero().T


@helper
def Compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = condition.nonzero().flatten()
    return x.flatten()[chosen] if axis is None else x.index_select(axis, chosen)


@helper
@with_unsigned
def ReverseSequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    times = along(torch.arange(x.shape[time_axis], device=x.device), time_axis, x.dim())
    ends = along(lengths, batch_axis, x.dim())
    return x.gather(time_axis, torch.where(times < ends, ends - 1 - times, times).expand_as(x))


@helper
def Unique(
    x: Tensor, *, axis: int | None = None, sorted: int = 1
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the distinct items, where each is first, which each item is, and their counts."""
    _, inverse, counts = torch.unique(
        computable(x.detach()), return_inverse=True, return_counts=True, dim=axis
    )
    inverse = inverse.flatten()
    first = inverse.argsort(stable=True)[counts.cumsum(0) - counts]
    if not sorted:
        first, order = first.sort()
        inverse, counts = order.argsort()[inverse], counts[order]
    y = x.flatten()[first] if axis is None else x.index_select(axis, first)
    return y, first, inverse, counts
