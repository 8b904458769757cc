"""Generates the two ends of a call: from arguments to checked inputs, and from results to a tree.

It is straight-line code, so that torch.compile can trace it.
"""

import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import formulas
from gconv._codegen.source import SourceBuilder, as_tuple, variable
from gconv._error import Code, Error
from gconv._storage import plain_data
from gconv._storage.plain_data import Kind


def _mismatch(expected: str, actual: object) -> Error:
    shape = getattr(actual, "shape", None)
    shown = repr(actual)[:200] if shape is None else f"a tensor of shape {list(shape)}"
    return Error(Code.INVALID_INPUT, f"{expected}, but is {shown}")


def _failed_guard(guard: str, sizes: Mapping[str, int]) -> Error:
    # Under torch.compile, showing a size would fix it, though another variant may take the call.
    if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
        return Error(Code.INVALID_INPUT, f"the guard {guard} failed")
    shown = ", ".join(f"{symbol} is {size}" for symbol, size in sizes.items())
    remedy = "Save the model with an example that takes the same path through it."
    return Error(Code.INVALID_INPUT, f"the guard {guard} failed: {shown}. {remedy}")


def _same(value: Any, constant: Any) -> bool:
    if type(value) is not type(constant):
        return False
    return bool(value == constant or (value != value and constant != constant))


def _inputs_only(function: ir.Function) -> ir.Function:
    """Drop all but the inputs and their guards, since a large graph is slow to pass to C++."""
    values = [function.values[value] for value in function.body.inputs]
    body = ir.Graph("", list(map(ir.ValueId, range(len(values)))), [], [], [])
    return replace(function, values=values, graphs=[body], signature=None)


