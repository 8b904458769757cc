"""Finds what `.half()` and its like change in the graph of a model whose code reads dtypes.

Usually that is only a few constants, as in `x.to(dtype)` or `finfo(dtype).min`. The graph then
serves for that dtype too, with those replaced.
"""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx, nn

from gconv._capture import fingerprint
from gconv._capture.tracing import ModelTracer, Trace
from gconv._torch import nn_internals, symbolic

_COMMON = torch.float32, torch.float16, torch.bfloat16


@dataclass
class Conversion:
    """A graph as it is once the model and its inputs have this dtype."""

    dtype: torch.dtype
    constants: dict[fx.Node, dict[Any, Any]]  # The new value of each that changes.
    dtypes: dict[fx.Node, torch.dtype]  # Those of the tensors whose dtypes were read.


def find(tracer: ModelTracer, trace: Trace) -> list[Conversion]:
    if not any(dtype.is_floating_point for dtype in trace.assumptions.dtypes.values()):
        return []
    module, leaves, found = tracer.module, trace.config.leaves, list[Conversion]()
    present = {x.dtype for x in (*module.parameters(), *leaves) if _is_float(x)}
    for dtype in (each for each in _COMMON if present != {each}):
        with _converted(module, dtype):
            given = [_like(x, dtype) if _is_float(x) else x for x in leaves]
            other = tracer.attempt(replace(trace.config, leaves=given))
        if other and _outline(other) == _outline(trace):
            found += filter(None, [_compare(trace, other, dtype)])
    return found


def _is_float(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def _like(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A trace never reads its elements."""
    result = torch.empty_like(tensor, dtype=dtype)
    if isinstance(tensor, nn.Parameter):
        return nn.Parameter(result, tensor.requires_grad)
    return result.requires_grad_(tensor.requires_grad)


@contextlib.contextmanager
def _converted(root: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    names = nn_internals.PARAMETERS, nn_internals.BUFFERS
    tables = [getattr(module, name) for module in root.modules() for name in names]
    before = list(map(copy.copy, tables))
    converted = {x: _like(x, dtype) for table in tables for x in table.values() if _is_float(x)}
    try:
        for table in tables:
            table.update({name: converted[x] for name, x in table.items() if _is_float(x)})
        yield
    finally:
        for table, saved in zip(tables, before, strict=True):
            table.update(saved)


def _outline(trace: Trace) -> list[object]:
    """All that must be the same, besides the nodes' arguments."""
    program, assumed = trace.program, trace.assumptions
    return [
        [(node.op, str(node.target)) for node in program.graph.nodes],
        fingerprint.fingerprint(program, assumed.backwards(), (), casts=True)[:-1],
        (repr(trace.effects.result), symbolic.guards(program), symbolic.ranges(program)),
        (len(assumed.devices), assumed.layouts, assumed.uncheckable, assumed.gradient_count()),
    ]


def _compare(trace: Trace, other: Trace, dtype: torch.dtype) -> Conversion | None:
    ours = dict(zip(other.program.graph.nodes, trace.program.graph.nodes, strict=True))
    constants = {}
    for theirs, node in ours.items():
        args, kwargs = fx.map_arg((theirs.args, theirs.kwargs), ours.__getitem__)
        if len(args) != len(node.args) or kwargs.keys() != node.kwargs.keys():
            return None
        pairs = [*zip(node.args, args, strict=True), *((node.kwargs[k], kwargs[k]) for k in kwargs)]
        changes = [(old, new) for old, new in pairs if repr(old) != repr(new)]
        if not all(isinstance(x, torch.dtype | float) for pair in changes for x in pair):
            return None
        # A constant is found again by its value, so each use of it must change alike.
        if any(repr(a) == repr(old) and b != new for old, new in changes for a, b in pairs):
            return None
        if {old for old, _ in changes} & {new for _, new in changes}:
            return None
        if changes:
            constants[node] = dict(changes)
    read = {ours[node]: each for node, each in other.assumptions.dtypes.items() if node in ours}
    return (
        Conversion(dtype, constants, read)
        if read.keys() <= trace.assumptions.dtypes.keys()
        else None
    )
