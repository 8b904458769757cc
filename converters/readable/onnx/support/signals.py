"""Fourier transforms, and the windows and filters for them. A last axis holds complex parts."""

import math

import torch
from torch import Tensor

from .arguments import as_axis, as_dtype, widened
from .core import helper


def as_signal(x: Tensor) -> Tensor:
    parts = widened(x).unbind(-1)
    return parts[0] if len(parts) == 1 else torch.complex(*parts)


@helper
def DFT(
    x: Tensor,
    length: Tensor | None = None,
    given_axis: Tensor | None = None,
    *,
    opset: int,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    """From opset 20 the axis is an input, and by default the last of the signal."""
    if opset >= 20:
        axis = -2 if given_axis is None else int(given_axis)
    transforms = [[torch.fft.fft, torch.fft.rfft], [torch.fft.ifft, torch.fft.irfft]]
    transform = transforms[bool(inverse)][bool(onesided)]
    y: Tensor = transform(
        as_signal(x), length if length is None else int(length), as_axis(axis, x.dim())
    )
    return (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y[..., None]).to(x.dtype)


@helper
def STFT(
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = as_signal(x if x.dim() == 3 else x[..., None])
    if window is not None:
        frames = signal.unfold(1, len(window), int(step)) * window
    else:
        frames = signal.unfold(1, x.shape[1] if length is None else int(length), int(step))
    if length is not None and int(length) != frames.shape[2]:
        raise ValueError(f"a window of {frames.shape[2]} does not fit frames of {int(length)}")
    y = torch.view_as_real(torch.fft.fft(frames)).to(x.dtype)
    return y[:, :, : frames.shape[2] // 2 + 1] if onesided else y


def cosine_window(size: Tensor, terms: list[float], periodic: int, dtype: int) -> Tensor:
    count = int(size)
    angles = torch.arange(count, device=size.device) * 2 * math.pi / (count - 1 + bool(periodic))
    waves = [term * torch.cos(k * angles) for k, term in enumerate(terms)]
    return torch.stack(waves).sum(0).to(as_dtype(dtype))


@helper
def HannWindow(size: Tensor, *, periodic: int = 1, output_datatype: int = 1) -> Tensor:
    return cosine_window(size, [0.5, -0.5], periodic, output_datatype)


@helper
def HammingWindow(size: Tensor, *, periodic: int = 1, output_datatype: int = 1) -> Tensor:
    return cosine_window(size, [25 / 46, -21 / 46], periodic, output_datatype)


@helper
def BlackmanWindow(size: Tensor, *, periodic: int = 1, output_datatype: int = 1) -> Tensor:
    return cosine_window(size, [0.42, -0.5, 0.08], periodic, output_datatype)


@helper
def MelWeightMatrix(
    filters: Tensor,
    length: Tensor,
    sample_rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    """Each filter is a triangle whose corners are whole bins, evenly spaced in mels."""
    low, high = (math.log1p(edge.item() / 700) for edge in (lowest, highest))
    count = int(filters) + 2
    hertz = [700 * math.expm1(low + i * (high - low) / count) for i in range(count)]
    corners = length.new_tensor([(int(length) + 1) * f // int(sample_rate) for f in hertz])
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = torch.arange(int(length) // 2 + 1, device=length.device)[:, None]
    slopes = torch.where(
        bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak)
    )
    return slopes.clamp(min=0).masked_fill(bins == peak, 1).to(as_dtype(output_datatype))
