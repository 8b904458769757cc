"""An example call's arguments and results as trees, in which a ValueId is a leaf's position."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._storage import plain_data, tensor_codec
from gconv._storage.plain_data import Kind
from gconv._torch import wrappers

_TRACED = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
_Parameter = inspect.Parameter


@dataclass
class Call:
    """What `save` was told about how the module is called."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None
    donate: tuple[str | int, ...]
    method: str = ir.FORWARD
    only_inference: bool = False  # As InferenceExample describes.


@dataclass
class Leaf:
    value: Any
    path: tuple[Any, ...]  # The keys and positions that lead to it.
    dynamic: Any = None  # Its part of dynamic_shapes.


def _split(value: Any) -> tuple[Kind, dict[Any, Any]] | None:
    """Return a container's kind, and its items by key or position."""
    fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
    if isinstance(value, tuple) and fields:
        return Kind.NAMED_TUPLE, dict(zip(fields, value, strict=True))
    if isinstance(value, list | tuple):
        return Kind.LIST if isinstance(value, list) else Kind.TUPLE, dict(enumerate(value))
    if isinstance(value, Mapping):
        return Kind.DICT, dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return Kind.OBJECT, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    return None


def _encode(value: object) -> ir.Datum:
    return plain_data.encode(value, tensor_codec.encode_constant)


def _select(dynamic: Any, key: Any, position: int) -> Any:
    if isinstance(dynamic, Mapping):
        return dynamic.get(key)
    if isinstance(dynamic, list | tuple) and position < len(dynamic):
        return dynamic[position]
    if dynamic is not None:
        raise Error(Code.INVALID_INPUT, f"dynamic_shapes does not match the argument at {key!r}")
    return None


class Flattener:
    def __init__(self, *, objects_as_records: bool = False) -> None:
        """With `objects_as_records`, any other object becomes a record of its attributes."""
        self.leaves: list[Leaf] = []
        self.omitted: list[str] = []
        self._objects_as_records = objects_as_records

    def describe(self, value: Any, path: tuple[Any, ...], dynamic: Any = None) -> ir.Datum:
        if isinstance(value, _TRACED) or (type(value) is int and dynamic is not None):
            self.leaves.append(Leaf(value, path, dynamic))
            return ir.ValueId(len(self.leaves) - 1)
        parts = _split(value) or self._open(value, path)
        try:
            if parts is None:
                return _encode(value)
            kind, items = parts
            keys = [] if kind in (Kind.LIST, Kind.TUPLE) else list(map(_encode, items))
        except plain_data.NotPlainError as error:
            problem = f"{'.'.join(map(str, path)) or 'the result'} is {error}"
            remedy = "Use tensors and plain data, in tuples, lists, dicts or dataclasses."
            raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}") from None
        trees = [
            self.describe(item, (*path, key), _select(dynamic, key, position))
            for position, (key, item) in enumerate(items.items())
        ]
        usual = type(value) in (list, tuple, dict)
        return ir.Collection(kind, trees, keys, "" if usual else plain_data.type_name(type(value)))

    def _open(self, value: Any, path: tuple[Any, ...]) -> tuple[Kind, dict[Any, Any]] | None:
        if not self._objects_as_records or not hasattr(value, "__dict__") or callable(value):
            return None
        code = {name for name, member in vars(value).items() if callable(member)}
        self.omitted += (f"{'.'.join(map(str, (*path, n)))} (code in the result)" for n in code)
        return Kind.OBJECT, {name: item for name, item in vars(value).items() if name not in code}


def substitute(value: Any, tree: ir.Datum, leaves: Sequence[Any]) -> Any:
    """Return a copy of an argument, in its own classes, with other leaves."""
    parts = _split(value)
    if parts is None:
        return leaves[tree] if isinstance(tree, ir.ValueId) else value
    kind, items = parts
    pairs = zip(items.items(), tree.items, strict=True)
    items = {key: substitute(item, subtree, leaves) for (key, item), subtree in pairs}
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(items.values())
    result = copy.copy(value)
    for key, item in items.items():
        (object.__setattr__ if kind == Kind.OBJECT else type(result).__setitem__)(result, key, item)
    return result