class CallingConvention:
    """Writes one function's signature. Its inputs and results are in `variable`s."""

    def __init__(
        self,
        source: SourceBuilder,
        function: ir.Function,
        signature: ir.Signature,
        is_tensor: Callable[[object], bool],
        decode: Callable[[ir.Datum], Any],
        convert: Callable[[Any, ir.Value], Any] | None = None,
    ) -> None:
        """`convert` converts what is given for an input, before it is checked."""
        self._source, self._function, self._signature = source, function, signature
        self._is_tensor, self._decode, self._convert = is_tensor, decode, convert
        self._parameters = sorted(signature.parameters, key=lambda each: each.keyword_only)
        self._places: dict[ir.ValueId, str] = {}  # Where each input is among the arguments.
        self.symbols: dict[str, str] = {}  # The code that gives each, once the guards are checked.

    def header(self) -> list[str]:
        """The parameters, under names that `finish` replaces."""
        names = [f"_a{i}" for i in range(len(self._parameters))]
        positional = sum(not parameter.keyword_only for parameter in self._parameters)
        star = ["*"] if positional < len(names) else []
        return ["_m0", "/", *names[:positional], *star, *names[positional:]]

    def check_arguments(self) -> list[str]:
        """Returns the temporaries that it leaves holding parts of the arguments."""
        temporaries = []
        for i, parameter in enumerate(self._parameters):
            temporaries += self._unpack(parameter.tree, f"_a{i}", parameter.name)
        self._check_guards()
        return temporaries

    def take_arguments(self) -> None:
        temporaries = self.check_arguments()
        for i, parameter in enumerate(self._parameters):
            if parameter.donated:
                with self._source.block(f"if {self._is_instance(f'_a{i}', list)}"):
                    self._source.add(f"_a{i}.clear()")
                temporaries.append(f"_a{i}")
        for name in temporaries:
            self._source.add(f"{name} = None")

    def take(self, tree: ir.Datum, code: str, place: str, known: Iterable[ir.ValueId]) -> None:
        """Unpack something other than an argument. Its parts that are `known` must equal those."""
        self._places = dict.fromkeys(known, "what the graph computes")
        for name in self._unpack(tree, code, place):
            self._source.add(f"{name} = None")

    def return_results(self) -> None:
        self._source.add(f"return {self.pack(self._signature.result)}")

    def finish(self, function: types.FunctionType, name: str) -> types.FunctionType:
        """Give the defined function its name, and its parameters' names and defaults."""
        names = [plain_data.identifier(parameter.name) for parameter in self._parameters]
        if len(set(names)) < len(names) or any(re.fullmatch(r"_([a-z]\d+)?", n) for n in names):
            raise Error(Code.UNSUPPORTED, f"the parameters {names} repeat or use a reserved name")
        code = function.__code__
        variables = ("_m0", *names, *code.co_varnames[len(names) + 1 :])
        function.__code__ = code.replace(co_varnames=variables, co_name=name)
        function.__name__ = function.__qualname__ = name
        positional: list[Any] = []
        function.__kwdefaults__ = {}
        for parameter in self._parameters:
            if parameter.default is ir.ABSENT:
                positional = positional if parameter.keyword_only else []
            elif parameter.keyword_only:
                function.__kwdefaults__[parameter.name] = self._decode(parameter.default)
            else:
                positional.append(self._decode(parameter.default))
        function.__defaults__ = tuple(positional)
        return function

    def _is_instance(self, code: str, kind: object) -> str:
        return self._source.call(isinstance, code, self._source.refer(kind))

    def _require(self, conditions: list[str], code: str, expected: str) -> None:
        error = self._source.call(_mismatch, self._source.refer(expected), code)
        self._source.add(f"if not ({' and '.join(conditions) or True}): raise {error}")

    def _unpack(self, tree: ir.Datum, code: str, place: str) -> list[str]:
        """Returns the temporaries that it leaves holding parts of the argument."""
        source = self._source
        if isinstance(tree, ir.ValueId):
            self._take_input(tree, code, place)
            return []
        if not isinstance(tree, ir.Collection) or tree.kind == Kind.SET:
            constant = self._decode(tree)
            same = source.call(_same, code, source.refer(constant))
            self._require([same], code, f"{place} must be {constant!r}, as when it was saved")
            return []
        temporaries = []
        for item, (part, step) in zip(tree.items, self._parts(tree, code, place), strict=True):
            name = source.fresh()
            source.add(f"{name} = {part}")
            temporaries += [name, *self._unpack(item, name, place + step)]
        return temporaries

    def _parts(self, tree: ir.Collection, code: str, place: str) -> list[tuple[str, str]]:
        """Check a container, and return for each item its code and its step in a message."""
        source, count = self._source, len(tree.items)
        sized = f"{source.call(len, code)} == {count}"
        if tree.kind == Kind.OBJECT:
            names = [plain_data.identifier(key) for key in tree.keys]
            present = [source.call(hasattr, code, source.refer(name)) for name in names]
            self._require(present, code, f"{place} must have the fields {names}")
            return [(source.call(getattr, code, source.refer(n)), f".{n}") for n in names]
        if tree.kind == Kind.DICT:
            keys = [self._decode(key) for key in tree.keys]
            present = [f"{source.refer(key)} in {code}" for key in keys]
            conditions = [self._is_instance(code, Mapping), sized, *present]
            self._require(conditions, code, f"{place} must be a dict with the keys {keys}")
            return [(f"{code}[{source.refer(key)}]", f"[{key!r}]") for key in keys]
        conditions = [self._is_instance(code, (list, tuple)), sized]
        self._require(conditions, code, f"{place} must be a list or a tuple of {count}")
        return [(f"{code}[{i}]", f"[{i}]") for i in range(count)]

    def _take_input(self, value: ir.ValueId, code: str, place: str) -> None:
        source, name, declared = self._source, variable(value), self._function.values[value].type
        if self._convert:
            code = source.call(self._convert, code, source.refer(self._function.values[value]))
        if value in self._places:
            test = "==" if declared.kind in ir.NUMBERS else "is"
            expected = f"{place} must be {self._places[value]}, as when it was saved"
            self._require([f"{code} {test} {name}"], code, expected)
            return
        source.add(f"{name} = {code}")
        self._places[value] = place
        shape = declared.shape
        if declared.kind in ir.NUMBERS:
            expected = f"{place} must be a number"
            self._require([f"not {source.call(self._is_tensor, name)}"], name, expected)
            return
        conditions = [source.call(self._is_tensor, name)]
        expected = f"{place} must be a tensor"
        if shape is not None:
            conditions.append(f"{source.call(len, f'{name}.shape')} == {len(shape)}")
            expected += f" of shape [{', '.join('?' if s is None else str(s) for s in shape)}]"
        for axis, size in enumerate(shape or []):
            if isinstance(size, int):
                conditions.append(f"{name}.shape[{axis}] == {size:d}")
        self._require(conditions, name, expected)

    def _check_guards(self) -> None:
        source, inputs = self._source, self._function.body.inputs
        if not self._places.keys() >= set(inputs):
            raise Error(Code.BAD_FILE, "the graph has an input that no argument supplies")
        places = [self._places[value] for value in inputs]
        sizes, definitions, conditions = _native.plan_guards(_inputs_only(self._function), places)
        symbols = self.symbols
        labels: dict[str, str] = {}  # What a message calls each symbol.
        for symbol, position, axis in sizes:
            step = "" if axis is None else f".shape[{axis:d}]"
            symbols[symbol] = variable(inputs[position]) + step
            labels[symbol] = places[position] + step
        for symbol, tree, size in definitions:
            symbols[symbol], labels[symbol] = source.fresh(), f"{symbol} (from {labels[size]})"
            source.add(f"{symbols[symbol]} = {formulas.code_for(source, tree, symbols)}")
        holds = source.fresh()
        for text, tree in conditions:
            with source.block("try"):
                source.add(f"{holds} = {formulas.code_for(source, tree, symbols)}")
            with source.block(f"except {source.refer(formulas.FAULTS)}"):
                source.add(f"{holds} = False")
            shown = (f"{source.refer(labels[s])}: {symbols[s]}" for s in formulas.symbols_in(tree))
            error = source.call(_failed_guard, source.refer(text), f"{{{', '.join(shown)}}}")
            source.add(f"if not {holds}: raise {error}")

    def pack(self, tree: ir.Datum) -> str:
        source = self._source
        if isinstance(tree, ir.ValueId):
            return variable(tree)
        if not isinstance(tree, ir.Collection):
            return source.refer(self._decode(tree))
        items, make = [self.pack(item) for item in tree.items], plain_data.class_for(tree)
        if tree.kind in (Kind.NAMED_TUPLE, Kind.OBJECT):
            return source.call(make, *items)
        if tree.kind != Kind.DICT:
            return source.call(make, as_tuple(items))
        pairs = (f"{self.pack(key)}: {item}" for key, item in zip(tree.keys, items, strict=True))
        return source.call(make, f"{{{', '.join(pairs)}}}")
