"""gconv.load."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import nn

from gconv import (
    _compilers,
    _files,
    _forward,
    _into,
    _loaded,
    _plain,
    _state,
    _state_dict,
    _tensors,
)
from gconv import _ir as ir
from gconv import _torch_private as private
from gconv._error import Code, Error

_Item = TypeVar("_Item")


def load(
    path: _files.Readable,
    into: nn.Module | None,
    device: str | torch.device | None,
    backend: str | Callable[..., Any] | None,
    compile: bool,
    allow: Iterable[str],
    mmap: bool,
) -> nn.Module:
    stored = _files.open_model(path)
    record = stored.record()
    allowed = {allow} if isinstance(allow, str) else set(allow)
    try:
        if into is None and not record.functions:
            raise Error(Code.INVALID_INPUT, "it has no graph. Load it with into=YourModel().")
        if not isinstance(into, nn.Module | None):
            raise Error(Code.INVALID_INPUT, f"`into` must be a module, not {type(into).__name__}")
        if into is not None and _state_dict.is_state_dict(record):
            return _state_dict.restore(into, record, _parse_device(device))
        compilers = _compilers.resolve(record.compile_settings, backend, allowed) if compile else {}
        target = _parse_device(device)
        homes = {tensor.device.kind for tensor in record.state.tensors if tensor.device}
        on_cpu = target.type == "cpu" if target else homes <= {"cpu", "meta"}
        mapped = stored.map_storages() if mmap and on_cpu else []
        reader = _tensors.Reader(record.state, target, mapped)
        # Tensors made in inference mode could never be trained.
        with torch.inference_mode(False), reader.batch():
            tree = _state.read(record.state, reader)
        if into is None:
            return _build(record, tree, compilers, target)
        return _restore(into, tree, compilers, target)
    except Error as error:
        name = _files.name_of(path)
        message = str(error) if str(error).startswith(name) else f"{name}: {error}"
        raise Error(error.code, message) from error.__cause__


def _parse_device(device: str | torch.device | None) -> torch.device | None:
    try:
        return None if device is None else torch.device(device)
    except RuntimeError:
        raise Error(Code.INVALID_INPUT, f"{device!r} is not a device") from None


def _build(
    record: ir.Module,
    tree: dict[str, _state.Contents],
    compilers: dict[str, _compilers.Compiler],
    device: torch.device | None,
) -> nn.Module:
    function = record.functions[0]
    if not record.state.submodules:
        _guess_mode(function, tree)
    weights = _forward.weight_paths(function, record.state)
    devices = [device or _tensors.decode_device(home) for home in _forward.home_devices(function)]
    return _loaded.build(tree, function, weights, compilers, devices)


def _guess_mode(function: ir.Function, tree: dict[str, _state.Contents]) -> None:
    """A .pt2 file has no training flags, but its dropouts and batch norms tell the mode."""
    flags = {private.training_flag(node) for graph in function.graphs for node in graph.nodes}
    if flags - {None}:
        function.mode = ir.Mode.TRAIN if True in flags else ir.Mode.EVAL
    for contents in tree.values():
        contents.training = True in flags


def _restore(
    into: nn.Module,
    tree: dict[str, _state.Contents],
    compilers: dict[str, _compilers.Compiler],
    device: torch.device | None,
) -> nn.Module:
    for path, compiler in compilers.items():
        if path not in tree:
            raise Error(Code.BAD_FILE, f"it has compile settings for {path!r}, which is no module")
        compiler(lambda: None)  # Any refusal comes before the first change.
    root = _state.without_data_parallel(into)
    # The wrapper's own attributes are about the processes and devices of the run that saved it.
    if tree[""].type_name in set(map(_plain.type_name, _state.DATA_PARALLEL)) and "module" in tree:
        outermost = {"": compilers[""]} if "" in compilers else {}
        tree, compilers = _inside(tree), _inside(compilers) | outermost
    modules = dict(_state.walk(root))
    _into.restore(root, tree, device)
    for path, compiler in compilers.items():
        private.wrap_call(private.unwrap(modules[path]), compiler)
        if path:
            parent, _, name = path.rpartition(".")
            bare = private.needless_wrappers_off(modules[path])
            private.children(private.unwrap(modules[parent]))[name] = bare
    return private.needless_wrappers_off(into) if "" in compilers else into


def _inside(by_path: dict[str, _Item]) -> dict[str, _Item]:
    """Keep what belongs to the child `module`, by the paths within that."""
    parts = ((path.partition("."), item) for path, item in by_path.items())
    return {rest: item for (first, _, rest), item in parts if first == "module"}
