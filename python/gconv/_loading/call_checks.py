"""What a loaded module checks in each call, though its graph has no node for that.

torch.compile can trace all that is here.
"""

import operator
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._storage import plain_data
from gconv._torch import nn_internals

# A module, the name of a member, that member's path, and what the trace saw of it.
Member = tuple[nn.Module, str, str, Any]
# A module and a name for each place of one parameter, by that place's path.
Tie = dict[str, tuple[nn.Module, str]]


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


def member(module: nn.Module, name: str) -> Any:
    """What the original's code would get for this name."""
    value = getattr(module, name, ir.ABSENT)
    if name == "forward":
        return getattr(value, "__func__", value)
    # A parameter that was None is loaded as a plain attribute, which would hide a new one.
    return getattr(module, nn_internals.PARAMETERS).get(name) if value is None else value


def check_module(members: list[Member], ties: list[Tie]) -> None:
    """Find the changes that bypass `__setattr__`: those made in place, or in a `__dict__`."""
    if nn_internals.global_hooks():
        problem = "a global module hook would not run for the modules inside the graph"
        raise Error(Code.UNSUPPORTED, f"{problem}. Remove it, or load the model with into=.")
    for module, name, path, saved in members:
        now = member(module, name)
        if now is not saved and not _is_as_traced(name, now, saved):
            raise _changed(path)
    for tie in ties:
        first, *others = [getattr(module, name, None) for module, name in tie.values()]
        # A move to the meta device undoes ties.
        if any(other is not first for other in others) and not getattr(first, "is_meta", False):
            raise _changed(" or ".join(tie))


def _is_as_traced(name: str, now: Any, saved: Any) -> bool:
    if name in (nn_internals.PARAMETERS, nn_internals.BUFFERS):
        return all(key in saved for key in now)  # A parametrisation takes its tensor out.
    return plain_data.same(now.shape if torch.is_tensor(now) else now, saved, operator.is_)


def _changed(path: str) -> Error:
    problem = f"{path!r} has changed, but the graph was traced with what it held"
    return Error(Code.UNSUPPORTED, f"{problem}. Put that back, or load the model with into=.")
