"""Save a compiled model whole, and run it again at once.

Importing this imports neither torch nor NumPy. Only `save`, `load` and `State` need torch.
Wherever a path is taken, so is any URL that fsspec knows. A model may also be read from bytes or an
open file, and saved to an open file.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any

from gconv import _extras, _native
from gconv._backend.recorder import Recorder
from gconv._error import Code as _Code
from gconv._error import Error
from gconv._model.example import Example
from gconv._runtime import gpu as _gpu
from gconv._runtime.session import Session
from gconv._storage import files as _files
from gconv._storage import stored_files as _stored_files
from gconv._storage.stored_state import State

if TYPE_CHECKING:
    import torch

__all__ = [
    "Error",
    "Example",
    "Recorder",
    "Session",
    "State",
    "convert",
    "devices",
    "diff",
    "examine",
    "files",
    "inspect",
    "load",
    "log",
    "prune",
    "save",
    "verify",
]


def save(
    module: Any,
    path: _files.Writable,
    example_inputs: Sequence[Any] | torch.Tensor | Example | None = None,
    *,
    methods: Mapping[str, Any] | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    example_outputs: Any = None,
    keep_example: bool = False,
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None,
    donate: Iterable[str | int] = (),
    compress: bool = False,
    base: _files.PathOrUrl | None = None,
    metadata: Mapping[str, str] | None = None,
    files: Mapping[str, _stored_files.Contents] | None = None,
    precompile: bool = False,
    background: bool = False,
) -> futures.Future[None] | None:
    """Write a module or a function, compiled or not, to a .gmod archive.

    The graph is captured by calling it on the examples. Without any, only the state and the
    compile settings are stored, for `load(path, into=...)`. `example_outputs` is what the module
    returns for them, for `verify` to compare with. The file has only the examples' shapes, unless
    that or `keep_example` is given. `dynamic_shapes` is as for `torch.export`; by default every
    size is dynamic that the model permits. `donate` gives the names or positions of the arguments
    that a call takes over. With `base`, an archive, only the difference from that is stored.
    `methods` maps the name of each further method to its arguments, an Example, or a list of those.
    `files` maps names to the paths or the bytes of files that the archive is to carry.
    With `precompile`, it holds Inductor's machine code for this machine too. With `background`, the
    state is copied and then written by another thread, and the result is a future.

    Anything that is not callable is stored as a checkpoint: a tree of modules, objects with a
    `state_dict`, random number generators, tensors, NumPy arrays and plain data.
    """
    _extras.require("torch", "gconv.save")
    from gconv._saving import calls as _calls
    from gconv._saving import save as _save

    main = Example(example_inputs, example_kwargs, dynamic_shapes)
    calls = _calls.make_calls(main, donate, {} if methods is None else methods)
    if example_outputs is not None and example_inputs is None and example_kwargs is None:
        raise Error(_Code.INVALID_INPUT, "example_outputs and keep_example need example inputs")
    keep_example = keep_example or example_outputs is not None
    retrace = keep_example or bool(methods)
    options = _save.Options(
        example_outputs,
        keep_example,
        retrace,
        precompile,
        compress,
        base,
        metadata or {},
        files or {},
        background,
    )
    return _save.save(module, path, calls, options)


def load(
    path: _files.Readable,
    *,
    into: Any = None,
    device: str | torch.device | None = None,
    backend: str | Callable[..., Any] | None = None,
    compile: bool = True,
    allow: Iterable[str] = (),
    mmap: bool = False,
    trust_kernels: bool = False,
) -> Any:
    """Return the saved module, for PyTorch to run. Nothing is compiled until the first call.

    With `into`, that module gets the state and the compile settings, and keeps its own code and
    its tensor objects. `backend` replaces the saved one, and `compile=False` leaves the settings
    out. `allow` names the Python modules from which a stored compiler function may be resolved.
    With `mmap`, large tensors stay in the mapped file, which must then not be changed in place.
    `trust_kernels` runs the machine code that the file holds, which can do all that a program can.

    Of a checkpoint, return the tree, with each object's state in place of the object. `into` is
    then a tree of the objects to restore.
    """
    _extras.require("torch", "gconv.load")
    from gconv._loading import load as _load

    return _load.load(path, into, device, backend, compile, allow, mmap, trust_kernels)


def files(path: _files.Readable) -> Mapping[str, bytes]:
    """Return the files that an archive carries, as a mapping that reads each when it is asked."""
    return _stored_files.StoredFiles(path)


def convert(
    src: _files.Readable,
    dst: _files.PathOrUrl,
    *,
    compress: bool = False,
    base: _files.PathOrUrl | None = None,
    opset: int | None = None,
    allow_loss: bool = False,
) -> None:
    """Write `src` in the format that the extension of `dst` names.

    What that format has no place for is an error, or with `allow_loss` a warning. `opset` is for
    a PyTorch model that is written as ONNX: 18 or more, and 21 by default. With `base`, an archive
    is stored as its difference from that one.
    """
    _files.require_path(dst, "dst")
    source, opened_base = _files.open_model(src), _files.open_base(base)
    with _files.destination(dst, opened_base, source) as local:
        losses = source.save(
            local,
            compress,
            allow_loss,
            opset or 0,
            opened_base,
            link_base=not _files.is_uploaded(dst),
        )
    for loss in losses:
        warnings.warn(loss.replace(os.fspath(local), os.fspath(dst)), stacklevel=2)


def inspect(path: _files.Readable) -> dict[str, Any]:
    """Return what `gconv inspect --json` prints. Unlike that, it knows which torch is installed."""
    report: dict[str, Any] = json.loads(_files.open_model(path, whole=False).inspect())
    for piece in report["precompiled"]:
        if piece["suits"] and piece["torch"] != _torch_version():
            piece.update(suits=False, reason=f"it needs torch {piece['torch']}")
    return report


def _torch_version() -> str | None:
    from importlib import metadata

    return next(
        (each.version.partition("+")[0] for each in metadata.distributions(name="torch")), None
    )


def examine(path: _files.Readable, *, target: str = "cpu") -> dict[str, Any]:
    """Return what `gconv examine --json` prints, for "cpu", "cuda", "onnx" or "python"."""
    report: dict[str, Any] = json.loads(_files.open_model(path, whole=False).examine(target))
    return report


def log(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Return the `archives` of `gconv log --json`: those in the folder, oldest first."""
    archives: list[dict[str, Any]] = json.loads(_native.describe_history(folder))["archives"]
    return archives


