"""Builds Python functions from a model without executing any of its text.

The source holds only our own syntax, numbers and made-up names. Every name, string and operator
that comes from a model is an object in the functions' globals.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error


class SourceBuilder:
    def __init__(self) -> None:
        self.globals: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._count = 0
        self._functions: list[list[str]] = []
        self._lines: list[str] = []
        self._depth = 0

    def fresh(self) -> str:
        self._count += 1
        return f"_t{self._count}"

    def refer(self, value: object) -> str:
        """Return an expression that gives `value`."""
        finite = type(value) is float and math.isfinite(value)
        if value is None or type(value) in (bool, int) or finite:
            return f"({value!r})"
        name = self._names.setdefault(id(value), f"_g{len(self._names)}")
        self.globals[name] = value
        return name

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.refer(function)}({', '.join(arguments)})"

    def add(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(f"{header}:")
        self._depth += 1
        self.add("pass")
        yield
        self._depth -= 1

    @contextlib.contextmanager
    def function(self, parameters: Iterable[str]) -> Iterator[str]:
        """Write a function at the top level, even from the middle of another. Yields its name."""
        name, outer = self.fresh(), (self._lines, self._depth)
        self._lines, self._depth = [], 0
        with self.block(f"def {name}({', '.join(parameters)})"):
            yield name
        self._functions.append(self._lines)
        self._lines, self._depth = outer

    def define(self) -> None:
        """Put the functions that are new in `globals`."""
        text = "\n".join(line for lines in self._functions for line in lines)
        self._functions = []
        try:
            code = compile(text, "<gconv>", "exec")
        except (SyntaxError, RecursionError, MemoryError) as error:
            message = f"the graph nests too deeply for Python: {error}"
            raise Error(Code.UNSUPPORTED, message) from None
        exec(code, self.globals)


def variable(value: ir.ValueId | None) -> str:
    return "_" if value is None else f"_v{value:d}"


def as_tuple(expressions: Iterable[str]) -> str:
    return f"({''.join(f'{expression}, ' for expression in expressions)})"
