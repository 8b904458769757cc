"""Tells a traced model that its tensors are on another device, to find branches on the device.

A `torch.device` cannot be watched, and the machine may lack the other device. So the tensors stay
where they are, and each device that the model hands back to torch is changed to the real one.
"""

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch

_TYPES = ("cpu", "cuda", "meta", "mps", "xpu")
READS = ("device", "get_device", *(f"is_{kind}" for kind in _TYPES))


def types_to_try(read: str, code: types.CodeType) -> set[str]:
    """Each costs a trace, so the rare types are tried only if the reading function names them."""
    named = (kind for kind in _TYPES if read == f"is_{kind}" or repr(kind) in repr(code.co_consts))
    return {"cpu", "cuda", *named}


def answer(read: str, kind: str) -> Any:
    """Return what one of `READS` gives for a tensor on that type of device."""
    device = torch.device(kind) if kind in ("cpu", "meta") else torch.device(kind, 0)
    answers = {"device": device, "get_device": -1 if device.index is None else device.index}
    return answers.get(read, read == f"is_{kind}")


@contextlib.contextmanager
def translated(kind: str | None, values: list[Any]) -> Iterator[None]:
    """In the block, torch takes a device of this type for the one that the values are on."""
    if kind is None:
        yield
        return
    devices = [value.device for value in values if torch.is_tensor(value)]
    real = max(devices, key=lambda each: each.type != "cpu", default=torch.device("cpu"))

    def translate(value: Any) -> Any:
        # A literal in the model's code is interned, and the `type` of a device is not.
        if type(value) is str and value.partition(":")[0] == kind and value is not sys.intern(kind):
            return real.type
        return real if type(value) is torch.device and value.type == kind else value

    def call(function: Any, args: Any, kwargs: Any) -> Any:
        return function(*map(translate, args), **{k: translate(v) for k, v in kwargs.items()})

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            return call(func, args, kwargs or {})

    ask, make = torch.is_autocast_enabled, torch.autocast.__init__

    def autocast(
        block: Any, device_type: str, dtype: Any = None, enabled: bool = True, *more: Any, **kw: Any
    ) -> None:
        dtype = dtype or (torch.get_autocast_dtype(device_type) if enabled else None)
        make(block, translate(device_type), dtype, enabled, *more, **kw)

    with (
        patch.object(torch, "is_autocast_enabled", lambda *args, **kwargs: call(ask, args, kwargs)),
        patch.object(torch.autocast, "__init__", autocast),
        Mode(),
    ):
        yield
