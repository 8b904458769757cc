"""Sequences, which are lists, and optionals, which are their value or else None."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .control import results_of
from .core import helper


@helper
def SequenceEmpty(*, dtype: torch.dtype | int = 1) -> list[Tensor]:
    return []


@helper
def SequenceConstruct(*xs: Tensor) -> list[Tensor]:
    return list(xs)


@helper
def SequenceAt(xs: list[Tensor], position: Tensor | int) -> Tensor:
    return xs[int(position)]


@helper
def SequenceLength(xs: list[Tensor]) -> Tensor:
    return torch.tensor(len(xs))


@helper
def SequenceInsert(xs: list[Tensor], x: Tensor, position: Tensor | None = None) -> list[Tensor]:
    index = len(xs) if position is None else int(position)
    return [*xs[:index], x, *xs[index:]]


@helper
def ConcatFromSequence(xs: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return torch.stack(xs, axis) if new_axis else torch.cat(xs, axis)


@helper
def SplitToSequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is None and not keepdims:
        return list(x.unbind(axis))
    return list(torch.split(x, 1 if split is None else split.tolist(), axis))


@helper
def SequenceErase(xs: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    rest = list(xs)
    del rest[-1 if position is None else int(position)]
    return rest


@helper
def SequenceMap(
    xs: list[Tensor], *others: Tensor | list[Tensor], body: Callable[..., Any], outputs: int
) -> tuple[list[Tensor], ...]:
    """An input that is no sequence goes whole to every call of the body."""
    columns = [other if isinstance(other, list) else [other] * len(xs) for other in others]
    rows = [results_of(body, *row) for row in zip(xs, *columns, strict=True)]
    return tuple([row[i] for row in rows] for i in range(outputs))


@helper
def Optional(x: Any = None, *, type: str = "") -> Any:
    return x


@helper
def OptionalHasElement(x: Any = None) -> Tensor:
    return torch.tensor(x is not None)


@helper
def OptionalGetElement(x: Any) -> Any:
    if x is None:
        raise ValueError("this optional is empty")
    return x
