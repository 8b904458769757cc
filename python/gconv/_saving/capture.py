"""The first step of a save: takes a model's state, its compile settings and its graph."""

import copy
import inspect
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn

from gconv import _ir as ir
from gconv._capture import module_graph, tracing
from gconv._capture.arguments import Arguments, Call
from gconv._capture.module_graph import CapturedGraph
from gconv._error import Code, Error
from gconv._loading import loaded
from gconv._loading.forward import Program
from gconv._model import compile_settings, module_state, snapshots
from gconv._storage import tensor_codec
from gconv._torch import wrappers


@dataclass
class CapturedModel:
    writer: tensor_codec.Writer  # It has the state.
    settings: list[ir.CompileSettings]
    graph: CapturedGraph | None
    omitted: list[str]  # A phrase for each thing that the archive will not keep.


def capture(target: Callable[..., Any], call: Call | None, *, retrace: bool) -> CapturedModel:
    """Unless `retrace` is set, a loaded module keeps its graph if that still describes the call."""
    root, writer = _as_module(target, call), tensor_codec.Writer()
    # Tracing is slow, so the parts that may be refused at once come first.
    omitted = module_state.collect(root, writer)
    compilations = dict(_compilations(root, target))
    settings = [compile_settings.describe(*item) for item in compilations.items()]
    for compilation in compilations.values():
        omitted += (f"{name} (an argument of torch.compile)" for name in compilation.unrecorded)

    module = wrappers.strip_compile_wrappers(root)
    graph = None if retrace else _reuse_graph(module, call, writer)
    if graph is None and call is not None:
        static = "" in compilations and compilations[""].dynamic is False
        all_dynamic = call.dynamic_shapes is None and not static
        graph = _trace(module, call, writer, all_dynamic=all_dynamic, compiled=bool(compilations))
    if graph is None:
        return CapturedModel(writer, settings, None, omitted)
    return CapturedModel(graph.writer, settings, graph, omitted + graph.omitted)


def _as_module(target: Any, call: Call | None) -> nn.Module:
    """A function becomes the `forward` of a module, whose state it has if it is a method."""
    if isinstance(target, nn.Module):
        return target
    function = wrappers.original_function(target)
    if isinstance(function, nn.Module):
        return function
    if not callable(function) or call is None:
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


def _reuse_graph(
    module: nn.Module, call: Call | None, writer: tensor_codec.Writer
) -> CapturedGraph | None:
    """Return a loaded module's own graph, if that still describes the call."""
    infos = _loaded_infos(module)
    program = infos[""].program if "" in infos else None
    declares_more = call and (call.dynamic_shapes or call.donate or tracing.outer_autocasts())
    if program is None or declares_more or (call and wrappers.customises_call(module)):
        return None
    loaded.require_unchanged(wrappers.unwrap(module))
    if function := _rebind_weights(program, writer.state):
        reads = {path: info.reads for path, info in infos.items() if info.reads is not None}
        return CapturedGraph(function, writer, reads, example=None, omitted=[])
    if call is None:
        problem = "the loaded module's tensors have changed their dtypes, shapes or devices"
        raise Error(Code.INVALID_INPUT, f"{problem}. Give example inputs to capture it again.")
    return None


def _rebind_weights(program: Program, state: ir.State) -> ir.Function | None:
    """Return a loaded graph with its weights in `state`, if they still have their types."""
    function = copy.deepcopy(program.function)
    entries = {entry.name: ir.EntryId(i) for i, entry in enumerate(state.entries)}
    for weight in (weight for graph in function.graphs for weight in graph.weights):
        if program.weights[weight.value] not in entries:
            return None
        weight.entry = entries[program.weights[weight.value]]
        now, was = state.tensors[state.entries[weight.entry].tensor], function.values[weight.value]
        if (now.dtype, now.sizes, now.device) != (was.type.dtype, was.type.shape, was.type.device):
            return None
    return function


def _trace(
    module: nn.Module, call: Call, writer: tensor_codec.Writer, *, all_dynamic: bool, compiled: bool
) -> CapturedGraph:
    arguments = Arguments(_signature(module), call)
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
