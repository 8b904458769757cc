"""Arithmetic, comparisons and logic."""

import functools

import torch
from torch import Tensor

from .arguments import inputs_since, pick, with_unsigned
from .core import helper


@helper
@with_unsigned
def Abs(x: Tensor) -> Tensor:
    return torch.abs(x)


@helper
def Acos(x: Tensor) -> Tensor:
    return torch.acos(x)


@helper
def Acosh(x: Tensor) -> Tensor:
    return torch.acosh(x)


@helper
def Asin(x: Tensor) -> Tensor:
    return torch.asin(x)


@helper
def Asinh(x: Tensor) -> Tensor:
    return torch.asinh(x)


@helper
def Atan(x: Tensor) -> Tensor:
    return torch.atan(x)


@helper
def Atanh(x: Tensor) -> Tensor:
    return torch.atanh(x)


@helper
@with_unsigned
def BitwiseNot(x: Tensor) -> Tensor:
    return torch.bitwise_not(x)


@helper
def Ceil(x: Tensor) -> Tensor:
    return torch.ceil(x)


@helper
def Cos(x: Tensor) -> Tensor:
    return torch.cos(x)


@helper
def Cosh(x: Tensor) -> Tensor:
    return torch.cosh(x)


@helper
def Exp(x: Tensor) -> Tensor:
    return torch.exp(x)


@helper
def Floor(x: Tensor) -> Tensor:
    return torch.floor(x)


@helper
def IsNaN(x: Tensor) -> Tensor:
    return torch.isnan(x)


@helper
def Log(x: Tensor) -> Tensor:
    return torch.log(x)


@helper
def Neg(x: Tensor) -> Tensor:
    return torch.neg(x)


@helper
def Not(x: Tensor) -> Tensor:
    return torch.logical_not(x)


@helper
def Reciprocal(x: Tensor) -> Tensor:
    return torch.reciprocal(x)


@helper
def Round(x: Tensor) -> Tensor:
    return torch.round(x)


@helper
def Sin(x: Tensor) -> Tensor:
    return torch.sin(x)


@helper
def Sinh(x: Tensor) -> Tensor:
    return torch.sinh(x)


@helper
def Sqrt(x: Tensor) -> Tensor:
    return torch.sqrt(x)


@helper
def Tan(x: Tensor) -> Tensor:
    return torch.tan(x)


@helper
def Erf(x: Tensor) -> Tensor:
    return torch.erf(x).to(x.dtype)


@helper
@with_unsigned
def Sign(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, x.sign())


@helper
def IsInf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@helper
@with_unsigned
def Add(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@helper
@with_unsigned
def Sub(a: Tensor, b: Tensor) -> Tensor:
    return a - b


@helper
@with_unsigned
def Mul(a: Tensor, b: Tensor) -> Tensor:
    return a * b


@helper
def Equal(a: Tensor, b: Tensor) -> Tensor:
    return a == b


@helper
@with_unsigned
def Greater(a: Tensor, b: Tensor) -> Tensor:
    return a > b


@helper
@with_unsigned
def GreaterOrEqual(a: Tensor, b: Tensor) -> Tensor:
    return a >= b


@helper
@with_unsigned
def Less(a: Tensor, b: Tensor) -> Tensor:
    return a < b


@helper
@with_unsigned
def LessOrEqual(a: Tensor, b: Tensor) -> Tensor:
    return a <= b


@helper
def And(a: Tensor, b: Tensor) -> Tensor:
    return a & b


@helper
def Or(a: Tensor, b: Tensor) -> Tensor:
    return a | b


@helper
def Xor(a: Tensor, b: Tensor) -> Tensor:
    return a ^ b


@helper
@with_unsigned
def BitwiseAnd(a: Tensor, b: Tensor) -> Tensor:
    return a & b


@helper
@with_unsigned
def BitwiseOr(a: Tensor, b: Tensor) -> Tensor:
    return a | b


@helper
@with_unsigned
def BitwiseXor(a: Tensor, b: Tensor) -> Tensor:
    return a ^ b


@helper
@with_unsigned
def Div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@helper
@with_unsigned
def Mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return torch.fmod(a, b) if fmod else torch.remainder(a, b)


@helper
def Pow(x: Tensor, exponent: Tensor) -> Tensor:
    if x.dtype == exponent.dtype and x.is_floating_point():
        return torch.pow(x, exponent)
    if x.is_floating_point() or exponent.is_floating_point() or (exponent.long() < 0).any():
        return torch.pow(x.double(), exponent.double()).to(x.dtype)
    return torch.pow(x.long(), exponent.long()).to(x.dtype)


@helper
@with_unsigned
def BitShift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    return x << amount if pick({"LEFT": True, "RIGHT": False}, direction) else x >> amount


@helper
@with_unsigned
def Max(*xs: Tensor) -> Tensor:
    return functools.reduce(torch.maximum, xs)


@helper
@with_unsigned
def Min(*xs: Tensor) -> Tensor:
    return functools.reduce(torch.minimum, xs)


@helper
def Sum(*xs: Tensor) -> Tensor:
    return functools.reduce(torch.add, xs)


@helper
def Mean(*xs: Tensor) -> Tensor:
    return functools.reduce(torch.add, xs) / len(xs)


@helper
def Where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(condition, a, b)


@helper
@inputs_since(11)
@with_unsigned
def Clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    limits = torch.finfo(x.dtype) if x.is_floating_point() else torch.iinfo(x.dtype)
    low = torch.as_tensor(limits.min if min is None else min, dtype=x.dtype, device=x.device)
    high = torch.as_tensor(limits.max if max is None else max, dtype=x.dtype, device=x.device)
    return torch.clamp(x, low.reshape(()), high.reshape(()))
