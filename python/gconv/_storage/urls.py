"""Files on other machines, through fsspec, which is imported only once there is a URL."""

import contextlib
import json
import mmap
import os
import urllib.parse
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gconv import _extras, _native
from gconv._error import Code, Error
from gconv._storage.temporary import temporary_path

INDEX = "index.gmod"  # Of a distributed checkpoint's folder.


@contextlib.contextmanager
def _failing_to(verb: str, url: str) -> Iterator[None]:
    """Report any exception as an Error, since each of fsspec's file systems has its own."""
    try:
        yield
    except Error:
        raise
    except ImportError as error:
        raise Error(Code.UNSUPPORTED, f"cannot {verb} {url}: {error}") from error
    except FileNotFoundError as error:
        raise Error(Code.BAD_FILE, f"cannot {verb} {url}: No such file or folder") from error
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise Error(Code.BAD_FILE, f"cannot {verb} {url}: {reason}") from error


def _resolve(url: str) -> tuple[Any, str]:
    """Return the file system, or None for this machine's, and the path within it."""
    with _failing_to("open", url):
        _extras.require("urls", "a URL")
        import fsspec

        system, path = fsspec.url_to_fs(url)
    return None if "file" in _protocols(system) else system, path


def _protocols(system: Any) -> Collection[str]:
    return (system.protocol,) if isinstance(system.protocol, str) else tuple(system.protocol)


def _temporary_path(url: str, path: str) -> contextlib.AbstractContextManager[Path]:
    return temporary_path(path, url, "".join(url.rpartition("/")[:2]))


def _join(file: str, folder: str, name: str) -> str:
    """Return the path of `name` in `folder`, which is relative to the folder of `file`."""
    parents = file.split("/")[: -2 if folder == ".." else -1]
    return "/".join([*parents, *([] if folder in ("", "..") else [folder]), name])


class RemoteFile:
    """One file, as the extension reads it. With `whole`, it is downloaded in one go."""

    def __init__(self, name: str, system: Any, path: str, whole: bool) -> None:
        self.name, self.location = name, system.unstrip_protocol(path)
        self._system, self._path, self._whole = system, path, whole
        with _failing_to("read", name):
            system.invalidate_cache(path)
            facts = system.info(path)
        self.is_folder = facts["type"] == "directory"
        if facts["size"] is None:
            raise Error(Code.BAD_FILE, f"cannot read {name}: the server does not give its size")
        self.size = int(facts["size"])

    def read(self, offset: int, size: int) -> bytes:
        if size == 0:
            return b""
        with _failing_to("read", self.name):
            data = self._system.cat_file(self._path, start=offset, end=offset + size)
        if len(data) == self.size:  # Some servers ignore a range.
            data = data[offset : offset + size]
        if len(data) != size:
            problem = f"{len(data)} bytes came for {size}. Was it replaced?"
            raise Error(Code.BAD_FILE, f"cannot read {self.name}: {problem}")
        return bytes(data)

    def download(self, local: Path) -> None:
        with _failing_to("read", self.name):
            self._system.get_file(self._path, str(local))

    def local_copy(self) -> _native.Storage | None:
        if not self._whole or self.size == 0:
            return None
        with _temporary_path(self.name, self._path) as local, _failing_to("read", self.name):
            self.download(local)
            with local.open("rb") as file:
                mapping = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        return _native.Storage(mapping)

    def sibling(self, relative: bytes) -> "RemoteFile | None":
        """The extension may put a folder before the name: that of the bases' links, or `..`."""
        folder, _, name = relative.decode(errors="replace").rpartition("/")
        if "http" in _protocols(self._system):
            name = urllib.parse.quote(urllib.parse.unquote(name), safe="")
        path, shown = (_join(whole, folder, name) for whole in (self._path, self.name))
        # The name comes from a file, and some file systems decode what they are given.
        if "/" in urllib.parse.unquote(name):
            return None
        with _failing_to("read", shown):
            self._system.invalidate_cache(path)
            found = self._system.isfile(path)
        return RemoteFile(shown, self._system, path, self._whole) if found else None

    def sibling_names(self) -> list[bytes]:
        with _failing_to("list the folder of", self.name):
            paths = self._system.ls(self._path.rpartition("/")[0], detail=False)
        return [os.fsencode(path.rpartition("/")[2]) for path in paths if path != self._path]


class _StagedUpload(RemoteFile):
    """A local file, seen from the place that it is about to be uploaded to."""

    def __init__(self, name: str, system: Any, path: str, local: Path) -> None:
        self.name, self.location, self.size = name, name, local.stat().st_size
        self._system, self._path, self._whole, self._local = system, path, False, local

    def read(self, offset: int, size: int) -> bytes:
        with self._local.open("rb") as file:
            file.seek(offset)
            return file.read(size)


