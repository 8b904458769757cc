"""Opens and writes models by path or by URL. fsspec is imported only for a URL."""

import contextlib
import os
import re
from collections.abc import Iterator

from gconv import _native

PathOrUrl = str | os.PathLike[str]


def is_url(path: PathOrUrl) -> bool:
    return isinstance(path, str) and re.match(r"[A-Za-z][\w+.:-]*://", path) is not None


def open_model(path: PathOrUrl, *, whole: bool = True) -> _native.Module:
    """Open a model and its bases, to read all of it, or else only what is asked for."""
    if is_url(path):
        from gconv import _urls

        module = _urls.open_model(os.fspath(path), whole)
    else:
        module = _native.Module.load(path)
    if whole:
        module.chain()
    return module


def open_base(path: PathOrUrl | None) -> _native.Module | None:
    return None if path is None else open_model(path)


@contextlib.contextmanager
def destination(
    path: PathOrUrl, base: _native.Module | None, source: _native.Module | None = None
) -> Iterator[PathOrUrl]:
    """Yield a local path to write. For a URL, what is written there is uploaded afterwards."""
    if not is_url(path):
        yield path
        return
    from gconv import _urls

    needed = (base.chain() if base else []) + (source.chain()[1:] if source else [])
    with _urls.upload(os.fspath(path), needed) as local:
        yield local
