"""What Inductor built for one variant of a method on one machine, as an archive holds it.

docs/internals/gmod-format.md describes the bytes.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

import torch

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import formulas
from gconv._error import Code, Error
from gconv._torch import aot_inductor

_LAYOUT = 1
_MANIFEST = "manifest.json"


@dataclass
class Build:
    """A library for one part of a graph, and the calls that it is right for."""

    library: str
    shapes: list[list[int | str]]  # Each input's sizes, as numbers or as symbols.
    guards: list[str]
    orders: list[list[int]]  # Each input is dense, with these axes from outermost to innermost.
    written: list[int]  # The positions of the inputs that it changes.
    exact: list[int]  # Those of the inputs for which a copy in that order would not do.
    views: list[int | None]  # For each result, the input that it is a view of, if any.

    def admits(self, shapes: Sequence[Sequence[int]]) -> bool:
        sizes: dict[str, int] = {}
        for wanted, given in zip(self.shapes, shapes, strict=True):
            if len(wanted) != len(given):
                return False
            for each, size in zip(wanted, given, strict=True):
                if size != (each if isinstance(each, int) else sizes.setdefault(each, size)):
                    return False
        return all(formulas.holds(guard, sizes) for guard in self.guards)


@dataclass
class Package:
    settings: str  # What `global_settings` gave when it was built.
    parts: dict[str, list[Build]]  # By `parts.Part.key`.
    libraries: dict[str, aot_inductor.Files]

    def pack(self) -> bytes:
        parts = {key: list(map(asdict, builds)) for key, builds in self.parts.items()}
        manifest = {"layout": _LAYOUT, "settings": self.settings, "parts": parts}
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
            for name, files in self.libraries.items():
                for suffix, contents in files.items():
                    archive.writestr(zipfile.ZipInfo(name + suffix), contents)
        return packed.getvalue()


def unpack(code: _native.Storage) -> Package | None:
    """Return None if a later gconv laid it out in another way."""
    _native.copy_storages([(code, packed := bytearray(code.size))])
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["layout"] != _LAYOUT:
                return None
            parts = {key: [Build(**x) for x in builds] for key, builds in manifest["parts"].items()}
            libraries: dict[str, aot_inductor.Files] = {
                build.library: {} for builds in parts.values() for build in builds
            }
            for path in map(PurePosixPath, set(archive.namelist()) - {_MANIFEST}):
                libraries[path.stem][path.suffix] = archive.read(str(path))
            return Package(manifest["settings"], parts, libraries)
    except (AttributeError, LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise Error(Code.BAD_FILE, f"the stored machine code is damaged: {error}") from None


@dataclass(frozen=True)
class Piece:
    """A packed Package and what it needs. Its bytes stay in their file until they are read."""

    graph: str  # The function's hash.
    architecture: str
    torch_version: str
    features: tuple[str, ...]
    code: _native.Storage

    def obstacle(self, device: torch.device) -> str | None:
        """Say why this machine cannot run it, for a function on that device."""
        if self.torch_version != aot_inductor.public_version(torch.__version__):
            return f"it needs torch {self.torch_version}"
        if missing := _native.missing_features(list(self.features)):
            return f"this processor lacks {', '.join(missing)}"
        if self.architecture != architecture_of(device):
            return f"it needs {self.architecture}"
        return None


def pieces_of(record: ir.Module) -> list[Piece]:
    return [
        Piece(x.key, x.architecture, x.torch, tuple(x.features), record.state.storages[x.code])
        for x in record.kernels
        if x.torch
    ]


def add(record: ir.Module, pieces: Sequence[Piece]) -> None:
    for each in pieces:
        code = ir.StorageId(len(record.state.storages))
        record.state.storages.append(each.code)
        needs = each.torch_version, list(each.features)
        record.kernels.append(ir.Kernel(each.graph, each.architecture, code, *needs))


def architecture_of(device: torch.device) -> str | None:
    if device.type == "cuda" and (device.index or 0) < torch.cuda.device_count():
        return "sm_{}{}".format(*torch.cuda.get_device_capability(device))
    return aot_inductor.BASELINE if device.type == "cpu" else None


def global_settings() -> str:
    """Those of torch's that decide what code is built."""
    kind = "deterministic" if torch.are_deterministic_algorithms_enabled() else "any"
    return f"the default dtype {torch.get_default_dtype()} and {kind} algorithms"


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)
