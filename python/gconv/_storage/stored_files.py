"""The files that an archive carries beside its model, such as a tokenizer."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from gconv import _ir as ir
from gconv import _native
from gconv._error import Code, Error
from gconv._storage import files

Contents = files.PathOrUrl | bytes | bytearray | memoryview


class StoredFiles(Mapping[str, bytes]):
    """Reads each file when it is looked up."""

    def __init__(self, path: files.Readable) -> None:
        self._module = files.open_model(path, whole=False)
        self._names = dict.fromkeys(self._module.file_names())

    def __getitem__(self, name: str) -> bytes:
        if name not in self._names:
            raise KeyError(name)
        return self._module.read_file(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<stored files {list(self._names)}>"


def read_all(given: Mapping[str, Contents]) -> dict[str, _native.Storage]:
    """Read what `save` was given as `files`, and refuse any name that an archive cannot hold."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise Error(Code.INVALID_INPUT, "files must be a dict from names to paths or bytes")
    storages = {name: _native.Storage(_read(name, given[name])) for name in sorted(given)}
    trial = ir.Module()
    add(trial, storages)
    try:
        _native.Module.of(trial)
    except Error as error:
        raise Error(Code.INVALID_INPUT, str(error)) from None
    return storages


def add(record: ir.Module, storages: Mapping[str, _native.Storage]) -> None:
    for name, storage in storages.items():
        record.files.append(ir.File(name, ir.StorageId(len(record.state.storages))))
        record.state.storages.append(storage)


def _read(name: str, contents: Contents) -> bytes:
    if isinstance(contents, bytes | bytearray | memoryview):
        return bytes(contents)
    remedy = "Give a file's path, or the contents as bytes."
    if not files.is_path(contents):
        raise Error(Code.INVALID_INPUT, f"files[{name!r}] is a {type(contents).__name__}. {remedy}")
    try:
        return Path(contents).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        problem = f"files[{name!r}]: cannot read {files.name_of(contents)[:200]!r}: {reason}"
        raise Error(Code.BAD_FILE, f"{problem}. {remedy}") from None
