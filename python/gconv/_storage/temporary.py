"""A local file that takes the place of a URL or an open file, since the extension needs a path."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gconv._error import Code, Error


@contextlib.contextmanager
def temporary_path(like: str, shown: str, shown_folder: str = "") -> Iterator[Path]:
    """Yield a path in a new folder, with the file name of `like`. Errors call it `shown`."""
    try:
        with tempfile.TemporaryDirectory(prefix="gconv-") as folder:
            local = Path(folder, Path(like).name[-200:] or "model")
            try:
                yield local
            except Error as error:
                message = str(error).replace(str(local), shown)
                message = message.replace(folder + os.sep, shown_folder)
                raise Error(error.code, message) from error.__cause__
    except (OSError, ValueError) as error:
        problem = f"{type(error).__name__}: {error}"
        raise Error(Code.BAD_FILE, f"cannot copy {shown} through TMPDIR: {problem}") from error
