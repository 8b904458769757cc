"""Readings of arguments that several families of operators share."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .core import Function, require

Ints = Tensor | list[int]


def inputs_since(opset: int) -> Callable[[Function], Function]:
    """Mark an operator whose inputs after the first were attributes until `opset`."""

    def mark(function: Function) -> Function:
        vars(function)["inputs_since"] = opset
        return function

    return mark


def as_ints(values: Ints) -> list[int]:
    return values.reshape(-1).tolist() if isinstance(values, Tensor) else list(values)


def as_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise IndexError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def as_dtype(code: torch.dtype | int) -> torch.dtype:
    names = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}
    names |= {9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16"}
    names |= {17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz"}
    names |= {24: "float8_e8m0fnu"}
    require(isinstance(code, torch.dtype) or code in names, f"dtype {code}")
    return code if isinstance(code, torch.dtype) else getattr(torch, names[code])


def split_annotation(text: str) -> tuple[str, list[int]]:
    """The dtype's name and the sizes in a type such as "f32[n, 3]". An unknown size becomes 0."""
    name, _, sizes = text.rstrip("]").partition("[")
    known = [] if sizes in ("", "...") else sizes.split(", ")
    return name, [int(size) if size.isdigit() else 0 for size in known]


def pick(choices: dict[Any, Any], key: object) -> Any:
    require(key in choices, repr(key))
    return choices[key]


def widened(x: Tensor) -> Tensor:
    """Return x in at least single precision."""
    return x if x.dtype == torch.float64 else x.float()


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """Shape a vector so that it broadcasts along one axis."""
    return x.reshape([-1] + [1] * (rank - as_axis(axis, rank) - 1))


def bordered(x: Tensor, before: list[int], after: list[int], value: float = 0) -> Tensor:
    """Pad the last axes."""
    amounts = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    return functional.pad(x, amounts, value=value) if any(amounts) else x


def computable(x: Tensor) -> Tensor:
    """PyTorch has little arithmetic for unsigned integers wider than a byte, so make them int64."""
    if x.dtype not in (torch.uint16, torch.uint32, torch.uint64):
        return x
    require(x.dtype != torch.uint64 or (x.long() >= 0).all(), "uint64 values from 2**63 up")
    return x.long()


def with_unsigned(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Pass the inputs through `computable`. The result is bool, or of the first input's dtype."""

    @functools.wraps(function)
    def call(*inputs: Any, **attributes: Any) -> Tensor:
        y = function(*(computable(x) if isinstance(x, Tensor) else x for x in inputs), **attributes)
        return y.to(inputs[0].dtype) if y.dtype == torch.int64 else y

    return call
