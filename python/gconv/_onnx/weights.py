"""Places initializers in a tree of modules, by the parts of their names, and finds them again."""

from __future__ import annotations

import keyword
import re
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import nn

from gconv._error import Code, Error
from gconv._model import module_state
from gconv._torch import nn_internals

_MAX_DEPTH = 32
# torch.fx writes names into the code that it generates, so they keep no quotes or the like.
_UNSAFE = re.compile(r"[^\w:/-]", re.ASCII)
_ONLY_WEIGHTS = "a child of a loaded ONNX model only holds weights, and is never called"


@dataclass(frozen=True)
class Weight:
    tensor: int  # Its TensorId.
    route: tuple[str, ...]
    dtype: torch.dtype  # In the file.
    shape: tuple[int, ...]

    @property
    def path(self) -> str:
        return ".".join(self.route)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise Error(Code.UNSUPPORTED, f"{_ONLY_WEIGHTS}. Call, hook or wrap the whole model.")


class Group(nn.Module):
    """The weights whose names start alike."""

    def __getitem__(self, index: int) -> Any:
        return getattr(self, str(index))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "forward":
            _refuse()
        super().__setattr__(name, value)

    forward = _refuse
    register_backward_hook = _refuse
    register_forward_hook = _refuse
    register_forward_pre_hook = _refuse
    register_full_backward_hook = _refuse
    register_full_backward_pre_hook = _refuse


def routes(names: list[str]) -> list[tuple[str, ...]]:
    """Give each name a place of its own. Those that need no change have the first choice."""
    given = [tuple(name.split(".", _MAX_DEPTH)) for name in names]
    wanted = [tuple(map(_legal, parts)) for parts in given]
    taken = {route[:length] for route in wanted for length in range(1, len(route))}
    for i in sorted(range(len(names)), key=lambda i: wanted[i] != given[i]):
        *parents, name = wanted[i]
        count = 0
        while wanted[i] in taken:
            count += 1
            wanted[i] = (*parents, f"{name}_{count}")
        taken.add(wanted[i])
    return wanted


def _legal(part: str) -> str:
    name = _UNSAFE.sub("_", part)
    if name.startswith(("__", module_state.INFO_ATTRIBUTE)):
        return f"w{name}"
    is_taken = hasattr(Group, name) or name in nn_internals.MODULE_INTERNALS
    return f"{name}_" if not name or is_taken or keyword.iskeyword(name) else name


def put(root: nn.Module, weight: Weight, tensor: torch.Tensor) -> None:
    owner = root
    for name in weight.route[:-1]:
        if not hasattr(owner, name):
            owner.add_module(name, Group())
        owner = getattr(owner, name)
    if isinstance(tensor, nn.Parameter):
        owner.register_parameter(weight.route[-1], tensor)
    else:
        owner.register_buffer(weight.route[-1], tensor)


def get(root: nn.Module, weight: Weight) -> torch.Tensor:
    owner: Any = root
    for name in weight.route[:-1]:
        owner = getattr(owner, name, None)
        if not isinstance(owner, Group):
            problem = f"{name!r}, which held {weight.path!r}, has been replaced or removed"
            remedy = "Assign to its parameters instead."
            raise Error(Code.UNSUPPORTED, f"{problem}, but {_ONLY_WEIGHTS}. {remedy}")
    tensor = getattr(owner, weight.route[-1], None)
    if not isinstance(tensor, torch.Tensor):
        raise Error(Code.INVALID_INPUT, f"the graph needs {weight.path!r}, which is not a tensor")
    return tensor
