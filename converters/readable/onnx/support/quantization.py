"""Quantization, and products of quantized tensors."""

import math
from typing import Any

import torch
from torch import Tensor

from .arguments import along, as_dtype, pick, split_annotation, widened
from .casts import converted
from .core import Packed, helper
from .windows import Conv


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Shape a scale or a zero point, for the tensor, an axis or blocks, to broadcast against x."""
    if parameter.numel() == 1:
        return parameter.reshape(())
    if block_size:
        return parameter.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return along(parameter, axis, x.dim())


def quantized(steps: Tensor, zero: Tensor, dtype: torch.dtype, saturate: int = 1) -> Tensor:
    if dtype.is_floating_point:
        return converted(steps + zero.float(), dtype, saturate)
    limits = torch.iinfo(dtype)
    return (steps.round() + zero.float()).clamp(limits.min, limits.max).to(dtype)


@helper
def QuantizeLinear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: torch.dtype | int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = as_dtype(output_dtype or (torch.uint8 if zero is None else zero.dtype))
    divides = scale.is_floating_point() and scale.element_size() > 1
    working = as_dtype(precision or (scale.dtype if divides else torch.float32))
    steps = widened(x.to(working) / spread(scale.to(working), x, axis, block_size))
    offset = steps.new_zeros(()) if zero is None else spread(zero.float(), x, axis, block_size)
    return quantized(steps, offset, dtype, saturate)


def unpacked_bits(data: Tensor, bits: int) -> Tensor:
    """Split bytes into a row of narrower numbers, lowest bits first."""
    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=data.device)
    return (data[..., None] >> shifts).bitwise_and(2**bits - 1).flatten()


def dequantizable(x: Tensor | Packed) -> Tensor:
    if isinstance(x, Tensor):
        return x.float()
    name, shape = split_annotation(x.annotation)
    floats = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    meanings = {
        "u2": [0, 1, 2, 3],
        "i2": [0, 1, -2, -1],
        "u4": [*range(16)],
        "i4": [*range(8), *range(-8, 0)],
        "f4e2m1": [*floats, *(-number for number in floats)],
    }
    data = x.get_buffer("data")
    table = torch.tensor(pick(meanings, name), dtype=torch.float32, device=data.device)
    codes = unpacked_bits(data, int(name[1]))[: math.prod(shape)]
    return table[codes.int()].reshape(shape)


@helper
def DequantizeLinear(
    x: Tensor | Packed,
    scale: Tensor,
    zero: Tensor | Packed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: torch.dtype | int = 0,
) -> Tensor:
    y = dequantizable(x)
    if zero is not None:
        y = y - spread(dequantizable(zero), y, axis, block_size)
    y = y * spread(scale.float(), y, axis, block_size)
    return y.to(as_dtype(output_dtype or scale.dtype))


@helper
def DynamicQuantizeLinear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = torch.cat([x.flatten(), x.new_zeros(1)]).aminmax()
    scale = torch.where(high > low, (high - low) / 255, 1)
    zero = (-low / scale).round().to(torch.uint8)
    return quantized(x / scale, zero, torch.uint8), scale, zero


def less_zero(x: Tensor, zero: Tensor | None) -> Tensor:
    """Doubles hold sums of these products exactly, and unlike integers multiply on any device."""
    return x.double() if zero is None else x.double() - zero.double()


def by_row(parameter: Tensor) -> Tensor:
    return parameter[:, None] if parameter.dim() == 1 and len(parameter) > 1 else parameter


@helper
def MatMulInteger(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero = None if a_zero is None else by_row(a_zero)
    return (less_zero(a, a_zero) @ less_zero(b, b_zero)).long().int()


@helper
def QLinearMatMul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    sums = less_zero(a, by_row(a_zero)) @ less_zero(b, b_zero)
    gain = by_row(a_scale.float()) * b_scale.float() / by_row(scale.float())
    return quantized(sums.float() * gain, by_row(zero), zero.dtype)


@helper
def ConvInteger(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    weight_zero = None if weight_zero is None else spread(weight_zero, weight, 0)
    y = Conv(less_zero(x, x_zero), less_zero(weight, weight_zero), **attributes)
    return y.round().long().int()


@helper
def QLinearConv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    sums = ConvInteger(x, weight, x_zero, weight_zero, **attributes)
    if bias is not None:
        sums = sums + along(bias, 1, x.dim())
    return quantized(sums * spread(x_scale * weight_scale / scale, sums, 1), zero, zero.dtype)
