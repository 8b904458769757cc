"""Writes to a tensor that optimisers, hooks or other modules may hold."""

import torch
from torch import nn


def is_writable(target: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether `overwrite` can give the target the source's elements."""
    if target.is_meta or nn.parameter.is_lazy(target) or target.shape != source.shape:
        return False
    steps = zip(target.shape, target.stride(), strict=True)
    expanded = any(size > 1 and stride == 0 for size, stride in steps)
    return not expanded or torch.equal(target, source.to(target))


def overwrite(target: torch.Tensor, source: torch.Tensor, device: torch.device | None) -> None:
    """Keep the target's object and dtype, and its device unless `device` names another."""
    once = tuple(slice(None if stride else 1) for stride in target.stride())
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        if device is not None:
            target.data = target.data.to(device)
        target[once].copy_(source[once])
