"""Recurrent layers, a step at a time."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import pick
from .core import helper, require

Activation = Callable[[Tensor], Tensor]


def activations_of(names: list[str], alphas: list[float], betas: list[float]) -> list[Activation]:
    """Each function takes the next alpha and beta if it has any use for them."""
    functions = {
        "relu": (torch.relu, {}),
        "tanh": (torch.tanh, {}),
        "sigmoid": (torch.sigmoid, {}),
        "softsign": (functional.softsign, {}),
        "softplus": (functional.softplus, {}),
        "elu": (lambda x, a: functional.elu(x, a), {"a": 1.0}),
        "leakyrelu": (lambda x, a: functional.leaky_relu(x, a), {"a": 0.01}),
        "thresholdedrelu": (lambda x, a: torch.where(x > a, x, 0), {"a": 1.0}),
        "affine": (lambda x, a, b: a * x + b, {"a": 1.0, "b": 0.0}),
        "scaledtanh": (lambda x, a, b: a * torch.tanh(b * x), {"a": 1.0, "b": 1.0}),
        "hardsigmoid": (lambda x, a, b: (a * x + b).clamp(0, 1), {"a": 0.2, "b": 0.5}),
    }
    given = {"a": iter(alphas), "b": iter(betas)}
    activations: list[Activation] = []
    for name in names:
        function, defaults = pick(functions, name.lower())
        values = {key: next(given[key], value) for key, value in defaults.items()}
        activations.append(functools.partial(function, **values))
    return activations


class Recurrence:
    """What the recurrent layers share. A `side` is the index of a direction in the weights."""

    def __init__(
        self,
        w: Tensor,
        bias: Tensor | None,
        usual_activations: list[str],
        *,
        direction: str = "forward",
        layout: int = 0,
        clip: float | None = None,
        activations: list[str] | None = None,
        activation_alpha: list[float] | None = None,
        activation_beta: list[float] | None = None,
        hidden_size: int = 0,
        **others: Any,
    ) -> None:
        require(not others, f"the attributes {list(others)}")
        steps = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
        self.steps: list[int] = pick(steps, direction)
        self.w, self.layout, self.clip = w, layout, clip
        bias = w.new_zeros(len(w), 2 * w.shape[1]) if bias is None else bias
        self.w_bias, self.r_bias = bias.chunk(2, 1)
        names, count = activations or usual_activations * 2, len(usual_activations)
        functions = activations_of(names, activation_alpha or [], activation_beta or [])
        self.activations = [functions[:count], functions[count:]]

    def gate(self, side: int, which: int, x: Tensor) -> Tensor:
        x = x if self.clip is None else x.clamp(-self.clip, self.clip)
        return self.activations[side][which](x)

    def run(
        self,
        cell: Callable[..., list[Tensor]],
        x: Tensor,
        lengths: Tensor | None,
        given: list[Tensor | None],
        size: int,
    ) -> tuple[Tensor, ...]:
        """Return every hidden state, then the last of each kind. Past a row's length is zero."""
        x = x.transpose(0, self.layout)
        zeros = x.new_zeros(len(self.steps), x.shape[1], size)
        initial = [zeros if state is None else state.transpose(0, self.layout) for state in given]
        ends = torch.tensor(len(x), device=x.device) if lengths is None else lengths[:, None]
        sides, finals = [], []
        for side, step in enumerate(self.steps):
            states = [state[side] for state in initial]
            fed = functional.linear(x, self.w[side], self.w_bias[side]).unbind()
            rows = []
            for t in range(len(x))[::step]:
                pairs = zip(cell(side, fed[t], *states), states, strict=True)
                states = [torch.where(t < ends, new, old) for new, old in pairs]
                rows.append(torch.where(t < ends, states[0], 0))
            sides.append(torch.stack(rows[::step]) if rows else zeros[:0])
            finals.append([torch.where(ends > 0, state, 0) for state in states])
        y = torch.stack(sides, 1).movedim(2, 0 if self.layout else 2)
        return (y, *(torch.stack(kind, self.layout) for kind in zip(*finals, strict=True)))


@helper
def RNN(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(w, bias, ["Tanh"], **attributes)

    def cell(side: int, fed: Tensor, h: Tensor) -> list[Tensor]:
        return [layer.gate(side, 0, fed + functional.linear(h, r[side], layer.r_bias[side]))]

    return layer.run(cell, x, lengths, [initial_h], r.shape[2])


@helper
def GRU(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(w, bias, ["Sigmoid", "Tanh"], **attributes)
    gates, news = slice(2 * r.shape[2]), slice(2 * r.shape[2], None)

    def cell(side: int, fed: Tensor, h: Tensor) -> list[Tensor]:
        def recurrent(part: slice, state: Tensor) -> Tensor:
            return functional.linear(state, r[side, part], layer.r_bias[side, part])

        keep, reset = layer.gate(side, 0, fed[:, gates] + recurrent(gates, h)).chunk(2, 1)
        recalled = reset * recurrent(news, h) if linear_before_reset else recurrent(news, reset * h)
        return [(1 - keep) * layer.gate(side, 1, fed[:, news] + recalled) + keep * h]

    return layer.run(cell, x, lengths, [initial_h], r.shape[2])


@helper
def LSTM(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(w, bias, ["Sigmoid", "Tanh", "Tanh"], **attributes)
    peep = w.new_zeros(len(w), 3, 1) if peepholes is None else peepholes.reshape(len(w), 3, -1)

    def cell(side: int, fed: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        sums = fed + functional.linear(h, r[side], layer.r_bias[side])
        admit, show, keep, news = sums.chunk(4, 1)
        admit = layer.gate(side, 0, admit + peep[side, 0] * c)
        keep = 1 - admit if input_forget else layer.gate(side, 0, keep + peep[side, 2] * c)
        c = keep * c + admit * layer.gate(side, 1, news)
        show = layer.gate(side, 0, show + peep[side, 1] * c)
        return [show * layer.activations[side][2](c), c]

    return layer.run(cell, x, lengths, [initial_h, initial_c], r.shape[2])
