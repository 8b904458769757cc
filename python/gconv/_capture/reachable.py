"""Finds the objects that a model's code can get at: its attributes, closures and globals."""

import argparse
import functools
import gc
import sys
import threading
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from torch import nn

LRU_CACHE: Any = type(functools.cache(int))

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "sympy", "torch"}
_SCALARS = {type(None), bool, int, float, complex, str, bytes}
# The libraries' classes whose instances hold a user's objects.
_CONTAINER_TYPES = (
    *(dict, list, tuple, set, frozenset, deque),
    *(types.CellType, types.MethodType, classmethod, staticmethod, property),
    *(functools.partial, functools.cached_property, LRU_CACHE),
    *(argparse.Namespace, types.SimpleNamespace, threading.local, nn.Module),
)


class Reachable:
    """Follows names in code as well as references, but stays out of the libraries' own state."""

    def __init__(self, roots: Iterable[Any], known: Iterable[Any] = ()) -> None:
        """What only the `known` objects lead to is left out."""
        self.objects: list[Any] = []
        self.namespaces: dict[int, dict[str, Any]] = {}  # Of Python modules, by id.
        pending, seen = list(roots), set(map(id, known))
        while pending:
            value = pending.pop()
            if type(value) not in _SCALARS and id(value) not in seen:
                seen.add(id(value))
                self.objects.append(value)
                pending += self._parts(value)

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)  # isinstance would ask a proxy for its class.
        if kind is types.FunctionType:
            yield from value.__closure__ or ()
            if not _in_library(value.__globals__.get("__name__")):
                yield from (value.__defaults__, value.__kwdefaults__, vars(value))
                yield from self._named(value.__globals__, set(_names(value.__code__)))
        elif issubclass(kind, type):
            if is_users_class(value):
                yield from (*vars(value).values(), *value.__bases__)
        elif issubclass(kind, types.ModuleType):
            return
        elif issubclass(kind, _CONTAINER_TYPES) or is_users_class(kind):
            if kind.__dictoffset__ or issubclass(kind, threading.local):
                yield getattr(value, "__dict__", None)
            yield from gc.get_referents(value)

    def _named(self, namespace: dict[str, Any], names: set[str]) -> Iterator[Any]:
        """Yield what the names stand for in a namespace, and in the modules among those."""
        pending, seen = [namespace], {id(namespace)}
        while pending:
            scope = pending.pop()
            self.namespaces[id(scope)] = scope
            for value in (scope[name] for name in scope.keys() & names):
                if not issubclass(type(value), types.ModuleType):
                    yield value
                elif id(vars(value)) not in seen and not _in_library(vars(value).get("__name__")):
                    seen.add(id(vars(value)))
                    pending.append(vars(value))


def is_users_class(kind: type) -> bool:
    return not _in_library(kind.__module__)


def _in_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
