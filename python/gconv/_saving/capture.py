"""The first step of a save: takes a model's state, its compile settings and its graph."""

import copy
import inspect
import itertools
import re
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn

from gconv import _ir as ir
from gconv._capture import module_graph, tracing
from gconv._capture.arguments import Arguments, Call, find_method
from gconv._capture.module_graph import CapturedGraph
from gconv._error import Code, Error
from gconv._loading import loaded
from gconv._model import compile_settings, module_state, snapshots
from gconv._storage import tensor_codec
from gconv._torch import wrappers

_METHOD_NAME = re.compile(r"(?!__)[A-Za-z_]\w*", re.ASCII)


@dataclass
class CapturedModel:
    writer: tensor_codec.Writer  # It has the state.
    settings: list[ir.CompileSettings]
    graphs: list[CapturedGraph]  # Each variant of each method.
    omitted: list[str]  # A phrase for each thing that the archive will not keep.


def capture(target: Callable[..., Any], calls: list[Call], *, retrace: bool) -> CapturedModel:
    """Unless `retrace` is set, a loaded module keeps its graphs if they still describe the call."""
    root, writer = _as_module(target, calls), tensor_codec.Writer()
    # Tracing is slow, so the parts that may be refused at once come first.
    omitted = module_state.collect(root, writer)
    compilations = dict(_compilations(root, target))
    settings = [compile_settings.describe(*item) for item in compilations.items()]
    for compilation in compilations.values():
        omitted += (f"{name} (an argument of torch.compile)" for name in compilation.unrecorded)
    module = wrappers.strip_compile_wrappers(root)
    _check_methods(module, calls)

    graphs, stale = _stored_graphs(module, writer)
    if not retrace and _is_described_by(graphs, module, calls):
        calls = []
    traced = {call.method for call in calls}
    if stale and not calls:
        problem = "the loaded module's tensors have changed their dtypes, shapes or devices"
        raise Error(Code.INVALID_INPUT, f"{problem}. Give example inputs to capture it again.")
    omitted += (f"{name} (a method that needs a new example)" for name in sorted(stale - traced))
    graphs = [each for each in graphs if each.function.name.name not in traced | stale]
    for call in calls:
        graph = _trace(module, call, writer, compilations)
        writer, omitted = graph.writer, omitted + graph.omitted
        # As text, a constant of 1 differs from one of True or 1.0.
        if all(repr(graph.function) != repr(earlier.function) for earlier in graphs):
            graphs.append(graph)
    _refuse_state_in_attributes(graphs)
    graphs.sort(key=lambda each: each.function.name.name != ir.FORWARD)
    return CapturedModel(writer, settings, graphs, omitted)


def _check_methods(module: nn.Module, calls: list[Call]) -> None:
    bare = wrappers.unwrap(module)
    for name in dict.fromkeys(call.method for call in calls):
        found = getattr(bare, name, None)
        if isinstance(found, nn.Module):
            remedy = "Give the model a method of another name that calls it."
            raise Error(Code.INVALID_INPUT, f"{name!r} is a child, and not a method. {remedy}")
        if not callable(found):
            raise Error(Code.INVALID_INPUT, f"{type(bare).__name__} has no method {name!r}")
        if not (_METHOD_NAME.fullmatch(name) and loaded.is_free_for_method(name)):
            raise Error(Code.INVALID_INPUT, f"a loaded module cannot have a method called {name!r}")


def _refuse_state_in_attributes(graphs: list[CapturedGraph]) -> None:
    """A graph keeps the value that an attribute had, whatever another call assigns to it."""
    for writing, reading in itertools.permutations(graphs, 2):
        for place in writing.changed:
            path, _, name = place.rpartition(".")
            if name in reading.reads.get(path, ()):
                first, second = writing.function.name, reading.function.name
                problem = f"{first} changes the attribute {place}, which {second} reads"
                remedy = "Return it and pass it on, or keep it in a buffer."
                raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")


def _as_module(target: Any, calls: list[Call]) -> nn.Module:
    """A function becomes the `forward` of a module, whose state it has if it is a method."""
    if isinstance(target, nn.Module):
        return target
    function = wrappers.original_function(target)
    if isinstance(function, nn.Module):
        return function
    if not callable(function) or not calls:
        takes = "a module, or a function and example inputs, or a checkpoint and no examples"
        raise Error(Code.INVALID_INPUT, f"save takes {takes}")
    owner = function.__self__ if isinstance(function, types.MethodType) else None
    if isinstance(owner, nn.Module) and function in (owner.forward, owner.__call__):
        return owner
    module = copy.copy(owner) if isinstance(owner, nn.Module) else nn.Module()
    bound = types.MethodType(function.__func__, module) if isinstance(owner, nn.Module) else None
    module.forward = bound or function
    return module


