"""What tracing a model does outside its modules: it draws random numbers, and fills caches."""

import contextlib
import gc
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gconv._capture.reachable import LRU_CACHE, Reachable, is_users_class
from gconv._error import Code, Error
from gconv._model import snapshots
from gconv._torch import fx_nodes


class _Generator(NamedTuple):
    name: str
    get_state: Callable[[], Any]
    set_state: Callable[[Any], None]


class SideEffects:
    """Watches all that a model's code can reach, and so may change while it is traced."""

    def __init__(self, roots: Iterable[Any]) -> None:
        reachable = Reachable(roots)
        self._objects = reachable.objects
        self._holders = [*filter(_is_holder, self._objects), *reachable.namespaces.values()]
        self._caches = [each for each in self._objects if type(each) is LRU_CACHE]
        self._generators = [
            _Generator("Python's random module", random.getstate, random.setstate),
            _Generator("numpy.random", lambda: np.random.get_state(False), np.random.set_state),
            *filter(None, map(_as_generator, self._objects)),
        ]

    @contextlib.contextmanager
    def without_random_numbers(self) -> Iterator[None]:
        """Refuse a draw, which the graph would repeat for ever, and rewind the generators."""
        states = [generator.get_state() for generator in self._generators]
        try:
            yield
        finally:
            drawn = []
            for generator, state in zip(self._generators, states, strict=True):
                if pickle.dumps(generator.get_state()) != pickle.dumps(state):
                    generator.set_state(state)
                    drawn.append(generator.name)
        if drawn:
            problem = f"the call draws from {drawn[0]}, and a graph would keep one draw for ever"
            remedy = "Draw with torch instead, or save without examples and load with into=."
            raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")

    @contextlib.contextmanager
    def without_leaked_fake_tensors(self, *, always: bool = False) -> Iterator[None]:
        """Afterwards, remove the fake tensors and symbolic sizes that the code has kept.

        With `always`, remove whatever it has kept.
        """
        contents = snapshots.ContainerSnapshot(self._holders)
        misses = [cache.cache_info().misses for cache in self._caches]
        try:
            yield
        finally:
            # The rest of what changed goes back too, since it may describe what was kept.
            if always or self._reach_traced_value(contents.new_items()):
                contents.restore()
            for cache, count in zip(self._caches, misses, strict=True):
                missed = cache.cache_info().misses != count
                if missed and (always or self._reach_traced_value(_cached(cache))):
                    cache.cache_clear()

    def _reach_traced_value(self, values: list[Any]) -> bool:
        objects = Reachable(values, self._objects).objects if values else []
        return any(map(fx_nodes.is_traced, objects))


def _cached(cache: Any) -> list[Any]:
    """The keys and results of an lru_cache, which has no way to list them."""
    held = gc.get_referents(cache)
    return [*held, *gc.get_referents(*(each for each in held if type(each) is dict))]


def _is_holder(value: Any) -> bool:
    kind = type(value)
    return is_users_class(value) if issubclass(kind, type) else issubclass(kind, snapshots.HOLDERS)


def _as_generator(value: Any) -> _Generator | None:
    kind = type(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return _Generator("a random.Random", value.getstate, value.setstate)
    if issubclass(kind, np.random.RandomState):
        return _Generator("a NumPy RandomState", lambda: value.get_state(False), value.set_state)
    if issubclass(kind, np.random.Generator):
        bits = value.bit_generator
        return _Generator(
            "a NumPy Generator", lambda: bits.state, lambda s: setattr(bits, "state", s)
        )
    return None
