"""Tells whether anything has been assigned in a tree of modules, in a few microseconds each."""

import itertools
import operator
from collections.abc import Collection, Iterable
from typing import Any

from torch import nn

from gconv._model import snapshots
from gconv._torch import nn_internals


class Watch:
    """It holds no reference to the root, so that it can be kept for as long as that lives."""

    def __init__(self, root: nn.Module, values: Iterable[Any]) -> None:
        """`values` are those of the attributes whose contents matter too."""
        self._children = list(root.modules())[1:]
        self._classes = list(map(type, self._children))
        tables: list[Any] = []
        for module in (root, *self._children):
            tables += (vars(module), *nn_internals.tables_of_calls(module))
        held = [x for x in snapshots.contained(values) if isinstance(x, dict | list | set)]
        self._empty = [each for each in tables if not each]
        self._views: list[Collection[Any]] = [
            each.values() for each in (*tables, *held) if isinstance(each, dict) and each
        ]
        self._views += held
        self._lengths = list(map(len, self._views))
        self._items = list(itertools.chain.from_iterable(self._views))

    def saw_change(self) -> bool:
        return (
            any(self._empty)
            or list(map(len, self._views)) != self._lengths
            or not all(map(operator.is_, itertools.chain.from_iterable(self._views), self._items))
            or list(map(type, self._children)) != self._classes
        )
