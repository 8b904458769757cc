"""Replaces an attribute of one of torch's modules or classes for the length of a block."""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
