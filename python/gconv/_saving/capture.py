"""The first step of a save: takes a model's state, its compile settings and its graph."""

import contextlib
import copy
import inspect
import itertools
import re
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from gconv import _ir as ir
from gconv._capture import module_graph, tracing
from gconv._capture.arguments import Arguments, Call, find_method
from gconv._capture.module_graph import CapturedGraph
from gconv._error import Code, Error
from gconv._loading import loaded
from gconv._model import compile_settings, module_state, snapshots, train_overrides
from gconv._model.train_overrides import Overrides
from gconv._saving import stored_graphs
from gconv._storage import tensor_codec
from gconv._torch import exporter, wrappers

_METHOD_NAME = re.compile(r"(?!__)[A-Za-z_]\w*", re.ASCII)
_NO_GRAPH = "a save in that mode says why it has no graph"
_MAX_VARIANTS = 64  # Of one method, as src/ir/methods.h has it.


@dataclass
class CapturedModel:
    writer: tensor_codec.Writer  # It has the state.
    settings: list[ir.CompileSettings]
    graphs: list[CapturedGraph]  # Each variant of each method.
    omitted: list[str]  # A phrase for each thing that the archive will not keep.

    def add(self, graph: CapturedGraph) -> None:
        self.omitted += graph.omitted
        if _as_text(graph.function) not in (_as_text(each.function) for each in self.graphs):
            self.graphs.append(graph)

    def add_if_possible(self, graphs: list[CapturedGraph]) -> None:
        """The user did not ask for these variants, so they are no reason to refuse the model."""
        for graph in graphs:
            if sum(x.function.name == graph.function.name for x in self.graphs) < _MAX_VARIANTS:
                with contextlib.suppress(Error):
                    _refuse_state_in_attributes([*self.graphs, graph])
                    self.add(graph)


def _as_text(function: ir.Function) -> str:
    """As text, a constant of 1 differs from one of True. The example's sizes are left out."""
    assert function.signature is not None
    return repr(replace(function, signature=replace(function.signature, module_calls=ir.ABSENT)))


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

    has_graphs = calls or isinstance(wrappers.unwrap(module), loaded.LoadedModule)
    overrides = module_state.record_classes(root, writer.state) if has_graphs else {}

    stored = stored_graphs.of(module, writer)
    if not retrace and _is_described_by(stored.graphs, module, calls):
        calls = []
    given = {call.method for call in calls}
    calls = [*calls, *(call for call in stored.renewals if call.method not in given)]
    traced = {call.method for call in calls}
    if stored.stale and not calls:
        problem = "the loaded module's tensors have changed their dtypes, shapes or devices"
        remedy = "Give example inputs to capture it again."
        raise stored.cause or Error(Code.INVALID_INPUT, f"{problem}. {remedy}")
    omitted += (f"{x} (a method that needs a new example)" for x in sorted(stored.stale - traced))
    model = CapturedModel(writer, settings, [], omitted)
    model.graphs = [each for each in stored.graphs if each.function.name.name not in traced]

    def trace(call: Call) -> list[CapturedGraph]:
        return _trace(module, call, model.writer, compilations)

    # A call tries the graphs of all the examples before any that `save` found by itself.
    found, depend_on_mode = list[CapturedGraph](), []
    for call in calls:
        first, *others = graphs = trace(call)
        model.add(first)
        model.writer, found = graphs[-1].writer, found + others
        if not call.only_inference and any(each.function.mode != ir.Mode.ANY for each in graphs):
            depend_on_mode.append(call)
    _refuse_state_in_attributes(model.graphs)
    model.add_if_possible(found)
    has_other_mode = train_overrides.changes_only_flags(overrides, not module.training)
    for call in depend_on_mode if has_other_mode else ():
        with _in_other_mode(module, overrides) as mode, exporter.quiet():
            try:
                graphs = [replace(each, example=None) for each in trace(call)]
            except Error:
                model.omitted.append(f"{call.method} in {mode.name.lower()} mode ({_NO_GRAPH})")
                continue
        for graph in graphs:
            graph.function.mode = mode
        model.writer = graphs[-1].writer
        model.add_if_possible(graphs)
    methods = [ir.FORWARD, *(each.function.name.name for each in model.graphs)]
    model.graphs.sort(key=lambda each: methods.index(each.function.name.name))
    return model


@contextlib.contextmanager
def _in_other_mode(module: nn.Module, overrides: dict[str, Overrides]) -> Iterator[ir.Mode]:
    training = not module.training
    with snapshots.undone(module.modules()):
        for each in module.modules():
            vars(each)["training"] = training
        modules = module_state.modules_by_path(module)
        for path in train_overrides.left_behind(overrides, training) & modules.keys():
            vars(modules[path])["training"] = not training
        yield ir.Mode.TRAIN if training else ir.Mode.EVAL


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
    modules = dict(module_state.walk(root))
    for path, module in modules.items():
        info: Any = vars(wrappers.unwrap(module)).get(module_state.INFO_ATTRIBUTE)
        for inner, compiler in info.program.compilers.items() if info else ():
            place = module_state.join(path, inner.removeprefix(info.path).removeprefix("."))
            if f"{inner}.".startswith(f"{info.path}.".lstrip(".")) and place in modules:
                compilation = wrappers.compilation_of(compiler(lambda: None))
                assert compilation is not None
                yield place, compilation
        if compilation := wrappers.compilation_of(module):
            yield path, compilation
    if compilation := wrappers.compilation_of(target):
        yield "", compilation


def _is_described_by(graphs: list[CapturedGraph], module: nn.Module, calls: list[Call]) -> bool:
    """Whether there is only a call of `forward`, which declares nothing that its graph may lack."""
    if [call.method for call in calls] != [ir.FORWARD] or wrappers.customises_call(module):
        return False
    declares_more = calls[0].dynamic_shapes or calls[0].donate or tracing.outer_autocasts()
    return not declares_more and any(each.function.name.name == ir.FORWARD for each in graphs)


def _trace(
    module: nn.Module,
    call: Call,
    writer: tensor_codec.Writer,
    compilations: dict[str, wrappers.Compilation],
) -> list[CapturedGraph]:
    if call.method == ir.FORWARD:
        signature = module_state.signature_of(module)
    else:
        signature = inspect.signature(find_method(module, call.method))
        compilations = {path: each for path, each in compilations.items() if path}
    static = "" in compilations and compilations[""].dynamic is False
    all_dynamic, compiled = call.dynamic_shapes is None and not static, bool(compilations)
    arguments = Arguments(signature, call)
    with snapshots.uncompiled(list(module_state.modules_by_path(module).values())):
        return module_graph.capture(
            module, arguments, writer, all_dynamic=all_dynamic, compiled=compiled
        )