def _compilations(root: nn.Module, target: Any) -> Iterator[tuple[str, wrappers.Compilation]]:
    """Yield how each module was compiled, by its path. Of two for a path, the outer comes last."""
    infos = _loaded_infos(root)
    for path, module in module_state.walk(root):
        program = infos[path].program if path in infos else None
        for inner, compiler in program.compilers.items() if program else ():
            compilation = wrappers.compilation_of(compiler(lambda: None))
            assert compilation is not None
            yield module_state.join(path, inner), compilation
        if compilation := wrappers.compilation_of(module):
            yield path, compilation
    if compilation := wrappers.compilation_of(target):
        yield "", compilation


def _loaded_infos(root: nn.Module) -> dict[str, loaded.LoadedInfo]:
    modules = module_state.modules_by_path(root).items()
    return {path: each._gconv for path, each in modules if isinstance(each, loaded.LoadedModule)}


def _stored_graphs(
    module: nn.Module, writer: tensor_codec.Writer
) -> tuple[list[CapturedGraph], set[str]]:
    """Return a loaded module's own graphs, and the names of its methods that no longer hold."""
    infos = _loaded_infos(module)
    program = infos[""].program if "" in infos else None
    if program is None:
        return [], set()
    loaded.require_unchanged(wrappers.unwrap(module))
    reads = {path: info.reads for path, info in infos.items() if info.reads is not None}
    graphs, stale = [], set()
    for function, weights in zip(program.functions, program.weights, strict=True):
        if rebound := _rebind_weights(function, weights, writer.state):
            graphs.append(CapturedGraph(rebound, writer, reads, example=None, omitted=[]))
        else:
            stale.add(function.name.name)
    return graphs, stale


def _is_described_by(graphs: list[CapturedGraph], module: nn.Module, calls: list[Call]) -> bool:
    """Whether there is only a call of `forward`, which declares nothing that its graph may lack."""
    if [call.method for call in calls] != [ir.FORWARD] or wrappers.customises_call(module):
        return False
    declares_more = calls[0].dynamic_shapes or calls[0].donate or tracing.outer_autocasts()
    return not declares_more and any(each.function.name.name == ir.FORWARD for each in graphs)


def _rebind_weights(
    stored: ir.Function, paths: dict[ir.ValueId, str], state: ir.State
) -> ir.Function | None:
    """Return a loaded graph with its weights in `state`, if they still have their types."""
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


def _trace(
    module: nn.Module,
    call: Call,
    writer: tensor_codec.Writer,
    compilations: dict[str, wrappers.Compilation],
) -> CapturedGraph:
    if call.method == ir.FORWARD:
        signature = _signature(module)
    else:
        signature = inspect.signature(find_method(module, call.method))
        compilations = {path: each for path, each in compilations.items() if path}
    static = "" in compilations and compilations[""].dynamic is False
    all_dynamic, compiled = call.dynamic_shapes is None and not static, bool(compilations)
    arguments = Arguments(signature, call)
    with snapshots.uncompiled(list(module_state.modules_by_path(module).values())):
        graph = module_graph.capture(
            module, arguments, writer, all_dynamic=all_dynamic, compiled=compiled
        )
    # A loaded module's graph brings along all that was assumed when it was first traced.
    for path, info in _loaded_infos(module).items():
        graph.reads[path] |= info.frozen
        if "training" in info.frozen:
            graph.function.mode = ir.Mode.TRAIN if module.training else ir.Mode.EVAL
    return graph


def _signature(module: nn.Module) -> inspect.Signature:
    """A compile wrapper's `forward`, and most that replace it, only pass their arguments on."""
    try:
        signature = inspect.signature(module.forward)
    except ValueError:  # A built-in, such as torch.relu, has none.
        return inspect.signature(lambda *args, **kwargs: None)
    kinds = {each.kind for each in signature.parameters.values()}
    passes_on = kinds <= {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    inner = wrappers.unwrap(module)
    return _signature(inner) if passes_on and inner is not module else signature
