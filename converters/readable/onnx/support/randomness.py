"""Operators that draw random numbers. They have ONNX's distributions, and PyTorch's streams."""

import functools

import torch
from torch import Tensor

from .arguments import as_dtype, inputs_since, widened
from .core import helper


@functools.cache
def generator_for(seed: float | None, device: torch.device) -> torch.Generator | None:
    """A seed starts a stream that later calls go on with. Without one, PyTorch's own is used."""
    return None if seed is None else torch.Generator(device).manual_seed(hash(seed))


def uniform_like(x: Tensor, seed: float | None) -> Tensor:
    return torch.empty_like(widened(x)).uniform_(generator=generator_for(seed, x.device))


@helper
def RandomUniformLike(
    x: Tensor,
    *,
    dtype: torch.dtype | int = 0,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    y = torch.empty_like(x, dtype=as_dtype(dtype or x.dtype))
    return y.uniform_(low, high, generator=generator_for(seed, x.device))


@helper
def RandomUniform(
    *,
    shape: list[int],
    dtype: torch.dtype | int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return RandomUniformLike(torch.empty(shape), dtype=dtype, low=low, high=high, seed=seed)


@helper
def RandomNormalLike(
    x: Tensor,
    *,
    dtype: torch.dtype | int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    y = torch.empty_like(x, dtype=as_dtype(dtype or x.dtype))
    return y.normal_(mean, scale, generator=generator_for(seed, x.device))


@helper
def RandomNormal(
    *,
    shape: list[int],
    dtype: torch.dtype | int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return RandomNormalLike(torch.empty(shape), dtype=dtype, mean=mean, scale=scale, seed=seed)


@helper
def Bernoulli(x: Tensor, *, dtype: torch.dtype | int = 0, seed: float | None = None) -> Tensor:
    return (uniform_like(x, seed) < x).to(as_dtype(dtype or x.dtype))


@helper
def Multinomial(
    x: Tensor, *, dtype: torch.dtype | int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    chances, generator = widened(x).softmax(1), generator_for(seed, x.device)
    y = torch.multinomial(chances, sample_size, replacement=True, generator=generator)
    return y.to(as_dtype(dtype))


@helper
@inputs_since(12)
def Dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    opset: int,
    seed: int | None = None,
    is_test: int = 0,
) -> tuple[Tensor, Tensor]:
    """The graph says whether this is training, and the module's own flag plays no part."""
    mask_dtype = torch.bool if opset >= 10 else x.dtype
    training = not is_test if opset < 7 else training_mode is not None and bool(training_mode)
    if not training:
        return x, torch.ones_like(x, dtype=mask_dtype)
    share = torch.as_tensor(0.5 if ratio is None else ratio).item()
    kept = uniform_like(x, seed) >= share
    return (widened(x) * kept / (1 - share)).to(x.dtype), kept.to(mask_dtype)