def is_remote(url: str) -> bool:
    return _resolve(url)[0] is not None


def copy(source: str, target: str) -> None:
    """Copy a file within one file system, which an object store does without a download."""
    (system, source_path), (other, target_path) = _resolve(source), _resolve(target)
    if system is not other:
        raise Error(Code.UNSUPPORTED, f"{source} and {target} are not on one file system")
    with _failing_to("write", target):
        system.cp_file(source_path, target_path)


def make_folder(url: str) -> None:
    """An object store has no folders, and would take this for a bucket to make."""
    system, path = _resolve(url)
    with _failing_to("create", url):
        if not getattr(system, "async_impl", False):
            system.makedirs(path, exist_ok=True)


def remove(url: str) -> None:
    system, path = _resolve(url)
    with _failing_to("remove", url):
        system.rm_file(path)


def local_path(url: str) -> Path | None:
    system, path = _resolve(url)
    return Path(path) if system is None else None


def open_model(url: str, whole: bool) -> _native.Module:
    system, path = _resolve(url)
    if system is None:
        return _native.Module.load(path)
    remote = RemoteFile(url, system, path, whole)
    if remote.is_folder:
        index = RemoteFile(f"{url.rstrip('/')}/{INDEX}", system, f"{path}/{INDEX}", whole)
        return _native.Module.open_remote(index, is_index=True)
    if _native.is_archive(remote.read(0, min(remote.size, 8))):
        return _native.Module.open_remote(remote)
    # Any other format is read from a copy, which stays open once it has no name.
    with _temporary_path(url, path) as local:
        remote.download(local)
        try:
            return _native.Module.load(local)
        except Error as error:
            if error.code != Code.BAD_FILE or not _fetch_side_files(remote, local):
                raise
        return _native.Module.load(local)


def _fetch_side_files(remote: RemoteFile, local: Path) -> bool:
    """Download the files beside `remote` whose names it holds, and return whether there are any."""
    names: list[bytes] = []
    # A server may have no listing, and the error that led here says more than that.
    with contextlib.suppress(Error, ValueError), local.open("rb") as file:
        text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        names = [
            name for name in remote.sibling_names() if name.strip(b".") and text.find(name) >= 0
        ]
    found = {name: side for name in names if (side := remote.sibling(name))}
    for name, side in found.items():
        side.download(local.with_name(os.fsdecode(name)))
    return bool(found)


def _is_needed(remote: RemoteFile) -> bool:
    """Whether an archive in the same folder has this file for its base."""
    names: list[bytes] = []
    with contextlib.suppress(Error):  # Some stores may be written to, but not listed.
        names = [name for name in remote.sibling_names() if name.lower().endswith(b".gmod")]
    for name in names:
        with contextlib.suppress(Error):
            if (other := remote.sibling(name)) is None:
                continue
            module = _native.Module.open_remote(other)
            base = json.loads(module.inspect())["base"]
            named = base and remote.location.endswith(f"/{base['file_name']}")
            if named and remote.location in module.chain():
                return True
    return False


def _require_base(archive: _StagedUpload) -> None:
    """A base cannot be linked to at a URL, so check that readers will find it where it is."""
    try:
        _native.Module.open_remote(archive).chain()
    except Error as error:
        message = f"cannot write {archive.name}, since its readers would fail: {error}"
        raise Error(Code.INVALID_INPUT, message) from error.__cause__


@contextlib.contextmanager
def upload(url: str, bases: Collection[str]) -> Iterator[Path]:
    """Yield a path to write, and then upload it, after any files that were written beside it."""
    system, path = _resolve(url)
    if system is None:
        yield Path(path)
        return
    with _failing_to("write", url):
        system.invalidate_cache(path)
        old = RemoteFile(url, system, path, whole=False) if system.isfile(path) else None
    suffix = Path(path).suffix.lower()
    if old and (old.location in bases or (suffix == ".gmod" and _is_needed(old))):
        problem = "it is a base that an archive needs. Write to another name."
        raise Error(Code.INVALID_INPUT, f"cannot overwrite {url}: {problem}")
    with _temporary_path(url, path) as local:
        if old and suffix == ".py":
            old.download(local)  # For the writer, which replaces only what gconv wrote.
        yield local
        if suffix == ".gmod":
            _require_base(_StagedUpload(url, system, path, local))
        folder = "".join(path.rpartition("/")[:2])
        with _failing_to("write", url):
            for side in sorted(set(local.parent.iterdir()) - {local}):
                system.put_file(str(side), folder + side.name)
            system.put_file(str(local), path)
