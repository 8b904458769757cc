"""What a loaded module checks in each call, though its graph has no node for that.

torch.compile can trace all that is here.
"""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from gconv._error import Code, Error
from gconv._storage import plain_data
from gconv._torch import nn_internals

# A module, the name of a child, and that child.
Child = tuple[nn.Module, str, nn.Module | None]


def _wrong_dtype(name: str, saved: object, actual: torch.dtype) -> Error:
    problem = f"{name} must be {saved}, as when the model was saved, but is {actual}"
    return Error(Code.INVALID_INPUT, f"{problem}. Convert it, or save the model with that dtype.")


def check_dtype(tensor: torch.Tensor, dtype: torch.dtype, name: str) -> None:
    if tensor.dtype != dtype:
        raise _wrong_dtype(name, dtype, tensor.dtype)


def check_kind(tensor: torch.Tensor, dtype: torch.dtype, name: str) -> None:
    """PyTorch's own functions tell the kinds of dtype apart, where no trace can see it."""
    if dtype.is_floating_point or dtype.is_complex:
        # These do not fix the exact dtype if the module is traced again.
        fits = tensor.is_complex() if dtype.is_complex else tensor.is_floating_point()
    else:
        is_integral = not (tensor.is_floating_point() or tensor.is_complex())
        fits = is_integral and (tensor.dtype == torch.bool) == (dtype == torch.bool)
    if not fits:
        raise _wrong_dtype(name, f"of the same kind as {dtype}", tensor.dtype)


def checked_weight(
    weight: Any, shape: tuple[int, ...] | None, dtype: torch.dtype | None, path: str
) -> Any:
    if not isinstance(weight, torch.Tensor) or (shape is not None and weight.shape != shape):
        problem = f"{path!r} is no longer a tensor of shape {list(shape or ())}, as the graph needs"
        raise Error(Code.UNSUPPORTED, f"{problem}. To change the model, load it with into=.")
    if dtype is not None:
        check_dtype(weight, dtype, path)
    return weight


def check_children(children: Iterable[Child]) -> None:
    """Find a child that was replaced in its parent's table, as layers are often swapped."""
    if torch.compiler.is_compiling():
        return
    for parent, name, child in children:
        if nn_internals.children(parent).get(name) is not child:
            problem = f"the child {name!r} was replaced, but the graph was traced with the old one"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. Put that back, or load the model with into=."
            )


def check_container(container: Any, saved: Any, path: str) -> None:
    if not plain_data.same(container, saved, operator.is_):
        problem = f"{path!r} has changed, but the graph was traced with what it held"
        raise Error(Code.UNSUPPORTED, f"{problem}. Put that back, or load the model with into=.")
