"""Matches a call's arguments to the graph's inputs, and checks them as a session does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._onnx import precision
from gconv._storage import tensor_codec


@dataclass(frozen=True)
class Input:
    name: str
    value: int
    has_default: bool
    is_optional: bool
    is_sequence: bool
    dtype: torch.dtype | None  # Its own, or its elements'.
    shape: tuple[int | None, ...] | None


def describe(function: ir.Function) -> tuple[Input, ...]:
    defaulted = {weight.value for weight in function.body.weights}
    return tuple(_describe(function, value, value in defaulted) for value in function.body.inputs)


def _describe(function: ir.Function, value: ir.ValueId, has_default: bool) -> Input:
    name, declared = function.values[value].name, function.values[value].type
    if is_optional := declared.kind == ir.TypeKind.OPTIONAL:
        declared = declared.element[0]
    if is_sequence := declared.kind == ir.TypeKind.LIST:
        declared = declared.element[0]
    if declared.kind not in (ir.TypeKind.TENSOR, ir.TypeKind.UNKNOWN):
        raise Error(Code.UNSUPPORTED, f"input {name!r} has a type that PyTorch lacks")
    is_typed = declared.dtype != ir.DType.undefined
    dtype = tensor_codec.decode_dtype(declared.dtype) if is_typed else None
    sizes = (n if isinstance(n, int) and n >= 0 else None for n in declared.shape or ())
    # Runtimes do not hold the elements of a sequence to a shape.
    shape = None if declared.shape is None or is_sequence else tuple(sizes)
    return Input(name, int(value), has_default, is_optional, is_sequence, dtype, shape)


def bind(
    inputs: tuple[Input, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[tuple[Input, Any]]:
    """An input that has a default can be given only by name."""
    positional = [each.name for each in inputs if not each.has_default]
    if len(args) > len(positional):
        raise Error(Code.INVALID_INPUT, f"{len(args)} inputs were given, for {positional}")
    given = dict(zip(positional, args, strict=False))
    names = [each.name for each in inputs]
    for name, x in kwargs.items():
        if name in given:
            raise Error(Code.INVALID_INPUT, f"input {name!r} is given twice")
        if name not in names:
            raise Error(Code.INVALID_INPUT, f"there is no input {name!r}, only {positional}")
        given[name] = x
    for each in inputs:
        if given.get(each.name) is None and not (each.has_default or each.is_optional):
            raise Error(Code.INVALID_INPUT, f"input {each.name!r} is missing")
    return [(each, given[each.name]) for each in inputs if given.get(each.name) is not None]


def check(declared: Input, given: Any, float_dtype: torch.dtype | None) -> None:
    """`float_dtype` is the one that the module has been converted to, if it has."""
    place = f"input {declared.name!r}"
    if declared.is_sequence and not isinstance(given, list):
        raise Error(Code.INVALID_INPUT, f"{place} must be a list, not {type(given).__name__}")
    is_float = declared.dtype in precision.FLOATS
    dtype = float_dtype if is_float and float_dtype is not None else declared.dtype
    for x in given if declared.is_sequence else [given]:
        if not isinstance(x, torch.Tensor):
            raise Error(Code.INVALID_INPUT, f"{place} must be a tensor, not {type(x).__name__}")
        if dtype is not None and x.dtype != dtype and not (is_float and _is_from_autocast(x)):
            raise Error(Code.INVALID_INPUT, f"{place} must be {dtype}, not {x.dtype}")
        if declared.shape is not None and not _fits(x, declared.shape):
            wanted = ", ".join("?" if n is None else str(n) for n in declared.shape)
            message = f"{place} must have the shape [{wanted}], not {list(x.shape)}"
            raise Error(Code.INVALID_INPUT, message)


def _is_from_autocast(x: torch.Tensor) -> bool:
    kind = x.device.type
    is_enabled = not x.is_meta and torch.is_autocast_enabled(kind)
    return is_enabled and x.dtype == torch.get_autocast_dtype(kind)


def _fits(x: torch.Tensor, shape: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, x.shape, strict=False)
    return x.dim() == len(shape) and all(n is None or n == size for n, size in pairs)
