"""What objects hold at one moment, so that changes to them can be named and undone."""

import contextlib
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torch import nn

from gconv._torch import nn_internals, wrappers

_CONTAINERS = (dict, list, set, deque)
# Besides classes, what `ContainerSnapshot` can look into.
HOLDERS = (*_CONTAINERS, types.CellType)

_IMMUTABLE = (bool, int, float, complex, str, bytes)
_MISSING = object()


class ContainerSnapshot:
    """The items of some containers, closure cells and classes at one moment."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._items = {id(holder): (holder, _items(holder)) for holder in holders}

    def differs(self, holder: Any) -> bool:
        known = self._items.get(id(holder))
        return known is None or not _same(known[1], _items(holder))

    def new_items(self) -> list[Any]:
        """Return the items that a holder has gained since."""
        found: list[Any] = []
        for holder, items in self._changed():
            old = set(map(id, items))
            found += (item for item in _items(holder) if id(item) not in old)
        return found

    def restore(self) -> None:
        for holder, items in self._changed():
            _refill(holder, items)

    def _changed(self) -> list[tuple[Any, list[Any]]]:
        return [(holder, items) for holder, items in self._items.values() if self.differs(holder)]


class Snapshot(ContainerSnapshot):
    """Modules' attributes, and the containers in them at any depth, but no tensor's elements."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._members = {module: dict(vars(module)) for module in modules}
        super().__init__(_containers(map(vars, self._members)))

    def changed(self, module: nn.Module) -> list[str]:
        """Return the names of the module's attributes that are no longer as they were."""
        names = {**self._members.get(module, {}), **vars(module)}
        return [name for name in names if self._attribute_differs(module, name)]

    def has_changed(self, module: nn.Module, name: str) -> bool:
        """For a child, a parameter or a buffer, whether any of that module's was replaced."""
        table = next((x for x in nn_internals.TABLES if name in vars(module)[x]), None)
        return self.differs(vars(module)[table]) if table else self._attribute_differs(module, name)

    def _attribute_differs(self, module: nn.Module, name: str) -> bool:
        before = self._members.get(module, {}).get(name, _MISSING)
        is_same = _same([before], [vars(module).get(name, _MISSING)])
        return not is_same or any(map(self.differs, _containers([before])))


@contextlib.contextmanager
def undone(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Afterwards, undo whatever was assigned to the modules."""
    snapshot = Snapshot(modules)
    try:
        yield
    finally:
        snapshot.restore()


@contextlib.contextmanager
def uncompiled(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Take the compile wrappers off, and afterwards undo that and whatever else was assigned."""
    with undone(modules):
        for module in modules:
            wrappers.remove_compilation(module)
        yield


def contained(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the values, and whatever their containers hold at any depth."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            pending += _items(value) if isinstance(value, (*_CONTAINERS, tuple)) else []
            yield value


def _items(holder: Any) -> list[Any]:
    """List what it holds. For a dict or a class, keys and values alternate in the list."""
    if isinstance(holder, types.CellType):
        return [] if holder == types.CellType() else [holder.cell_contents]
    if isinstance(holder, dict | type):
        # This bypasses a subclass's own method, which may compute the items or import modules.
        base: Any = OrderedDict if isinstance(holder, OrderedDict) else dict
        pairs = base.items(holder) if isinstance(holder, dict) else vars(holder).items()
        return [part for pair in list(pairs) for part in pair]
    return list(holder)


def _refill(holder: Any, items: list[Any]) -> None:
    if isinstance(holder, types.CellType):
        if items:
            holder.cell_contents = items[0]
        else:
            del holder.cell_contents
    elif isinstance(holder, type):
        _refill_class(holder, dict(zip(items[::2], items[1::2], strict=True)))
    elif isinstance(holder, dict):
        holder.clear()
        for key, item in zip(items[::2], items[1::2], strict=True):
            holder[key] = item
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(items)


def _refill_class(kind: type, attributes: dict[str, Any]) -> None:
    for name in vars(kind).keys() - attributes.keys():
        delattr(kind, name)
    for name, value in attributes.items():
        if vars(kind).get(name, _MISSING) is not value:
            setattr(kind, name, value)


def _containers(values: Iterable[Any]) -> Iterator[Any]:
    return (value for value in contained(values) if isinstance(value, _CONTAINERS))


def _same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(
        a is b or (type(a) is type(b) and type(a) in _IMMUTABLE and a == b)
        for a, b in zip(old, new, strict=True)
    )
