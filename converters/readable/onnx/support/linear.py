"""Matrix products and determinants."""

import torch
from torch import Tensor

from .arguments import widened, with_unsigned
from .core import helper


@helper
@with_unsigned
def MatMul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@helper
@with_unsigned
def Gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Tensor:
    y = (a.T if transA else a) @ (b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else beta * c)
    return y.to(a.dtype)


@helper
@with_unsigned
def Einsum(*xs: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation.replace(" ", ""), *xs).to(xs[0].dtype)


@helper
def Det(x: Tensor) -> Tensor:
    return torch.det(widened(x)).to(x.dtype)
