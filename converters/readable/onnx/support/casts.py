"""Changes of dtype."""

import torch
from torch import Tensor

from .arguments import as_dtype, pick, widened
from .core import helper


def as_power_of_two(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    """A float8_e8m0fnu is just a biased exponent, of which the last stands for NaN."""
    fraction, exponent = torch.frexp(x)
    rounds_up = pick({"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": 0}, round_mode)
    code: Tensor = exponent + 126 + rounds_up
    code = code.masked_fill(x == 0, -1).masked_fill(x.isinf(), 255)
    code = code.clamp(0, 254) if saturate else code.masked_fill((code < 0) | (code > 254), 255)
    return code.masked_fill(x.isnan(), 255).to(torch.uint8).view(torch.float8_e8m0fnu)


def converted(x: Tensor, dtype: torch.dtype, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two arguments bear only on 8-bit floats."""
    if dtype.itemsize > 1 or not dtype.is_floating_point or dtype == x.dtype:
        return x.to(dtype)
    x = widened(x)
    if dtype == torch.float8_e8m0fnu:
        return as_power_of_two(x, saturate, round_mode)
    if saturate:
        x = x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    elif dtype == torch.float8_e4m3fn:
        # Some versions of PyTorch saturate this dtype unasked. Up to 464 rounds to its largest.
        x = x.masked_fill(x.abs() > 464, torch.nan)
    return x.to(dtype)


@helper
def Cast(x: Tensor, *, to: torch.dtype | int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, as_dtype(to), saturate, round_mode)


@helper
def CastLike(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, like.dtype, saturate, round_mode)


@helper
def BitCast(x: Tensor, *, to: torch.dtype | int) -> Tensor:
    if as_dtype(to).itemsize != x.element_size():
        raise ValueError(f"{x.dtype} and {as_dtype(to)} differ in width")
    return x.view(as_dtype(to))
