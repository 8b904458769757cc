"""From a module and an example call to the IR's function."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from gconv import _ir as ir
from gconv import _native
from gconv._capture import check_nodes, guard_relaxation, probes, regions
from gconv._capture.arguments import Arguments, Leaf
from gconv._capture.tracing import ROOT, ModelTracer, Trace, TraceConfig
from gconv._error import Code, Error
from gconv._model import module_state, snapshots
from gconv._storage import tensor_codec
from gconv._torch import fx_nodes, serde, wrappers

_REMEDY = (
    "A model that is not one graph can be saved without examples, and loaded with "
    "gconv.load(path, into=YourModel())."
)

# Which axes to leave open, by their position and size. The first choice that works is taken.
_DYNAMIC_AXES = (
    lambda axis, size: True,
    lambda axis, size: size != 1 or axis == 0,  # A size of 1 may be there to broadcast.
    lambda axis, size: size != 1,
    lambda axis, size: axis < 2,  # A batch and a length.
    lambda axis, size: axis == 0,
)


@dataclass
class Capture:
    function: ir.Function
    writer: tensor_codec.Writer  # It has the module's state, and the graph's constants.
    inputs: dict[str, Leaf]
    reads: dict[str, set[str]]  # By a module's path, the names that the call looked up in it.
    omitted: list[str]  # A phrase for each thing.


def capture(
    module: nn.Module, arguments: Arguments, writer: tensor_codec.Writer, *, all_dynamic: bool
) -> Capture:
    """With `all_dynamic`, as many sizes stay open as the model and torch's exporter permit."""
    tracer = ModelTracer(module, arguments)
    declared = replace(
        tracer.declared,
        grad_enabled=torch.is_grad_enabled(),
        inference_mode=torch.is_inference_mode_enabled(),
    )
    for config in _dynamic_configs(declared) if all_dynamic else ():
        if trace := tracer.attempt(config):
            with contextlib.suppress(Error), reported_as_unsupported():
                return _complete(tracer, trace, arguments, writer.fork())
    with reported_as_unsupported(_REMEDY):
        return _complete(tracer, tracer.export(declared), arguments, writer.fork())


def _dynamic_configs(declared: TraceConfig) -> Iterator[TraceConfig]:
    tried = []
    for is_dynamic in _DYNAMIC_AXES:
        shapes = [
            {axis: Dim.AUTO for axis, size in enumerate(leaf.shape) if is_dynamic(axis, size)}
            for leaf in declared.leaves
        ]
        if any(shapes) and shapes not in tried:
            tried.append(shapes)
            yield replace(declared, shapes=shapes, size_oblivious=True)


def _complete(
    tracer: ModelTracer, first: Trace, arguments: Arguments, writer: tensor_codec.Writer
) -> Capture:
    module = tracer.module
    _refuse_changed_tensor_attributes(module, first)
    trace = guard_relaxation.relax_guards(tracer, first) if first.config.size_oblivious else first
    trace, fixed_mode = probes.probe(tracer, trace)
    # Code inside a branch or a loop runs unobserved, and may have read anything.
    unobserved = any(map(fx_nodes.calls_python_function, trace.program.graph.nodes))
    check_nodes.add(trace.program.graph, trace.assumptions, first.config.leaves)
    function, inputs = to_function(trace, arguments, writer)
    if fixed_mode:
        function.mode = ir.Mode.TRAIN if module.training else ir.Mode.EVAL
    modules = {path: wrappers.unwrap(each) for path, each in module_state.walk(module)}
    reads = {
        path: tracer.names_read(each) | (module_state.member_names(each) if unobserved else set())
        for path, each in modules.items()
    }
    changes = [f"{_own_path(name)} (a call's change to it)" for name in trace.effects.changed]
    causes = (cause for cause, _ in trace.assumptions.custom_gradients.values())
    changes += (f"{cause} (a gradient in Python)" for cause in causes)
    changes += ["a hook on a tensor's gradient"] * bool(trace.assumptions.hooked)
    leaves = {function.values[value].name: leaf for value, leaf in inputs.items()}
    return Capture(function, writer, leaves, reads, trace.effects.omitted + changes)


@contextlib.contextmanager
def reported_as_unsupported(remedy: str = "") -> Iterator[None]:
    """Turn whatever torch raises during a capture into an Error."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        message = f"cannot capture the graph ({reason}). {remedy}"
        raise Error(Code.UNSUPPORTED, message.rstrip()) from error


def to_function(
    trace: Trace, arguments: Arguments, writer: tensor_codec.Writer
) -> tuple[ir.Function, dict[ir.ValueId, Leaf]]:
    """Return the function, and each input's leaf. This uses the trace up."""
    _drop_unused_weights(trace.program)
    _name_weights(trace.program, writer)
    function = _native.import_program(serde.to_json(trace.program), ir.Module(state=writer.state))
    function.guards = trace.guards
    for symbol in function.symbols:
        if symbol.name in trace.ranges:
            ends = trace.ranges[symbol.name]
            symbol.min, symbol.max = (int(end) if math.isfinite(end) else None for end in ends)
        # torch gives a size that must be 1 the range 1 to 2.
        if f"{symbol.name} == 1" in trace.guards:
            symbol.min = symbol.max = 1
    function.mode = ir.Mode.ANY
    for node in itertools.chain.from_iterable(graph.nodes for graph in function.graphs):
        node.module_path = _own_path(node.module_path.removeprefix(ROOT).removeprefix("."))
        serde.restore_arguments(node)
    regions.fold(function)
    inputs = _set_signature(function, arguments, trace)
    _rename(function, {value: "_".join(map(str, leaf.path)) for value, leaf in inputs.items()})
    return function, inputs


def _own_path(path: str) -> str:
    """Drop what torch.compile's wrappers add."""
    return ".".join(name for name in path.split(".") if name != wrappers.COMPILED_CHILD)


def _drop_unused_weights(program: ExportedProgram) -> None:
    """The state keeps them, even in dtypes that torch's serialiser does not know."""
    specs = program.graph_signature.input_specs
    pairs = list(zip(specs, program.graph.find_nodes(op="placeholder"), strict=True))
    specs.clear()
    for spec, node in pairs:
        if spec.target is None or node.users:
            specs.append(spec)
        else:
            program.graph.erase_node(node)


def _refuse_changed_tensor_attributes(module: nn.Module, trace: Trace) -> None:
    """The graph would read a replaced tensor's first value for ever."""
    program = trace.program
    constants = program.graph_signature.lifted_tensor_constants
    read = [program.constants[name].untyped_storage() for name in constants]
    for path in trace.effects.changed:
        owner, _, name = path.rpartition(".")
        held = snapshots.contained([vars(module.get_submodule(owner)).get(name)])
        if any(torch.is_tensor(value) and value.untyped_storage() in read for value in held):
            problem = f"the call reads the tensor attribute {path}, and changes it"
            raise Error(Code.UNSUPPORTED, f"{problem}. Register it as a buffer. {_REMEDY}")


def _name_weights(program: ExportedProgram, writer: tensor_codec.Writer) -> None:
    """Point each of the program's weights at an entry of the state."""
    entries = writer.state.entries
    names = {entry.name for entry in entries}
    by_tensor = {entry.tensor: entry.name for entry in reversed(entries)}
    for spec in program.graph_signature.input_specs:
        if spec.target is None:
            continue
        root, _, path = _own_path(spec.target).partition(".")
        if root == ROOT and path in names:
            spec.target = path
            continue
        tensor = writer.add({**program.state_dict, **program.constants}[spec.target])
        if tensor not in by_tensor:
            by_tensor[tensor] = unique_name("_constant", names)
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
