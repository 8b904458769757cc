"""gconv.save, in its four steps: capture, check, describe and write."""

import json
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gconv import _ir as ir
from gconv import _native
from gconv._capture import tracing
from gconv._capture.arguments import Call, Flattener
from gconv._error import Code, Error
from gconv._loading import program
from gconv._model import machine_code, module_state
from gconv._model.machine_code import Piece
from gconv._onnx.module import OnnxModule
from gconv._saving import background, checkpoint, onnx_graph, precompile
from gconv._saving.capture import CapturedModel, capture
from gconv._storage import files, stored_files
from gconv._torch import wrappers

_Named = list[tuple[str, torch.Tensor]]


@dataclass
class Options:
    outputs: Any
    keep_example: bool  # Whether to store the example's values, which are often real records.
    retrace: bool  # Whether a loaded module is to be traced on the examples in any case.
    precompile: bool
    compress: bool
    base: files.PathOrUrl | None
    metadata: Mapping[str, str]
    files: Mapping[str, stored_files.Contents]
    background: bool = False


def save(
    target: Any, path: files.Writable, calls: list[Call], options: Options
) -> Future[None] | None:
    _validate_arguments(path, calls, options)
    # The base may be what is being written, and one copy of the state is enough.
    background.wait()
    base = files.open_base(options.base)
    carried = stored_files.read_all(options.files)

    onnx_module = onnx_graph.find(target)
    if onnx_module is not None and _keeps_onnx_graph(target, onnx_module, calls, options):
        record, omitted = onnx_graph.describe(target, onnx_module)
        _warn_of(omitted, files.name_of(path))
        record.notes.metadata = _updated(record.notes.metadata, options.metadata)
        stored_files.add(record, carried)
        complete = onnx_module._gconv_program.complete
        return _write(
            lambda local, links: complete(record).save(
                local, options.compress, False, 0, base, links
            ),
            record,
            path,
            base,
            options,
        )

    is_checkpoint = not callable(target) and not calls
    if options.precompile and is_checkpoint:
        raise Error(
            Code.INVALID_INPUT, "precompile is for a module or a function, not a checkpoint"
        )
    if options.precompile:
        precompile.require_tools()
    if is_checkpoint:
        model = checkpoint.capture(target)
    else:
        model = capture(target, calls, retrace=options.retrace)

    _check_loadable(model)
    outputs = [] if options.outputs is None else _check_outputs(model, options.outputs)
    # Python shows equal warnings once, and a run saves many checkpoints.
    _warn_of(model.omitted, "a checkpoint" if is_checkpoint else files.name_of(path))

    record = _describe(model, outputs, options)
    stored_files.add(record, carried)
    machine_code.add(record, _machine_code(target, model, record, base, options))

    return _write(
        lambda local, links: _native.write_archive(
            record, local, options.compress, base, link_base=links
        ),
        record,
        path,
        base,
        options,
    )


def _write(
    write_file: Callable[[files.PathOrUrl, bool], object],
    record: ir.Module,
    path: files.Writable,
    base: _native.Module | None,
    options: Options,
) -> Future[None] | None:
    """`write_file` stores the record at a local path, and is told whether to link the base."""

    def write(target: files.Writable) -> None:
        with files.destination(target, base) as local:
            write_file(local, not files.is_uploaded(target))

    if not options.background:
        write(path)
        return None
    record.state.storages = [storage.copy() for storage in record.state.storages]
    # The working folder may change.
    target = Path(path).absolute() if files.is_path(path) and not files.is_url(path) else path
    return background.start(lambda: write(target), files.name_of(path))


def _keeps_onnx_graph(target: Any, module: OnnxModule, calls: list[Call], options: Options) -> bool:
    """If it does not, the module is traced on its examples, as any other is."""
    declares_more = any(call.dynamic_shapes or call.donate for call in calls)
    if calls and (options.retrace or declares_more or tracing.outer_autocasts()):
        return False
    reason = onnx_graph.why_stale(target, module)
    if options.precompile:
        reason = "only a graph from PyTorch can be precompiled"
    if reason is not None and not calls:
        problem = f"the module cannot be saved as its ONNX graph, since {reason}"
        raise Error(Code.INVALID_INPUT, f"{problem}. Give example inputs to capture it.")
    return reason is None


