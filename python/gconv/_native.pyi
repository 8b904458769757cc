"""The extension, built from python/extension."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gconv import _ir as ir

_Elements = TypeVar("_Elements")
# Named tensors. One on the host is a dtype's code, a shape and row-major elements.
_Tensors = list[tuple[str, tuple[int, list[int], _Elements] | GpuTensor]]
_Tree = Any  # A gconv._codegen.formulas.Tree.
_Path = str | os.PathLike[str]

class Storage:
    """Immutable bytes. A buffer is a 1-d uint8 array, by DLPack or the buffer protocol."""

    def __init__(self, buffer: object, /) -> None:
        """Borrow the buffer's bytes, which must not change while the storage lives."""
    def copy(self) -> Storage: ...
    @property
    def size(self) -> int: ...

class GpuTensor:
    """A dense tensor on a GPU. A stream is a cudaStream_t."""

    @staticmethod
    def from_capsule(capsule: object, writer_stream: int, /) -> GpuTensor: ...
    def to_capsule(self, reader_stream: int, versioned: bool, /) -> object: ...
    def download(self) -> Storage: ...
    @property
    def dtype(self) -> int: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def device(self) -> int: ...

class Module:
    @staticmethod
    def load(path: _Path, /) -> Module: ...
    @staticmethod
    def of(record: ir.Module, /) -> Module: ...
    @staticmethod
    def open_remote(archive: object, /, is_index: bool = False) -> Module:
        """Open a gconv._storage.urls.RemoteFile, or the distributed checkpoint that it indexes."""
    def chain(self) -> list[str]:
        """Find an archive's bases. Return where it is, and then where each of them is."""
    def verify(self) -> tuple[str, str, bool, list[str]]:
        """The content id, the digest, whether the examples passed, and a sentence on each."""
    def save(
        self,
        path: _Path,
        compress: bool,
        allow_loss: bool,
        opset: int,
        base: Module | None,
        /,
        link_base: bool = True,
    ) -> list[str]: ...
    def inspect(self) -> str: ...
    def examine(self, target: str, /) -> str: ...
    def diff(self, other: Module, /) -> str: ...
    def graphs(self) -> str:
        """The JSON of a gconv._viewer.listing.Listing. See src/reports/graphs.h for these three."""
    def graphs_as_compared(self, other: Module, /) -> str: ...
    def origins(self, in_session: bool) -> str: ...
    def record(self) -> ir.Module: ...
    def revised(self, record: ir.Module, /) -> Module:
        """The record, with this module's functions, and the notes that a record has no place for."""
    def onnx_buffers(self) -> list[int]:
        """The positions of the float entries that training must leave alone."""
    def function_hash(self, position: int, /) -> str: ...
    def map_storages(self) -> list[NDArray[np.uint8] | None]:
        """Each storage in a copy-on-write mapping of the file, or None if it must be copied."""
    def entry_names(self) -> list[str]: ...
    def read_entry(self, position: int, /) -> tuple[int, list[int], NDArray[np.uint8]]:
        """A dtype's code, a shape and a copy of the row-major elements."""
    def file_names(self) -> list[str]: ...
    def read_file(self, name: str, /) -> bytes: ...
    def result_names(self, function: int, /) -> list[str]: ...
    def interfaces(self) -> list[ir.Function]:
        """Each variant of each method, with no nodes but its checks."""

class SessionState:
    """State that is apart from a session's own, but is for that session alone."""

class Session:
    """A method that is given no `state` works on the session's own."""

    def __init__(
        self,
        module: Module,
        /,
        device: str,
        threads: int,
        trust_kernels: bool = False,
        tf32: bool = False,
        tf32_convolutions: bool | None = None,
        capture: bool = False,
        carry: dict[str, str] = ...,
    ) -> None: ...
    def run(
        self, inputs: _Tensors[Storage], /, function: int | str = 0, state: SessionState | None = None
    ) -> _Tensors[NDArray[np.uint8]]:
        """Borrow the inputs for the call. The results are the caller's to write to."""
    def check(self, inputs: _Tensors[Storage], function: int, /) -> None:
        """Raise if the function does not take the inputs, together with the carried ones."""
    def export_state(self, state: SessionState | None = None) -> _Tensors[NDArray[np.uint8]]:
        """Copies, on the host, of all that calls have written."""
    def import_state(self, tensors: _Tensors[Storage], /, state: SessionState | None = None) -> None: ...
    def select_rows(self, rows: list[int], /, state: SessionState | None = None) -> None: ...
    def truncate(self, name: str, axis: int, size: int, /, state: SessionState | None = None) -> None: ...

def copy_storages(pairs: Sequence[tuple[Storage, object]], /) -> None:
    """Fill each buffer from its storage, in parallel."""

def import_program(program: str, module: ir.Module, /) -> ir.Function:
    """Import torch's JSON, whose weights name entries of the module's state."""

def describe_devices() -> str: ...
def describe_history(folder: _Path, /) -> str: ...
def prune(folder: _Path, keep: int, dry_run: bool, /) -> str: ...
def start_trace() -> None: ...
def save_trace(path: str, /) -> None: ...
def parse_formula(text: str, /) -> _Tree | None: ...
def plan_guards(
    function: ir.Function, input_names: list[str], /
) -> tuple[
    list[tuple[str, int, int | None]], list[tuple[str, _Tree, str]], list[tuple[str, _Tree]]
]:
    """The steps of src/ir/guards.h.

    A size is its symbol, its input's position and its axis. A definition is a symbol, its value and
    the symbol of the size that it comes from. A condition is its text and its tree.
    """

def upload(device: int, transfers: list[tuple[Storage, int]], /) -> None:
    """Stream each storage to an address on the GPU, and wait for them all."""

def search_for_libraries_in(site_packages: bytes, /) -> None: ...
def missing_features(features: list[str], /) -> list[str]: ...
def is_archive(start: bytes, /) -> bool: ...
def write_archive(
    module: ir.Module,
    path: _Path,
    compress: bool,
    /,
    base: Module | None = None,
    link_base: bool = True,
) -> None:
    """Without `link_base`, the base is only named, as for a file that is to be uploaded."""

def write_reproducer(module: ir.Module, inputs: list[Any], path: _Path, /) -> None:
    """Each input is a gconv._backend.recording.Input."""
