"""Keeps a fork from copying a session while another thread is changing it."""

import contextlib
import os
import threading
import weakref
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_forking = threading.RLock()
_held_for_fork = contextlib.ExitStack()


class Lock:
    """A lock that `os.fork` waits for. Unlike one in C++, Ctrl-C ends the wait for it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        with _forking:
            _locks.add(self._lock)

    def held(self) -> contextlib.AbstractContextManager[bool]:
        """A fork that is waiting goes first, or calls in quick succession could starve it."""
        with _forking:
            return self._lock


def _acquire_all() -> None:
    _held_for_fork.enter_context(_forking)
    for lock in list(_locks):
        _held_for_fork.enter_context(lock)


def _release_all() -> None:
    _held_for_fork.pop_all().close()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