def _updated(pairs: list[tuple[str, str]], changes: Mapping[str, str]) -> list[tuple[str, str]]:
    return [*(pair for pair in pairs if pair[0] not in changes), *changes.items()]


def _warn_of(omitted: list[str], name: str) -> None:
    if omitted:
        listed = ", ".join(dict.fromkeys(omitted))
        warnings.warn(f"{name} does not keep: {listed}", stacklevel=4)


def _validate_arguments(path: files.Writable, calls: list[Call], options: Options) -> None:
    if files.is_path(path) and Path(path).suffix.lower() != ".gmod":
        remedy = "For another format, gconv.convert that."
        raise Error(Code.INVALID_INPUT, f"{files.name_of(path)}: save writes a .gmod. {remedy}")
    if not all(isinstance(text, str) for item in options.metadata.items() for text in item):
        raise Error(Code.INVALID_INPUT, "metadata must map strings to strings")
    if options.keep_example and not calls:
        raise Error(Code.INVALID_INPUT, "example_outputs and keep_example need example inputs")


def _check_loadable(model: CapturedModel) -> None:
    """Refuse a graph that `load` would refuse, while the user still has the model."""
    functions = [graph.function for graph in model.graphs]
    weights = [program.weight_paths(function, model.writer.state) for function in functions]
    program.Program(functions, weights)


def _check_outputs(model: CapturedModel, outputs: Any) -> _Named:
    """Return the tensors among `outputs` under the graph's names, if they have its ranks."""
    flattener = Flattener(objects_as_records=True)
    flattener.describe(outputs, ())
    given = [leaf.value for leaf in flattener.leaves]
    module = _native.Module.of(ir.Module([model.graphs[0].function], model.writer.state))
    ports = [port for port in json.loads(module.inspect())["outputs"] if port["dtype"]]
    if [tensor.dim() for tensor in given] != [len(port["shape"]) for port in ports]:
        wanted = ", ".join(port["type"] for port in ports)
        raise Error(Code.INVALID_INPUT, f"example_outputs is not what the module returns: {wanted}")
    return [(port["name"], tensor) for port, tensor in zip(ports, given, strict=True)]


def _machine_code(
    target: Any,
    model: CapturedModel,
    record: ir.Module,
    base: _native.Module | None,
    options: Options,
) -> list[Piece]:
    """A loaded module keeps the code that it came with, for each graph that is still the same."""
    module = wrappers.unwrap(target) if isinstance(target, torch.nn.Module) else None
    info = getattr(module, module_state.INFO_ATTRIBUTE, None)
    own = info.program.pieces if info else []
    if not options.precompile:
        return precompile.still_valid(record, own)
    shared = machine_code.pieces_of(base.record()) if base else []
    sizes = [graph.sizes for graph in model.graphs]
    if info and info.program.trusts_pieces:
        return precompile.complete(record, sizes, [*shared, *own], [])
    return precompile.complete(record, sizes, shared, own)


def _describe(model: CapturedModel, outputs: _Named, options: Options) -> ir.Module:
    """Return all that the archive is to hold."""

    def store(value: Any) -> ir.TensorId:
        # An integer that is an input is a size, and so part of the example's shape.
        if options.keep_example or not torch.is_tensor(value):
            return model.writer.add(torch.as_tensor(value).detach().clone())
        return model.writer.add_shape_of(value)

    record = ir.Module([], model.writer.state, model.settings)
    record.producers = [("torch", str(torch.__version__))]
    record.notes.metadata = list(options.metadata.items())
    for position, graph in enumerate(model.graphs):
        record.functions.append(graph.function)
        if graph.example is not None:
            inputs = [(name, store(leaf.value)) for name, leaf in graph.example.items()]
            expected = [(name, store(x)) for name, x in outputs if position == 0]
            record.examples.append(ir.Example(inputs, expected, position))
    module_state.record_reads(record.state, [graph.reads for graph in model.graphs])
    return record
