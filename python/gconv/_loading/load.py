"""gconv.load."""

import contextlib
import gc
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _native
from gconv._error import Code, Error
from gconv._loading import building, checkpoint, into_module, into_state_dict
from gconv._loading.precompiled import methods as precompiled
from gconv._model import checkpoints, compile_settings, machine_code, module_state
from gconv._onnx import module as onnx_module
from gconv._storage import files, tensor_codec
from gconv._torch import aot_inductor, dispatcher, wrappers


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A graph's many objects set off a full pass over torch's, which takes as long as the rest."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def load(
    path: files.Readable,
    into: Any,
    device: str | torch.device | None,
    backend: str | Callable[..., Any] | None,
    compile: bool,
    allow: Iterable[str],
    mmap: bool,
    trust_kernels: bool,
) -> Any:
    stored = files.open_model(path)
    record = stored.record()
    allowed = {allow} if isinstance(allow, str) else set(allow)
    try:
        target = _parse_device(device)
        device_kinds = {tensor.device.kind for tensor in record.state.tensors if tensor.device}
        on_cpu = target.type == "cpu" if target else device_kinds <= {"cpu", "meta"}
        mapped = stored.map_storages() if mmap and on_cpu else []
        reader = tensor_codec.Reader(record.state, target, mapped)
        if checkpoints.is_checkpoint(record.state):
            if backend is not None:
                raise Error(
                    Code.INVALID_INPUT, "it is a checkpoint, which has no backend to replace"
                )
            return checkpoint.load(record.state, reader, into, target)
        if into is None and not record.functions:
            raise Error(Code.INVALID_INPUT, "it has no graph. Load it with into=YourModel().")
        if not isinstance(into, nn.Module | None):
            problem = f"`into` must be a module, not {type(into).__name__}"
            raise Error(Code.INVALID_INPUT, f"{problem}, since gconv.save was not given a tree")
        if into is not None and into_state_dict.is_state_dict(record):
            return into_state_dict.restore(into, record, target)
        settings = record.compile_settings
        compilers = compile_settings.resolve(settings, backend, allowed) if compile else {}
        if into is None and onnx_module.is_onnx(record):
            return _build_onnx(stored, record, compilers, target, mapped)
        # Tensors made in inference mode could never be trained.
        with torch.inference_mode(False), reader.batch():
            tree = module_state.read(record.state, reader)
        if into is None:
            runs_code = trust_kernels and compile and backend is None
            runs_code &= bool(machine_code.pieces_of(record))
            compiles = _can_compile(compilers, runs_code=runs_code, on_cpu=on_cpu)
            return _build(
                stored, record, tree, compilers, target, runs_code=runs_code, compiles=compiles
            )
        if trust_kernels and machine_code.pieces_of(record):
            warnings.warn("the stored code is not used, since `into` runs its own", stacklevel=4)
        return into_module.restore(into, tree, compilers, target)
    except Error as error:
        name = files.name_of(path)
        message = str(error) if str(error).startswith(name) else f"{name}: {error}"
        raise Error(error.code, message) from error.__cause__


def _parse_device(device: str | torch.device | None) -> torch.device | None:
    try:
        return None if device is None else torch.device(device)
    except RuntimeError:
        raise Error(Code.INVALID_INPUT, f"{device!r} is not a device") from None


def _can_compile(
    compilers: dict[str, compile_settings.Compiler], *, runs_code: bool, on_cpu: bool
) -> bool:
    """A file is often taken to a machine that has no compiler, where every call must still work."""
    if aot_inductor.has_cpp_compiler():
        return True
    if runs_code:
        return False  # A call for which the stored code does not serve warns by itself.
    if on_cpu and any(compiler.backend == "inductor" for compiler in compilers.values()):
        warnings.warn(
            "the module runs without compiling, since Inductor needs g++ or the compiler in CXX",
            stacklevel=5,
        )
        return False
    return True


def _build(
    stored: _native.Module,
    record: ir.Module,
    tree: dict[str, module_state.ModuleState],
    compilers: dict[str, compile_settings.Compiler],
    device: torch.device | None,
    *,
    runs_code: bool,
    compiles: bool,
) -> nn.Module:
    functions = [each for each in record.functions if each.signature] or record.functions[:1]
    if not record.state.submodules:
        _guess_mode(functions[0], tree)
    root = building.build(tree, functions, record.state, compilers, device, compiles=compiles)
    program = vars(root)[module_state.INFO_ATTRIBUTE].program
    program.pieces, program.trusts_pieces = machine_code.pieces_of(record), runs_code
    if runs_code:
        precompiled.install(root, stored)
    return root


def _build_onnx(
    stored: _native.Module,
    record: ir.Module,
    compilers: dict[str, compile_settings.Compiler],
    device: torch.device | None,
    mapped: list[Any],
) -> nn.Module:
    with torch.inference_mode(False):
        root = onnx_module.build(stored, record, device, mapped)
    if "" in compilers:
        wrappers.wrap_call(root, compilers[""])
    return root


def _guess_mode(function: ir.Function, tree: dict[str, module_state.ModuleState]) -> None:
    """A .pt2 file has no training flags, but its dropouts and batch norms tell the mode."""
    flags = {dispatcher.training_flag(node) for graph in function.graphs for node in graph.nodes}
    if flags - {None}:
        function.mode = ir.Mode.TRAIN if True in flags else ir.Mode.EVAL
    for contents in tree.values():
        contents.training = True in flags
