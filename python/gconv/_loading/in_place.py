"""Writes to a tensor that optimisers, hooks or other modules may hold."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn

from gconv._error import Code, Error
from gconv._model.snapshots import Snapshot


def is_writable(tensor: torch.Tensor) -> bool:
    """Whether it has room for any elements of its shape: it is not meta, lazy or expanded."""
    if tensor.is_meta or nn.parameter.is_lazy(tensor):
        return False
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() == 0 or not any(size > 1 and stride == 0 for size, stride in steps)


def require_usable(device: torch.device | None) -> None:
    """Raise unless `overwrite` can move a tensor there."""
    try:
        overwrite(torch.empty(0, device="cpu"), torch.empty(0, device="cpu"), device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise Error(Code.DEVICE, f"cannot use {device}: {error}") from error


def overwrite(target: torch.Tensor, source: torch.Tensor, device: torch.device | None) -> None:
    """Keep the target's object and dtype, and its device unless `device` names another."""
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        if device is not None:
            target.data = target.data.to(device)
        target.copy_(source)


@contextlib.contextmanager
def undone_on_failure(modules: Iterable[nn.Module], at_risk: Iterable[Any]) -> Iterator[None]:
    """If the block raises, restore the modules' members and the elements of the tensors at risk."""
    snapshot = Snapshot(modules)
    tensors = (each for each in at_risk if torch.is_tensor(each) and is_writable(each))
    backups = [(tensor, tensor.data, tensor.detach().to("cpu", copy=True)) for tensor in tensors]
    try:
        yield
    except BaseException:
        snapshot.restore()
        for tensor, data, elements in backups:
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = data.copy_(elements)
        raise
