"""Operators that make a tensor from attributes or from sizes."""

import math

import torch
from torch import Tensor

from .arguments import Ints, as_axis, as_dtype, as_ints
from .core import helper


@helper
def Constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value is not None:
        return value
    if value_float is not None or value_floats is not None:
        return torch.tensor(value_floats if value_float is None else value_float, dtype=torch.float)
    return torch.tensor(value_ints if value_int is None else value_int, dtype=torch.int64)


@helper
def ConstantOfShape(shape: Ints, *, value: Tensor | None = None) -> Tensor:
    fill = torch.zeros((), dtype=torch.float32) if value is None else value.reshape(())
    return fill.expand(as_ints(shape)).clone()


@helper
def Range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """Each element is rounded once, which is as exact as any `stash_type` could make it."""
    first, last, step = start.item(), limit.item(), delta.item()
    if not start.is_floating_point():
        count = len(range(int(first), int(last), int(step)))
        return (torch.arange(count, device=start.device) * step + first).to(start.dtype)
    count = max(math.ceil((last - first) / step), 0)
    steps = torch.arange(count, dtype=torch.float64, device=start.device)
    return (steps * step + first).to(start.dtype)


@helper
def EyeLike(x: Tensor, *, dtype: torch.dtype | int | None = None, k: int = 0) -> Tensor:
    rows, columns = (torch.arange(size, device=x.device) for size in x.shape)
    return (rows[:, None] + k == columns).to(x.dtype if dtype is None else as_dtype(dtype))


@helper
def OneHot(
    indices: Tensor, depth: Tensor | int, values: Tensor, *, opset: int, axis: int = -1
) -> Tensor:
    indices, count = indices.long(), int(depth)
    if opset >= 11:
        indices = torch.where(indices < 0, indices + count, indices)
    hot = indices.unsqueeze(-1) == torch.arange(count, device=indices.device)
    return torch.where(hot, values[1], values[0]).movedim(-1, as_axis(axis, hot.dim()))


@helper
def Shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


@helper
def Size(x: Tensor) -> Tensor:
    return torch.tensor(x.numel(), dtype=torch.int64)
