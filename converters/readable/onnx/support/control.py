"""Branches and loops."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .arguments import bordered, split_annotation
from .core import helper, require


@helper
def Identity(x: Any) -> Any:
    return x


@helper
def If(
    condition: Tensor | int, *, then_branch: Callable[[], Any], else_branch: Callable[[], Any]
) -> Any:
    return then_branch() if condition else else_branch()


def results_of(body: Callable[..., Any], *inputs: Any) -> list[Any]:
    results = body(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def empty_stack(annotation: str) -> Tensor:
    """A stack of no tensors of a declared type."""
    name, shape = split_annotation(annotation)
    kinds = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}
    kind = name.rstrip("0123456789")
    require(kind in kinds, "no iterations of a body whose results have no declared dtype")
    return torch.empty(0, *shape, dtype=getattr(torch, kinds[kind] + name[len(kind) :]))


def stacked(rows: list[list[Tensor]], body: Callable[..., Any], skipped: int) -> list[Tensor]:
    """Stack the results of the body that come after the first `skipped`."""
    if rows:
        return [torch.stack(column) for column in zip(*rows, strict=True)]
    declared = body.__annotations__.get("return", "")
    return [empty_stack(text) for text in getattr(declared, "__args__", [declared])[skipped:]]


@helper
def Loop(
    limit: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Any,
    body: Callable[..., Any],
) -> tuple[Any, ...]:
    """The body returns whether to go on, the next state, and then values to be stacked."""
    running = torch.tensor(True) if condition is None else condition
    state = list(initial)
    rows: list[list[Tensor]] = []
    while limit is None or len(rows) < int(limit):
        if not running:
            require(condition is not None, "a body that ends a loop which has no condition")
            break
        running, *values = results_of(body, torch.tensor(len(rows)), running, *state)
        rows.append(values[len(state) :])
        state = values[: len(state)]
    return (*state, *stacked(rows, body, 1 + len(state)))


def scanned(
    body: Callable[..., Any], state: list[Tensor], xs: list[Tensor], backwards: list[int] | None
) -> list[Tensor]:
    """Run along the first axes of xs. Return the last state, and then the stacked results."""
    rows = []
    xs = [x.flip(0) if backwards and backwards[i] else x for i, x in enumerate(xs)]
    for items in zip(*xs, strict=True):
        values = results_of(body, *state, *items)
        rows.append(values[len(state) :])
        state = values[: len(state)]
    return [*state, *stacked(rows, body, len(state))]


def scanned_batch(
    body: Callable[..., Any], inputs: tuple[Any, ...], count: int, backwards: list[int] | None
) -> tuple[Tensor, ...]:
    """Opset 8 scans each row of a batch to its own length, and pads the results."""
    lengths, states, xs = inputs[0], inputs[1:-count], inputs[-count:]
    batch, longest = xs[0].shape[:2]
    rows = []
    for i in range(batch):
        length = longest if lengths is None else int(lengths[i])
        row = scanned(body, [x[i] for x in states], [x[i, :length] for x in xs], backwards)
        for k, y in enumerate(row[len(states) :], len(states)):
            row[k] = bordered(y, [0] * y.dim(), [longest - length] + [0] * (y.dim() - 1))
        rows.append(row)
    return tuple(torch.stack(column) for column in zip(*rows, strict=True))


@helper
def Scan(
    *inputs: Tensor,
    opset: int,
    body: Callable[..., Any],
    num_scan_inputs: int,
    directions: list[int] | None = None,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> tuple[Tensor, ...]:
    if opset < 9:
        return scanned_batch(body, inputs, num_scan_inputs, directions)
    count = len(inputs) - num_scan_inputs
    axes = scan_input_axes or [0] * num_scan_inputs
    xs = [x.movedim(axis, 0) for x, axis in zip(inputs[count:], axes, strict=True)]
    results = scanned(body, list(inputs[:count]), xs, scan_input_directions)
    for i, backwards in enumerate(scan_output_directions or [], count):
        results[i] = results[i].flip(0) if backwards else results[i]
    for i, axis in enumerate(scan_output_axes or [], count):
        results[i] = results[i].movedim(0, axis)
    return tuple(results)
