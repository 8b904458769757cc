"""Decides which initializers are the module's state, and which are constants of its graph."""

import math

from gconv import _ir as ir
from gconv._onnx import precision, sizes

_FLOATS = (ir.DType.float16, ir.DType.bfloat16, ir.DType.float32, ir.DType.float64)
# `.double()` would convert an 8-bit float, and PyTorch has no tensors of packed elements.
_STATE_DTYPES = {
    *_FLOATS,
    *(dtype for dtype in ir.DType if dtype.name.startswith(("bool", "int", "uint", "complex"))),
}


def state_entries(record: ir.Module) -> list[int]:
    """Return the positions of the entries that become parameters and buffers."""
    state = record.state
    of_sizes = {entry for each in record.functions for entry in _size_factors(each, state)}
    tensors = (state.tensors[entry.tensor] for entry in state.entries)
    return [
        position
        for position, tensor in enumerate(tensors)
        if tensor.dtype in _STATE_DTYPES and not sizes.fits(tensor) and position not in of_sizes
    ]


def _size_factors(function: ir.Function, state: ir.State) -> set[ir.EntryId]:
    """The small weights from which sizes are computed in floats, such as a Resize's scales."""
    # The values that come from nothing but sizes and small weights, each with those weights.
    sources: dict[ir.ValueId, set[ir.EntryId]] = {}
    found: set[ir.EntryId] = set()
    for graph in function.graphs:
        for weight in graph.weights:
            shape = state.tensors[state.entries[weight.entry].tensor].sizes
            if len(shape) <= 1 and math.prod(shape) <= sizes.MAX_LENGTH:
                sources[weight.value] = {weight.entry}
        for node in graph.nodes:
            inputs = [] if node.op.name in sizes.MEASURES else list(node.arguments(ir.ValueId))
            found.update(*(sources.get(value, ()) for value in _read_as_sizes(node)))
            if all(value in sources for value in inputs):
                entries = set[ir.EntryId]().union(*(sources[value] for value in inputs))
                sources |= {value: entries for value in node.outputs if value is not None}
    return found


def _read_as_sizes(node: ir.Node) -> list[ir.Datum]:
    if node.op.name in precision.RESIZES:
        return node.inputs[1:]
    targets = [each.value for each in node.attributes if each.name == "to"]
    makes_integers = node.op.name == "Cast" and targets in ([ir.DType.int32], [ir.DType.int64])
    return node.inputs if makes_integers or node.op.name == "Range" else []
