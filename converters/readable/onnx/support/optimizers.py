"""Steps of optimizers. After the rate and the count come all the tensors of one kind, and so on."""

from collections.abc import Callable

from torch import Tensor

from .arguments import pick
from .core import helper

Tensors = tuple[Tensor, ...]


def update_each(update: Callable[..., Tensors], tensors: Tensors, kinds: int) -> Tensors:
    count = len(tensors) // kinds
    rows = [update(*tensors[i::count]) for i in range(count)]
    return tuple(tensor for kind in zip(*rows, strict=True) for tensor in kind)


@helper
def ai_onnx_preview_training_Momentum(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> Tensors:
    looks_ahead = pick({"standard": False, "nesterov": True}, mode)

    def update(x: Tensor, gradient: Tensor, momentum: Tensor) -> Tensors:
        gradient = gradient + norm_coefficient * x
        momentum = alpha * momentum + (beta if count > 0 else 1) * gradient
        return x - rate * (gradient + alpha * momentum if looks_ahead else momentum), momentum

    return update_each(update, tensors, 3)


@helper
def ai_onnx_preview_training_Adagrad(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> Tensors:
    rate = rate / (1 + int(count) * decay_factor)

    def update(x: Tensor, gradient: Tensor, squares: Tensor) -> Tensors:
        gradient = gradient + norm_coefficient * x
        squares = squares + gradient.square()
        return x - rate * gradient / (squares.sqrt() + epsilon), squares

    return update_each(update, tensors, 3)


@helper
def ai_onnx_preview_training_Adam(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> Tensors:
    if count > 0:
        rate = rate * (1 - beta ** int(count)) ** 0.5 / (1 - alpha ** int(count))

    def update(x: Tensor, gradient: Tensor, mean: Tensor, squares: Tensor) -> Tensors:
        gradient = gradient + norm_coefficient * x
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient.square()
        x = x - rate * mean / (squares.sqrt() + epsilon)
        return (1 - norm_coefficient_post) * x, mean, squares

    return update_each(update, tensors, 4)