def prune(
    folder: str | os.PathLike[str], keep: int, *, dry_run: bool = False
) -> dict[str, list[str]]:
    """Keep the newest archives of each run. Return what `gconv prune --json` prints."""
    report: dict[str, list[str]] = json.loads(_native.prune(folder, keep, dry_run))
    return report


def devices() -> dict[str, Any]:
    """Return what `gconv devices --json` prints: the GPUs, the libraries, and what is missing."""
    _gpu.find_libraries()
    report: dict[str, Any] = json.loads(_native.describe_devices())
    return report


def diff(a: _files.Readable, b: _files.Readable) -> list[dict[str, str | None]]:
    """Return the differences that `gconv diff --json` lists: none if the models are the same."""
    report = json.loads(_files.open_model(a).diff(_files.open_model(b)))
    return list(report["differences"])


def verify(path: _files.Readable) -> dict[str, Any]:
    """Check every byte of an archive, and rerun its stored examples.

    Returns its `content_id`, a `digest` that covers its machine code too, and under `examples` a
    sentence on each. Raises Error with code 3 for damage, and with code 1 if an example does not
    give its stored outputs.
    """
    content_id, digest, passed, examples = _files.open_model(path).verify()
    if not passed:
        raise Error(_Code.DIFFERENCE, f"{_files.name_of(path)}: {'. '.join(examples)}")
    return {"content_id": content_id, "digest": digest, "examples": examples}
