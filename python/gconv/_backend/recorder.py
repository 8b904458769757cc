"""gconv.Recorder. Importing this does not import torch."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gconv._error import Code, Error
from gconv._storage import files

if TYPE_CHECKING:
    from torch import fx

    from gconv._backend.recording import Recording


class Recorder:
    """A backend for torch.compile that hands each graph on to another, and keeps a record of it.

    `backend` is a name or a function, and gets the mode and the options. Of each input, the record
    has the layout and the range of values, or with `real_inputs` a copy. If the backend raises,
    that graph's reproducer is written to `failure_folder`, which is by default a temporary one.
    """

    __module__ = "gconv"

    def __init__(
        self,
        backend: str | Callable[..., Any] = "inductor",
        *,
        real_inputs: bool = False,
        failure_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(backend, str) and not callable(backend):
            raise Error(Code.INVALID_INPUT, f"{backend!r} is neither a name nor a function")
        if failure_folder is not None:
            files.require_path(failure_folder, "failure_folder")
        self._backend = backend
        self._real_inputs, self._failure_folder = real_inputs, failure_folder
        self._recordings: list[Recording] = []

    def __repr__(self) -> str:
        return f"gconv.Recorder({self._backend!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with no graphs."""
        return vars(self) | {"_recordings": []}

    def __call__(
        self,
        module: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Callable[..., Any]:
        from gconv._backend.recording import Recording
        from gconv._torch import backends

        compiler = backends.bind_backend(self._backend, mode, options)
        recording = Recording(module, example_inputs, self._real_inputs)
        try:
            compiled: Callable[..., Any] = compiler(module, example_inputs)
        except backends.requests_to_dynamo():
            raise
        except Exception as error:
            self._recordings.append(recording)
            name = getattr(self._backend, "__name__", self._backend)
            failure = f"the backend {name} raised {type(error).__name__}: {error}"
            raise Error(Code.UNSUPPORTED, f"{failure}\n{self._save_failure()}") from error
        self._recordings.append(recording)
        return compiled

    def save_reproducers(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write graph_0.py and so on, in the order of compilation, and return their paths.

        If some graph cannot be written, the others are, and then an Error says why.
        """
        files.require_path(folder, "folder")
        paths, failures = [], []
        for number in range(len(self._recordings)):
            try:
                paths.append(self._save(number, folder))
            except Error as error:
                if error.code != Code.UNSUPPORTED:
                    raise
                failures.append(f"graph {number} has no reproducer: {error}")
        if failures:
            raise Error(Code.UNSUPPORTED, "\n".join(failures))
        return paths

    def _gconv_inner_backend(self) -> str | Callable[..., Any]:
        """`gconv.save` stores this backend, and not the recorder around it."""
        return self._backend

    def _save(self, number: int, folder: str | os.PathLike[str]) -> Path:
        path = Path(folder) / f"graph_{number}.py"
        self._recordings[number].save(path)
        return path

    def _save_failure(self) -> str:
        try:
            folder = self._failure_folder or tempfile.mkdtemp(prefix="gconv-")
            return f"A reproducer is in {self._save(len(self._recordings) - 1, folder).absolute()}"
        except (Error, OSError) as error:
            return f"No reproducer could be written: {error}"
