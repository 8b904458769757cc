"""Converts a trace to the IR's function, with the module's own signature and names."""

import itertools
import math
import re
from dataclasses import replace

from torch.export import ExportedProgram

from gconv import _ir as ir
from gconv import _native
from gconv._capture import regions
from gconv._capture.arguments import Arguments, Leaf
from gconv._capture.call_table import CONSTANT
from gconv._capture.tracing import ROOT, Trace
from gconv._storage import tensor_codec
from gconv._torch import serde, wrappers


def to_function(
    trace: Trace, arguments: Arguments, writer: tensor_codec.Writer
) -> tuple[ir.Function, dict[str, Leaf]]:
    """Return the function, and each input's leaf by name. The trace is unusable afterwards."""
    _drop_unused_weights(trace.program)
    _name_weights(trace.program, writer)
    function = _native.import_program(serde.to_json(trace.program), ir.Module(state=writer.state))
    function.name, function.guards = ir.OpName("", arguments.method), trace.guards
    for symbol in function.symbols:
        if symbol.name in trace.ranges:
            ends = trace.ranges[symbol.name]
            symbol.min, symbol.max = (int(end) if math.isfinite(end) else None for end in ends)
        # torch gives a size that must be 1 the range 1 to 2.
        if f"{symbol.name} == 1" in trace.guards:
            symbol.min = symbol.max = 1
    function.mode = ir.Mode.ANY
    for node in itertools.chain.from_iterable(graph.nodes for graph in function.graphs):
        path = node.module_path.removeprefix(ROOT).removeprefix(".")
        node.module_path = wrappers.uncompiled_path(path)
        serde.restore_arguments(node)
    regions.fold(function)
    inputs = _set_signature(function, arguments, trace)
    _rename(function, {value: "_".join(map(str, leaf.path)) for value, leaf in inputs.items()})
    return function, {function.values[value].name: leaf for value, leaf in inputs.items()}


def _drop_unused_weights(program: ExportedProgram) -> None:
    """Torch's serialiser may not know their dtypes. They are still saved with the state."""
    specs = program.graph_signature.input_specs
    pairs = list(zip(specs, program.graph.find_nodes(op="placeholder"), strict=True))
    specs.clear()
    for spec, node in pairs:
        if spec.target is None or node.users:
            specs.append(spec)
        else:
            program.graph.erase_node(node)


def _name_weights(program: ExportedProgram, writer: tensor_codec.Writer) -> None:
    """Point each of the program's weights at an entry of the state."""
    entries = writer.state.entries
    names = {entry.name for entry in entries}
    by_tensor = {entry.tensor: entry.name for entry in reversed(entries)}
    for spec in program.graph_signature.input_specs:
        if spec.target is None:
            continue
        root, _, path = wrappers.uncompiled_path(spec.target).partition(".")
        if root == ROOT and path in names:
            spec.target = path
            continue
        tensor = writer.add({**program.state_dict, **program.constants}[spec.target])
        if tensor not in by_tensor:
            by_tensor[tensor] = unique_name(CONSTANT, names)
            entries.append(ir.Entry(by_tensor[tensor], tensor, ir.EntryKind.ATTRIBUTE))
        spec.target = by_tensor[tensor]


def unique_name(wanted: str, taken: set[str]) -> str:
    candidates = itertools.chain([wanted], (f"{wanted}_{i}" for i in itertools.count(1)))
    name = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(name)
    return name


def _set_signature(
    function: ir.Function, arguments: Arguments, trace: Trace
) -> dict[ir.ValueId, Leaf]:
    """Replace the exported, flat signature with the module's own. Returns each input's leaf."""
    flat = function.signature
    assert flat is not None
    inputs = [parameter.tree for parameter in flat.parameters]
    outputs = flat.result.items
    parameters = [
        replace(parameter, tree=ir.map_values(parameter.tree, inputs.__getitem__))
        for parameter in arguments.parameters
    ]
    result = ir.map_values(trace.effects.result, outputs.__getitem__)
    function.signature = ir.Signature(parameters, result, flat.written)
    pairs = zip(inputs, arguments.leaves, strict=True)
    return {value: leaf for value, leaf in pairs if isinstance(value, ir.ValueId)}


def _rename(function: ir.Function, inputs: dict[ir.ValueId, str]) -> None:
    """Name the inputs, take the root out of the weights' names, and keep all names distinct."""
    taken: set[str] = set()
    for key in dict.fromkeys([*inputs, *map(ir.ValueId, range(len(function.values)))]):
        value = function.values[key]
        name = inputs.get(key) or re.sub(rf"^([pbc]_){ROOT}_", r"\1", value.name)
        value.name = unique_name(name, taken)