def structure(value: Any) -> Any:
    """Return a summary that changes if items of the value's containers are added or replaced."""
    parts = _split(value)
    return id(value) if parts is None else {key: structure(v) for key, v in parts[1].items()}


def find_method(module: nn.Module, name: str) -> Callable[..., Any]:
    """This look-up does not count as one of the model's own reads."""
    method: Callable[..., Any] = object.__getattribute__(wrappers.unwrap(module), name)
    return method


class Arguments:
    """An example call, matched to a function's parameters."""

    def __init__(self, signature: inspect.Signature, call: Call) -> None:
        try:
            bound = signature.bind(*call.args, **call.kwargs)
        except TypeError as error:
            raise Error(Code.INVALID_INPUT, f"the example does not fit: {error}") from None
        self.call, self.method = call, call.method
        self._flattener = Flattener()
        self.leaves = self._flattener.leaves
        self.parameters = list(self._describe(bound))
        names = [parameter.name for parameter in self.parameters]
        for donated in call.donate:
            if donated not in (*names, *range(len(names))):
                raise Error(Code.INVALID_INPUT, f"cannot donate {donated!r}: there are {names}")
            position = names.index(donated) if isinstance(donated, str) else donated
            self.parameters[position].donated = True
        if isinstance(call.dynamic_shapes, Mapping):
            for name in call.dynamic_shapes.keys() - {*names, *bound.arguments}:
                raise Error(Code.INVALID_INPUT, f"dynamic_shapes names no argument with {name!r}")

    def _describe(self, bound: inspect.BoundArguments) -> Iterator[ir.Parameter]:
        shapes, keyword_only = self.call.dynamic_shapes, False
        for name, declared in bound.signature.parameters.items():
            keyword_only |= declared.kind in (_Parameter.KEYWORD_ONLY, _Parameter.VAR_KEYWORD)
            try:
                default = _encode(declared.default)
            except plain_data.NotPlainError:
                default = ir.ABSENT
            if name not in bound.arguments:
                # A later argument keeps its position only if this one keeps its own.
                keyword_only |= default is ir.ABSENT
                if default is not ir.ABSENT:
                    yield ir.Parameter(name, default, default, keyword_only)
                continue
            value = bound.arguments[name]
            if declared.kind == _Parameter.VAR_KEYWORD:
                given = [(key, item, self._shapes_of(key)) for key, item in value.items()]
            elif declared.kind == _Parameter.VAR_POSITIONAL:
                spread = _select(shapes, name, list(bound.arguments).index(name))
                given = [(f"{name}_{i}", v, _select(spread, i, i)) for i, v in enumerate(value)]
            else:
                given = [(name, value, _select(shapes, name, list(bound.arguments).index(name)))]
            for key, item, dynamic in given:
                tree = self._flattener.describe(item, (key,), dynamic)
                yield ir.Parameter(key, tree, default, keyword_only)

    def _shapes_of(self, keyword: str) -> Any:
        position = len(self.call.args) + list(self.call.kwargs).index(keyword)
        return _select(self.call.dynamic_shapes, keyword, position)

    def invoke(self, module: nn.Module, leaves: Sequence[Any]) -> Any:
        """Call on copies of the example's containers, which hold `leaves`."""
        args, kwargs = self.call.args, self.call.kwargs
        by_name = {parameter.name: parameter for parameter in self.parameters}
        given = [*zip(self.parameters, args, strict=False)]
        given += [(by_name[name], value) for name, value in kwargs.items()]
        values = [substitute(value, parameter.tree, leaves) for parameter, value in given]
        before = [structure(value) for value in values]
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        function = module if self.method == ir.FORWARD else find_method(module, self.method)
        result = function(*values[: len(args)], **keywords)
        for (parameter, _), value, old in zip(given, values, before, strict=True):
            if not parameter.donated and structure(value) != old:
                problem = f"the call adds, removes or replaces items of {parameter.name}"
                remedy = "Write to its tensors in place, or name it in donate=."
                raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")
        return result
