"""Activation functions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import along, as_axis, pick, with_unsigned
from .core import helper


@helper
def Relu(x: Tensor) -> Tensor:
    return torch.relu(x)


@helper
def Sigmoid(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


@helper
def Tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


@helper
def HardSwish(x: Tensor) -> Tensor:
    return functional.hardswish(x)


@helper
def Mish(x: Tensor) -> Tensor:
    return functional.mish(x)


@helper
def Softplus(x: Tensor) -> Tensor:
    return torch.logaddexp(x, torch.zeros_like(x))


@helper
def Softsign(x: Tensor) -> Tensor:
    return x / (1 + x.abs())


@helper
def Swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * torch.sigmoid(alpha * x)


@helper
def Gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return functional.gelu(x, approximate=pick({"none": "none", "tanh": "tanh"}, approximate))


@helper
def LeakyRelu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


@helper
@with_unsigned
def PRelu(x: Tensor, slope: Tensor, *, opset: int) -> Tensor:
    if opset < 7 and slope.dim() == 1 and x.dim() > 1:
        slope = along(slope, 1, x.dim())
    return torch.where(x < 0, x * slope, x)


@helper
def ThresholdedRelu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return torch.where(x > alpha, x, 0)


@helper
def Elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


@helper
def Celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.celu(x, alpha)


@helper
def Selu(
    x: Tensor, *, opset: int, alpha: float | None = None, gamma: float | None = None
) -> Tensor:
    usual_alpha, usual_gamma = (1.6732632, 1.050701) if opset >= 6 else (1.6732, 1.0507)
    y = functional.elu(x, usual_alpha if alpha is None else alpha)
    return y * (usual_gamma if gamma is None else gamma)


@helper
def Shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    real = x if x.is_floating_point() else x.double()
    y = torch.where(real < -lambd, real + bias, torch.where(real > lambd, real - bias, 0))
    return y.to(x.dtype)


@helper
def HardSigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (alpha * x + beta).clamp(0, 1)


def over_axis(
    function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int | None, opset: int
) -> Tensor:
    """Before opset 13, `axis` stands for itself and all the later axes, taken as one."""
    if opset >= 13:
        return function(x, -1 if axis is None else axis)
    axis = as_axis(1 if axis is None else axis, x.dim())
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1).reshape(x.shape)


@helper
def Softmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    return over_axis(torch.softmax, x, axis, opset)


@helper
def LogSoftmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    return over_axis(torch.log_softmax, x, axis, opset)


@helper
def Hardmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
    def first_largest(x: Tensor, axis: int) -> Tensor:
        return torch.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)

    return over_axis(first_largest, x, axis, opset)
