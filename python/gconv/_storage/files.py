"""Opens and writes models by path or URL, or as bytes or open files."""

import contextlib
import io
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeGuard

from gconv import _native
from gconv._error import Code, Error
from gconv._storage import urls
from gconv._storage.temporary import temporary_path

PathOrUrl = str | os.PathLike[str]
Writable = PathOrUrl | IO[bytes]
Readable = Writable | bytes | bytearray | memoryview


def is_path(source: object) -> TypeGuard[PathOrUrl]:
    """Whether it is a path or a URL, and not bytes or an open file."""
    return isinstance(source, str | os.PathLike)


def is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+.:-]*://", source) is not None


def is_uploaded(target: object) -> bool:
    """Whether it is a URL on another machine, which is written by way of a temporary file."""
    return is_url(target) and urls.is_remote(str(target))


def name_of(source: object) -> str:
    """Return the name of a path, a URL, bytes or an open file, for messages."""
    if is_path(source):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else f"<{type(source).__name__}>"


def require_path(value: object, parameter: str) -> PathOrUrl:
    if not is_path(value):
        message = f"{parameter} must be a path, as a str or a Path, not {type(value).__name__}"
        raise Error(Code.INVALID_INPUT, message)
    return value


def open_model(source: Readable, *, whole: bool = True) -> _native.Module:
    """Open a model and its bases, to read all of it, or else only what is asked for."""
    if not is_path(source):
        return _open_copy(source, whole)
    module = urls.open_model(str(source), whole) if is_url(source) else _native.Module.load(source)
    if whole:
        module.chain()
    return module


def open_base(path: PathOrUrl | None) -> _native.Module | None:
    """An archive finds its base by name, so a base cannot be bytes or an open file."""
    return None if path is None else open_model(require_path(path, "base"))


@contextlib.contextmanager
def destination(
    target: Writable, base: _native.Module | None, source: _native.Module | None = None
) -> Iterator[PathOrUrl]:
    """Yield a local path to write. A URL or an open file gets its contents afterwards.

    The path for an open file is that of an archive.
    """
    if not is_path(target):
        with _copied_to(target, base) as local:
            yield local
    elif is_url(target):
        needed = (base.chain() if base else []) + (source.chain()[1:] if source else [])
        with urls.upload(os.fspath(target), needed) as local:
            yield local
    else:
        yield target


def _open_copy(source: Any, whole: bool) -> _native.Module:
    """Open a temporary copy. It is alone in its folder, so the model can name no other file."""
    is_bytes = isinstance(source, bytes | bytearray | memoryview)
    file = io.BytesIO(source) if is_bytes else source
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        kinds = "a path, a URL, the bytes of a file, or a file opened with 'rb'"
        raise Error(Code.INVALID_INPUT, f"a model must be {kinds}, not {type(source).__name__}")
    name = name_of(source)
    with temporary_path(name, name) as local:
        with local.open("wb") as copy:
            shutil.copyfileobj(file, copy)
            if copy.tell() == 0 and not is_bytes:
                problem = f"{name} is empty or at its end"
                raise Error(Code.BAD_FILE, f"{problem}. Call its seek(0) first.")
        return open_model(local, whole=whole)


@contextlib.contextmanager
def _copied_to(file: Any, base: _native.Module | None) -> Iterator[Path]:
    if not hasattr(file, "write") or isinstance(file, io.TextIOBase):
        kinds = "a path, a URL, or a file opened with 'wb', such as an io.BytesIO"
        raise Error(Code.INVALID_INPUT, f"the output must be {kinds}, not {type(file).__name__}")
    if base is not None:
        message = "an archive that has a base needs a path, beside which its base is kept"
        raise Error(Code.INVALID_INPUT, message)
    with temporary_path("model.gmod", name_of(file)) as local:
        yield local
        with local.open("rb") as written:
            shutil.copyfileobj(written, file)
