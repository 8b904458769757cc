"""gconv.save."""

import copy
import json
import os
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gconv import _capture, _compilers, _files, _forward, _native, _state, _tensors, _trace
from gconv import _ir as ir
from gconv import _torch_private as private
from gconv._arguments import Arguments, Call, Flattener
from gconv._error import Code, Error
from gconv._loaded import LoadedModule, Program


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


def save(
    target: Callable[..., Any],
    path: str | os.PathLike[str],
    call: Call | None,
    outputs: Any,
    compress: bool,
    base: str | os.PathLike[str] | None,
    metadata: Mapping[str, str],
) -> None:
    if Path(path).suffix.lower() != ".gmod":
        remedy = "For another format, gconv.convert that."
        raise Error(Code.INVALID_INPUT, f"{os.fspath(path)}: save writes a .gmod. {remedy}")
    if not all(isinstance(text, str) for item in metadata.items() for text in item):
        raise Error(Code.INVALID_INPUT, "metadata must map strings to strings")
    if outputs is not None and call is None:
        raise Error(Code.INVALID_INPUT, "example_outputs needs example inputs")
    opened_base = _files.open_base(base)
    root = _as_module(target, call)
    writer = _tensors.Writer()
    left_out = _state.collect(root, writer)
    record = ir.Module(state=writer.state, producers=[("torch", str(torch.__version__))])
    record.notes.metadata = list(metadata.items())
    compilations = dict(_compilations(root))
    if outermost := private.compilation_of(target):
        compilations[""] = outermost
    for module_path, compilation in compilations.items():
        record.compile_settings.append(_compilers.describe(module_path, compilation))
        left_out += (f"{name} (an argument of torch.compile)" for name in compilation.unrecorded)
    left_out += _add_graph(record, private.unwrap(root), call, writer, afresh=outputs is not None)
    if outputs is not None:
        _add_outputs(record, outputs, writer)
    if left_out:
        listed = ", ".join(dict.fromkeys(left_out))
        warnings.warn(f"{os.fspath(path)} does not keep: {listed}", stacklevel=3)
    with _files.destination(path, opened_base) as local:
        _native.write_archive(record, local, compress, opened_base)


def _as_module(target: Any, call: Call | None) -> nn.Module:
    """A function becomes the `forward` of a module, whose state it has if it is a method."""
    if isinstance(target, nn.Module):
        return target
    function = private.original_function(target)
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


def _compilations(root: nn.Module) -> Iterator[tuple[str, private.Compilation]]:
    """Of two for one path, the later is the outer."""
    for path, module in _state.walk(root):
        program = _program_of(private.unwrap(module))
        for inner, compiler in program.compilers.items() if program else ():
            compilation = private.compilation_of(compiler(lambda: None))
            assert compilation is not None
            yield ".".join(filter(None, (path, inner))), compilation
        if compilation := private.compilation_of(module):
            yield path, compilation


def _program_of(module: nn.Module) -> Program | None:
    return module._gconv.program if isinstance(module, LoadedModule) else None


def _add_graph(
    record: ir.Module,
    module: nn.Module,
    call: Call | None,
    writer: _tensors.Writer,
    *,
    afresh: bool,
) -> list[str]:
    """Returns a phrase for each thing left out. Unless `afresh`, a loaded graph may be reused."""
    program = _program_of(module)
    unchanged = call is None or not (call.dynamic_shapes or call.donate or _trace.outer_autocasts())
    if program and unchanged and not afresh and (function := _rebound(program, writer.state)):
        record.functions.append(function)
        return []
    if call is None:
        if program:
            problem = "the loaded module's tensors have changed their dtypes, shapes or devices"
            raise Error(Code.INVALID_INPUT, f"{problem}. Give example inputs to capture it again.")
        return []
    static = any(s.module_path == "" and s.dynamic is False for s in record.compile_settings)
    arguments = Arguments(module.forward, call)
    modules = [private.unwrap(each) for _, each in _state.walk(module)]
    with private.uncompiled(modules):
        all_dynamic = call.dynamic_shapes is None and not static
        function, example, left_out = _capture.capture(
            module, arguments, writer, all_dynamic=all_dynamic
        )
    if any(isinstance(each, LoadedModule) and each._gconv.fixed_mode for each in modules):
        function.mode = ir.Mode.TRAIN if module.training else ir.Mode.EVAL
    # What could not be loaded is refused now, while the model is still at hand.
    _forward.generate(function, _forward.weight_paths(function, writer.state), {})
    record.functions.append(function)
    record.examples.append(example)
    return left_out


def _add_outputs(record: ir.Module, outputs: Any, writer: _tensors.Writer) -> None:
    """Store the tensors among `outputs` with the example, under the names that a session gives."""
    flattener = Flattener(open_objects=True)
    flattener.describe(outputs, ())
    given = [leaf.value for leaf in flattener.leaves]
    ports = [x for x in json.loads(_native.Module.of(record).inspect())["outputs"] if x["dtype"]]
    if [tensor.dim() for tensor in given] != [len(port["shape"]) for port in ports]:
        wanted = ", ".join(port["type"] for port in ports)
        raise Error(Code.INVALID_INPUT, f"example_outputs is not what the module returns: {wanted}")
    record.examples[0].outputs = [
        (port["name"], writer.add(tensor.detach().clone()))
        for port, tensor in zip(ports, given, strict=True)
    ]


def _rebound(program: Program, state: ir.State) -> ir.Function | None:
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
