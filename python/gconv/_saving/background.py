"""Writes an archive on another thread, and sees that its failure is not missed."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent import futures

from gconv._error import Code, Error


class _Save(futures.Future[None]):
    """Knows whether anyone has asked how it ended."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.is_reported = name, False

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.is_reported = True
        return error

    def result(self, timeout: float | None = None) -> None:
        self.exception(timeout)
        super().result()


_pending: list[_Save] = []
os.register_at_fork(after_in_child=_pending.clear)


def start(write: Callable[[], object], name: str) -> futures.Future[None]:
    save = _Save(name)
    save.set_running_or_notify_cancel()

    def run() -> None:
        try:
            write()
        except BaseException as error:
            save.set_exception(error)
        else:
            save.set_result(None)

    # It is no daemon, so the interpreter waits for it at exit.
    threading.Thread(target=run, name="gconv.save", daemon=False).start()
    _pending.append(save)
    return save


def wait() -> None:
    """Wait for the saves in progress. Raise if one failed, and nobody has asked about it."""
    for save in list(_pending):
        futures.wait([save])
        if save in _pending:
            _pending.remove(save)
        if not save.is_reported and (error := save.exception()):
            code = error.code if isinstance(error, Error) else Code.BAD_FILE
            raise Error(code, f"the earlier save of {save.name} failed: {error}") from error


@atexit.register
def _report_at_exit() -> None:
    try:
        wait()
    except Error as error:
        sys.stderr.write(f"gconv: {error}\n")
