"""Reductions, running sums and selections along axes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .arguments import Ints, as_axis, as_ints, computable, inputs_since, widened
from .core import helper


def reduced(
    function: Callable[[Tensor], Tensor], x: Tensor, axes: Ints | None, keepdims: int, noop: int
) -> Tensor:
    """Merge the axes into a last one, for `function` to remove."""
    chosen = sorted({as_axis(axis, x.dim()) for axis in as_ints([] if axes is None else axes)})
    if not chosen and not noop:
        chosen = list(range(x.dim()))
    kept = [axis for axis in range(x.dim()) if axis not in chosen]
    sizes = [x.shape[axis] for axis in kept] + [math.prod([x.shape[axis] for axis in chosen])]
    y = function(computable(x).permute(kept + chosen).reshape(sizes)).to(x.dtype)
    return y.reshape([1 if i in chosen else n for i, n in enumerate(x.shape)]) if keepdims else y


def extreme(x: Tensor, *, largest: bool) -> Tensor:
    """Of no elements, the result is the far end of the dtype's range."""
    if x.shape[-1] > 0:
        return x.amax(-1) if largest else x.amin(-1)
    if x.dtype == torch.bool:
        return x.new_full(x.shape[:-1], not largest)
    if x.is_floating_point():
        return x.new_full(x.shape[:-1], -math.inf if largest else math.inf)
    limits = torch.iinfo(x.dtype)
    return x.new_full(x.shape[:-1], limits.min if largest else limits.max)


def average(x: Tensor) -> Tensor:
    if x.is_floating_point():
        return x.mean(-1)
    return x.sum(-1).div(x.shape[-1], rounding_mode="trunc")


def as_real(x: Tensor) -> Tensor:
    return widened(x) if x.is_floating_point() else x.double()


@helper
@inputs_since(13)
def ReduceSum(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: x.sum(-1), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceMean(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(average, x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceProd(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: x.prod(-1), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceMax(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: extreme(x, largest=True), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceMin(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: extreme(x, largest=False), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceSumSquare(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: (x * x).sum(-1), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceL1(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: x.abs().sum(-1), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceL2(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(
        lambda x: torch.linalg.vector_norm(as_real(x), dim=-1),
        x,
        axes,
        keepdims,
        noop_with_empty_axes,
    )


@helper
@inputs_since(18)
def ReduceLogSum(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: as_real(x).sum(-1).log(), x, axes, keepdims, noop_with_empty_axes)


@helper
@inputs_since(18)
def ReduceLogSumExp(
    x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduced(lambda x: as_real(x).logsumexp(-1), x, axes, keepdims, noop_with_empty_axes)


@helper
def ArgMax(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - computable(x).flip(axis).argmax(axis, bool(keepdims))
    return computable(x).argmax(axis, bool(keepdims))


@helper
def ArgMin(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - computable(x).flip(axis).argmin(axis, bool(keepdims))
    return computable(x).argmin(axis, bool(keepdims))


def accumulated(
    function: Callable[[Tensor, int], Tensor],
    start: int,
    x: Tensor,
    axis: int,
    exclusive: int,
    reverse: int,
) -> Tensor:
    y = computable(x).flip(axis) if reverse else computable(x)
    if exclusive and x.shape[axis] > 0:
        first = torch.full_like(y.narrow(axis, 0, 1), start)
        y = torch.cat([first, y], axis).narrow(axis, 0, x.shape[axis])
    y = function(y, axis)
    return (y.flip(axis) if reverse else y).to(x.dtype)


@helper
def CumSum(x: Tensor, axis: Tensor | int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return accumulated(torch.cumsum, 0, x, int(axis), exclusive, reverse)


@helper
def CumProd(x: Tensor, axis: Tensor | int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return accumulated(torch.cumprod, 1, x, int(axis), exclusive, reverse)


@helper
@inputs_since(10)
def TopK(
    x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """A stable sort puts the lower index first among equals, as ONNX asks."""
    values, indices = torch.sort(computable(x), dim=axis, descending=bool(largest), stable=True)
    return values.narrow(axis, 0, int(k)).to(x.dtype), indices.narrow(axis, 0, int(k))
