"""Finds the helper in `support` that computes an operator, and what it takes."""

import functools
import importlib
import inspect
import pkgutil
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gconv import _ir as ir
from gconv._onnx import support
from gconv._onnx.support import core

ONNX_DOMAIN = "onnx"


@dataclass(frozen=True)
class Helper:
    function: Callable[..., Any]
    context: dict[str, int]  # Its keywords that are no attributes.
    lists: tuple[int, ...]  # The positions of the inputs that it takes as lists of integers.
    numbers: tuple[int, ...]  # And of those that it takes as integers.


@functools.cache
def _helpers() -> dict[str, tuple[Callable[..., Any], inspect.Signature]]:
    for module in pkgutil.iter_modules(support.__path__):
        # The loaders read the weights files of readable code.
        if not module.name.endswith("_loader"):
            importlib.import_module(f"{support.__name__}.{module.name}")
    return core.HELPERS


def find(node: ir.Node, opset: int, attributes: list[str]) -> Helper:
    """Raise NotImplementedError unless there is a helper that takes such a call."""
    op = node.op
    name = op.name if op.domain == ONNX_DOMAIN else f"{op.domain}.{op.name}".replace(".", "_")
    core.require(name in _helpers(), "this operator")
    function, signature = _helpers()[name]
    context = {"opset": opset, "outputs": len(node.outputs)}
    core.require(context.keys().isdisjoint(attributes), f"the attributes {attributes}")
    context = {key: value for key, value in context.items() if key in signature.parameters}
    try:
        signature.bind(*node.inputs, **dict.fromkeys(attributes), **context)
    except TypeError as error:
        raise NotImplementedError(str(error)) from None
    core.check_form(function, opset, len(node.inputs), attributes)
    return Helper(function, context, _taking(list[int], signature), _taking(int, signature))


def _taking(kind: object, signature: inspect.Signature) -> tuple[int, ...]:
    return tuple(
        position
        for position, each in enumerate(signature.parameters.values())
        if each.kind == each.POSITIONAL_OR_KEYWORD and kind in typing.get_args(each.annotation)
    )


def annotation(dtype: ir.DType, shape: Sequence[int | str | None] | None) -> str:
    """A tensor's type as helpers read it, such as "f32[?, 3]"."""
    name = "f4e2m1" if dtype == ir.DType.packed_float4 else dtype.name.removeprefix("packed_")
    name = name.replace("float", "f").replace("uint", "u").replace("int", "i")
    sizes = (str(size) if isinstance(size, int) else "?" for size in shape or ())
    return f"{name}[{', '.join(sizes)}]"
