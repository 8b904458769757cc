"""What saving a loaded module again can keep of its graphs, and the calls that renew the rest."""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._capture.arguments import Call
from gconv._capture.module_graph import CapturedGraph
from gconv._codegen import formulas, variants
from gconv._error import Code, Error
from gconv._loading import loaded, nodes
from gconv._loading.program import Program
from gconv._model import module_calls, module_state
from gconv._storage import plain_data, tensor_codec
from gconv._torch import wrappers


@dataclass
class Stored:
    graphs: list[CapturedGraph] = field(default_factory=list)  # Those that still hold.
    stale: set[str] = field(default_factory=set)  # The methods that do not.
    renewals: list[Call] = field(default_factory=list)  # Calls like those that traced them.
    cause: Error | None = None  # Why a stale method has no such call.


def of(module: nn.Module, writer: tensor_codec.Writer) -> Stored:
    root = wrappers.unwrap(module)
    if not isinstance(root, loaded.LoadedModule) or root._gconv.path:
        return Stored()
    program, stored = root._gconv.program, Stored()
    try:
        loaded.require_unchanged(root)
        _require_stored_modes(root, program)
    except Error as error:
        stored.cause = error
    reads = _reads(root, program)
    for name, positions in variants.positions_by_method(program.functions).items():
        # The variants of the module's present mode come first.
        other = ir.Mode.EVAL if root.training else ir.Mode.TRAIN
        positions.sort(key=lambda i: program.functions[i].mode == other)
        rebound = [
            _rebind(program.functions[i], program.weights[i], writer.state) for i in positions
        ]
        if stored.cause is None and None not in rebound:
            stored.graphs += (CapturedGraph(x, writer, reads, None, []) for x in rebound if x)
            continue
        stored.stale.add(name)
        usable = variants.in_saved_mode(program.functions, positions)
        if all(_can_be_renewed(program, i, writer.state) for i in usable):
            stored.renewals += (_example_call(program, i) for i in usable)
    return stored


def _reads(root: nn.Module, program: Program) -> dict[str, set[str]]:
    """The inverse of what loading made of the file's reads."""
    if not program.checks_dtypes:
        return {}
    reads, first_paths = {}, dict[nn.Module, str]()
    for path, module in module_state.modules_by_path(root).items():
        names = program.reads.get(first_paths.setdefault(module, path), set())
        is_called = path and module_calls.INLINED in names
        reads[path] = names - {module_calls.INLINED} | {ir.FORWARD} if is_called else set(names)
    if ir.FORWARD in program.methods:
        reads[""].add(ir.FORWARD)
    return reads


def _require_stored_modes(root: nn.Module, program: Program) -> None:
    """A flat graph has the flags of its trace: the saved ones, or those of the other mode."""
    modes = {function.mode for function in program.functions} - {ir.Mode.ANY}
    modules = module_state.modules_by_path(root)
    paths = [path for path, names in program.reads.items() if "training" in names or not path]
    now, saved = [modules[x].training for x in paths], [program.training[x] for x in paths]
    has_both = all(
        len({program.functions[i].mode for i in positions} - {ir.Mode.ANY}) != 1
        for positions in variants.positions_by_method(program.functions).values()
    )
    usual = [[program.flag_in(mode, path) for path in paths] for mode in (False, True)]
    if modes and now != saved and not (has_both and sorted([now, saved]) == sorted(usual)):
        raise Error(Code.UNSUPPORTED, "the loaded module has no graph for its training flags")


def _rebind(stored: ir.Function, paths: dict[ir.ValueId, str], state: ir.State) -> Any:
    """Return a loaded graph with its weights in `state`, or None if they have other types."""
    function = copy.deepcopy(stored)
    entries = {entry.name: ir.EntryId(i) for i, entry in enumerate(state.entries)}
    for weight in (weight for graph in function.graphs for weight in graph.weights):
        if paths[weight.value] not in entries:
            return None
        weight.entry = entries[paths[weight.value]]
        now, was = state.tensors[state.entries[weight.entry].tensor], function.values[weight.value]
        if (now.dtype, now.sizes, now.device) != (was.type.dtype, was.type.shape, was.type.device):
            return None
    return function


def _can_be_renewed(program: Program, position: int, state: ir.State) -> bool:
    """Once weights have other dtypes or devices, nothing says which the inputs should have."""
    function, tensors = program.functions[position], state.tensors
    now = {entry.name: tensors[entry.tensor] for entry in state.entries}
    pairs = ((now.get(x), function.values[v].type) for v, x in program.weights[position].items())
    is_alike = all(x is None or (x.dtype, x.device) == (y.dtype, y.device) for x, y in pairs)
    return is_alike and not program.tables[position].is_flat


def _example_call(program: Program, position: int) -> Call:
    """A call with the shapes that the graph was traced with."""
    function, symbols = program.functions[position], program.tables[position].example
    assert function.signature is not None

    def example(tree: ir.Datum) -> Any:
        if isinstance(tree, ir.ValueId):
            return _zeros(function.values[tree].type, symbols)
        if isinstance(tree, ir.Collection) and tree.kind == ir.CollectionKind.OBJECT:
            return plain_data.class_for(tree)(*map(argument, tree.items))
        return nodes.decode(tree)

    def argument(tree: ir.Datum) -> Any:
        return plain_data.decode(tree, example)

    parameters = function.signature.parameters
    kwargs = {each.name: argument(each.tree) for each in parameters}
    donated = tuple(each.name for each in parameters if each.donated)
    is_static = not function.symbols
    return Call((), kwargs, {} if is_static else None, donated, function.name.name)


def _zeros(declared: ir.Type, symbols: dict[str, int]) -> torch.Tensor:
    if declared.kind != ir.TypeKind.TENSOR:
        raise Error(Code.INVALID_INPUT, "the loaded module has changed. Give example inputs.")
    shape = [formulas.evaluate(str(size), symbols) for size in declared.shape or ()]
    dtype = tensor_codec.decode_dtype(declared.dtype)
    return torch.zeros(shape, dtype=dtype, device=tensor_codec.decode_device(declared.device))
