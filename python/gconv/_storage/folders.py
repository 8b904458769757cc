"""A folder of archives, on this machine or at a URL."""

import contextlib
from pathlib import Path

from gconv import _ir as ir
from gconv import _native
from gconv._error import Code, Error
from gconv._storage import files, urls


class Folder:
    def __init__(self, path: files.PathOrUrl) -> None:
        is_url = files.is_url(files.require_path(path, "path"))
        self._local = urls.local_path(str(path)) if is_url else Path(path)
        self._url = str(path).rstrip("/")

    def __truediv__(self, name: str) -> files.PathOrUrl:
        return f"{self._url}/{name}" if self._local is None else self._local / name

    def create(self) -> None:
        if self._local is None:
            urls.make_folder(self._url)
            return
        try:
            self._local.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(Code.BAD_FILE, f"cannot create {self._local}: {error.strerror}") from None

    def adopt(self, source: "Folder", names: list[str]) -> None:
        """Put bases where this folder's archives find them. A local writer links them by itself."""
        if self._local is None and source._url != self._url:
            for name in names:
                urls.copy(str(source / name), str(self / name))

    def write(
        self, name: str, record: ir.Module, compress: bool, base: _native.Module | None
    ) -> None:
        with files.destination(self / name, base) as local:
            _native.write_archive(record, local, compress, base, link_base=self._local is not None)

    def discard(self, name: str) -> None:
        """Remove a file if that can be done."""
        with contextlib.suppress(OSError, Error):
            if self._local is None:
                urls.remove(str(self / name))
            else:
                (self._local / name).unlink()
