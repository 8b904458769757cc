"""gconv.save."""

import copy
import inspect
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _native
from gconv._capture import module_graph, tracing
from gconv._capture.arguments import Arguments, Call
from gconv._error import Code, Error
from gconv._loading import forward, loaded
from gconv._loading.forward import Program
from gconv._loading.loaded import LoadedModule
from gconv._model import compile_settings, module_state, snapshots
from gconv._saving import examples
from gconv._storage import files, tensor_codec
from gconv._torch import wrappers


def make_call(
    args: Sequence[Any] | torch.Tensor | None,
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None,
    donate: Iterable[str | int],
) -> Call | None:
    donated = (donate,) if isinstance(donate, str) else tuple(donate)
    if args is None and kwargs is None:
        if dynamic_shapes is not None or donated:
            raise Error(Code.INVALID_INPUT, "dynamic_shapes and donate need example inputs")
        return None
    if not isinstance(args, tuple | list | torch.Tensor | None):
        raise Error(Code.INVALID_INPUT, "example_inputs must be a tuple of arguments")
    positional = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
    return Call(positional, dict(kwargs or {}), dynamic_shapes, donated)


@dataclass
class Options:
    outputs: Any
    keep_example: bool
    compress: bool
    base: files.PathOrUrl | None
    metadata: Mapping[str, str]


def save(
    target: Callable[..., Any], path: files.Writable, call: Call | None, options: Options
) -> None:
    if files.is_path(path) and Path(path).suffix.lower() != ".gmod":
        remedy = "For another format, gconv.convert that."
        raise Error(Code.INVALID_INPUT, f"{files.name_of(path)}: save writes a .gmod. {remedy}")
    if not all(isinstance(text, str) for item in options.metadata.items() for text in item):
        raise Error(Code.INVALID_INPUT, "metadata must map strings to strings")
    keep_example = options.keep_example or options.outputs is not None
    if keep_example and call is None:
        raise Error(Code.INVALID_INPUT, "example_outputs and keep_example need example inputs")
    base = files.open_base(options.base)
    root = _as_module(target, call)
    writer = tensor_codec.Writer()
    omitted = module_state.collect(root, writer)
    record = ir.Module(state=writer.state, producers=[("torch", str(torch.__version__))])
    record.notes.metadata = list(options.metadata.items())
    omitted += _add_compile_settings(record, target, root)
    module = wrappers.strip_compile_wrappers(root)
    reused = not keep_example and _reuse_graph(record, module, call)
    if call is not None and not reused:
        captured = _add_graph(record, module, call, writer)
        omitted += captured.omitted
        examples.add(record, captured, options.outputs, keep_values=keep_example)
    if omitted:
        listed = ", ".join(dict.fromkeys(omitted))
        warnings.warn(f"{files.name_of(path)} does not keep: {listed}", stacklevel=3)
    with files.destination(path, base) as local:
        _native.write_archive(
            record, local, options.compress, base, link_base=not files.is_uploaded(path)
        )


def _as_module(target: Any, call: Call | None) -> nn.Module:
    """A function becomes the `forward` of a module, whose state it has if it is a method."""
    if isinstance(target, nn.Module):
        return target
    function = wrappers.original_function(target)
    if isinstance(function, nn.Module):
        return function
    if not callable(function) or call is None:
        raise Error(Code.INVALID_INPUT, "save takes a module, or a function and example inputs")
    owner = function.__self__ if isinstance(function, types.MethodType) else None
    if isinstance(owner, nn.Module) and function in (owner.forward, owner.__call__):
        return owner
    module = copy.copy(owner) if isinstance(owner, nn.Module) else nn.Module()
    bound = types.MethodType(function.__func__, module) if isinstance(owner, nn.Module) else None
    module.forward = bound or function
    return module


def _add_compile_settings(record: ir.Module, target: Any, root: nn.Module) -> list[str]:
    """Returns a phrase for each thing left out."""
    compilations = dict(_compilations(root))
    if outermost := wrappers.compilation_of(target):
        compilations[""] = outermost
    record.compile_settings = [compile_settings.describe(*item) for item in compilations.items()]
    unrecorded = (name for each in compilations.values() for name in each.unrecorded)
    return [f"{name} (an argument of torch.compile)" for name in unrecorded]


def _compilations(root: nn.Module) -> Iterator[tuple[str, wrappers.Compilation]]:
    """Of two for one path, the later is the outer."""
    for path, module in module_state.walk(root):
        program = _program_of(wrappers.unwrap(module))
        for inner, compiler in program.compilers.items() if program else ():
            compilation = wrappers.compilation_of(compiler(lambda: None))
            assert compilation is not None
            yield ".".join(filter(None, (path, inner))), compilation
        if compilation := wrappers.compilation_of(module):
            yield path, compilation


def _program_of(module: nn.Module) -> Program | None:
    return module._gconv.program if isinstance(module, LoadedModule) else None


def _loaded_infos(root: nn.Module) -> dict[str, Any]:
    """What is gconv's own in each loaded module of a tree, by path."""
    modules = ((path, wrappers.unwrap(each)) for path, each in module_state.walk(root))
    return {path: each._gconv for path, each in modules if isinstance(each, LoadedModule)}


def _reuse_graph(record: ir.Module, module: nn.Module, call: Call | None) -> bool:
    """Give the record a loaded module's own graph, if that still describes the call."""
    program = _program_of(wrappers.unwrap(module))
    if program is None:
        return False
    declares_more = call and (call.dynamic_shapes or call.donate or tracing.outer_autocasts())
    if declares_more or (call and wrappers.customises_call(module)):
        return False
    loaded.require_unchanged(wrappers.unwrap(module))
    function = _rebind_weights(program, record.state)
    if function is None and call is None:
        problem = "the loaded module's tensors have changed their dtypes, shapes or devices"
        raise Error(Code.INVALID_INPUT, f"{problem}. Give example inputs to capture it again.")
    if function is not None:
        record.functions.append(function)
        reads = {
            path: info.reads
            for path, info in _loaded_infos(module).items()
            if info.reads is not None
        }
        module_state.record_reads(record.state, reads)
    return function is not None


def _add_graph(
    record: ir.Module, module: nn.Module, call: Call, writer: tensor_codec.Writer
) -> module_graph.Capture:
    static = any(s.module_path == "" and s.dynamic is False for s in record.compile_settings)
    arguments = Arguments(_declared_forward(module), call)
    with snapshots.uncompiled([wrappers.unwrap(each) for _, each in module_state.walk(module)]):
        all_dynamic = call.dynamic_shapes is None and not static
        captured = module_graph.capture(module, arguments, writer, all_dynamic=all_dynamic)
    function, record.state = captured.function, captured.writer.state
    # A loaded module's graph brings along all that was assumed when it was first traced.
    for path, info in _loaded_infos(module).items():
        captured.reads[path] |= info.frozen
        if "training" in info.frozen:
            function.mode = ir.Mode.TRAIN if module.training else ir.Mode.EVAL
    module_state.record_reads(record.state, captured.reads)
    # What could not be loaded is refused now, while the model is still at hand.
    _ = Program(function, forward.weight_paths(function, record.state)).forward
    record.functions.append(function)
    return captured


def _declared_forward(module: nn.Module) -> Callable[..., Any]:
    """A compile wrapper's `forward`, and most that replace it, only pass their arguments on."""
    inner = wrappers.unwrap(module)
    if inner is module:
        return module.forward
    kinds = {each.kind for each in inspect.signature(module.forward).parameters.values()}
    passes_on = kinds <= {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    return inner.forward if passes_on else module.forward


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
