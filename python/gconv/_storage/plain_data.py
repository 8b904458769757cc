"""Plain data, and the containers of arguments and results, as the IR's trees and back."""

import collections
import dataclasses
import functools
import keyword
from collections.abc import Callable, Container, Iterable
from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error

Kind = ir.CollectionKind

# A little less than the IR allows, which leaves room for the trees that hold such data.
_MAX_DEPTH = 56

_KINDS: dict[type, Kind] = {
    list: Kind.LIST,
    tuple: Kind.TUPLE,
    set: Kind.SET,
    frozenset: Kind.SET,
    dict: Kind.DICT,
    collections.OrderedDict: Kind.DICT,
    collections.Counter: Kind.DICT,
}
_DEFAULT_CLASSES = {Kind.LIST: list, Kind.TUPLE: tuple, Kind.SET: set, Kind.DICT: dict}


class NotPlainError(Exception):
    """A value is not plain data. The message describes it."""


class AttrDict(dict[Any, Any]):
    """A substitute for a dict whose items are also attributes, such as a Hugging Face output."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, int | slice):
            raise KeyError(key)
        return tuple(self.values())[key]


def type_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def refuse(value: object) -> ir.Datum:
    raise NotPlainError(f"a {type_name(type(value))}")


def require_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise NotPlainError("data that holds itself, or nests too deeply")


def fits_int64(value: int) -> bool:
    return -(2**63) <= value < 2**63


def encode(value: object, other: Callable[[Any], ir.Datum], depth: int = 0) -> ir.Datum:
    """Encode exactly Python's own types. `other` encodes any other, or raises NotPlainError."""
    require_depth(depth)
    if type(value) is int and not fits_int64(value):
        raise NotPlainError("an integer of more than 64 bits")
    if value is None or type(value) in (bool, int, float, complex, str):
        return value
    if type(value) is bytes:
        return ir.Blob(value.decode(errors="surrogateescape"))
    kind = _KINDS.get(type(value))
    if kind is None:
        return other(value)
    assert isinstance(value, Iterable)
    name = "" if type(value) is _DEFAULT_CLASSES[kind] else type_name(type(value))
    # Sorting makes the file independent of the hash seed.
    parts = sorted(value, key=repr) if kind == Kind.SET else value
    encoded = [encode(part, other, depth + 1) for part in parts]
    if isinstance(value, dict):
        items = [encode(item, other, depth + 1) for item in value.values()]
        return ir.Collection(kind, items, encoded, name)
    return ir.Collection(kind, encoded, [], name)


def decode(datum: ir.Datum, other: Callable[[ir.Datum], Any], known: Container[str] = ()) -> Any:
    """The inverse of `encode`. `other` decodes what is not one of Python's own types.

    A collection of another class gets a substitute class, unless its name is in `known`.
    """
    if datum is None or type(datum) in (bool, int, float, complex, str):
        return datum
    if isinstance(datum, ir.Blob):
        return datum.text.encode(errors="surrogateescape")
    if (
        not isinstance(datum, ir.Collection)
        or datum.kind == Kind.OBJECT
        or datum.type_name in known
    ):
        return other(datum)
    items = [decode(item, other, known) for item in datum.items]
    make = class_for(datum)
    if datum.kind == Kind.NAMED_TUPLE:
        return make(*items)
    keys = [decode(key, other, known) for key in datum.keys]
    try:
        return make(dict(zip(keys, items, strict=True)) if datum.kind == Kind.DICT else items)
    except TypeError:
        raise Error(Code.BAD_FILE, "a dict or a set holds a key that cannot be one") from None


def same(a: Any, b: Any, same_tensors: Callable[[Any, Any], bool]) -> bool:
    """Whether two trees of plain data are equal, in their types too. A NaN equals itself."""
    if a is b:
        return True
    if hasattr(a, "shape") and hasattr(b, "shape"):
        return same_tensors(a, b)
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return list(a) == list(b) and same(list(a.values()), list(b.values()), same_tensors)
    if isinstance(a, list | tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(same(x, y, same_tensors) for x, y in pairs)
    return bool(a == b or (a != a and b != b))


def class_for(collection: ir.Collection) -> Any:
    """Return a collection's class, or a substitute with its fields. Nothing is imported."""
    if collection.kind in (Kind.NAMED_TUPLE, Kind.OBJECT):
        name = collection.type_name.rpartition(".")[2]
        fields = tuple(map(identifier, collection.keys))
        if len(set(fields)) != len(fields):
            raise Error(Code.BAD_FILE, f"{name!r} has two fields of one name")
        return _substitute_class(
            collection.kind, name if _is_identifier(name) else "Record", fields
        )
    for known, kind in _KINDS.items():
        if (kind, type_name(known)) == (collection.kind, collection.type_name):
            return known
    named_dict = collection.kind == Kind.DICT and collection.type_name
    return AttrDict if named_dict else _DEFAULT_CLASSES[collection.kind]


def identifier(name: ir.Datum) -> str:
    if not isinstance(name, str) or not _is_identifier(name):
        raise Error(Code.BAD_FILE, f"{name!r} cannot name a parameter or a field")
    return name


def _is_identifier(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")


@functools.cache
def _substitute_class(kind: Kind, name: str, fields: tuple[str, ...]) -> type:
    if kind == Kind.NAMED_TUPLE:
        return collections.namedtuple(name, fields, rename=True)
    return dataclasses.make_dataclass(name, fields)
