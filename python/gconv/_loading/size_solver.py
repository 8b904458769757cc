"""Finds sizes of the model's inputs for which one of its children gets the arguments that it has.

A child's graph is part of the root's, and holds wherever that does. So if there are such sizes, and
they pass the guards, the graph does what the original child would. torch.compile can trace this.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gconv import _ir as ir
from gconv._codegen import formulas
from gconv._error import Code, Error

_Formula = tuple[list[str], Callable[..., Any]]

_LARGEST = 2**31
# How many of a symbol's values may round to one size, as they do after strided convolutions.
_WIDEST_STEP = 256

# The symbols of the loaded module that is calling a child.
_callers: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("callers")


def call_with_symbols(symbols: dict[str, Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return module(*args, **kwargs)
    token = _callers.set(symbols)
    try:
        return module(*args, **kwargs)
    finally:
        _callers.reset(token)


class SizeSolver:
    def __init__(
        self, function: ir.Function, path: str, sizes: list[str], example: dict[str, int]
    ) -> None:
        """`sizes` has a formula for each size of the arguments. `example` has each symbol."""
        self._path, self._texts, self._example = path, sizes, example
        self._sizes = [formulas.as_function(text) for text in sizes]
        self._unknowns = sorted({name for names, _ in self._sizes for name in names})
        texts = list(function.guards)
        for symbol in function.symbols:
            texts += [f"{symbol.name} >= {symbol.min}"] * (symbol.min is not None)
            texts += [f"{symbol.name} <= {symbol.max}"] * (symbol.max is not None)
        guards = map(formulas.as_function, texts)
        self._guards = [x for x in guards if {*x[0]} & {*self._unknowns} and {*x[0]} <= {*example}]

    def __call__(self, sizes: Sequence[Any]) -> dict[str, Any]:
        given = dict(zip(self._texts, sizes, strict=True))
        symbols = {name: given[name] for name in self._unknowns if name in given}
        callers = {} if torch.compiler.is_dynamo_compiling() else _callers.get({})
        if self._fits({**self._example, **callers, **symbols}, sizes):
            return {**self._example, **callers, **symbols}
        for name in self._unknowns:
            if name not in symbols:
                symbols[name] = self._search(name, symbols, sizes)
        if not self._fits({**self._example, **symbols}, sizes):
            problem = f"{self._path!r} was traced with the sizes [{', '.join(self._texts)}]"
            remedy = "To call it with those, save it as a model of its own."
            found = f"no call of the whole model would give it {list(sizes)}"
            raise Error(Code.INVALID_INPUT, f"{problem}, and {found}. {remedy}")
        return {**self._example, **symbols}

    def _fits(self, symbols: dict[str, Any], sizes: Sequence[Any]) -> bool:
        """It leaves out the formulas that have other symbols."""
        try:
            for formula, size in zip(self._sizes, sizes, strict=True):
                if _is_known(formula, symbols) and _evaluate(formula, symbols) != size:
                    return False
            return all(_evaluate(x, symbols) for x in self._guards if _is_known(x, symbols))
        except formulas.FAULTS:
            return False

    def _search(self, name: str, known: dict[str, Any], sizes: Sequence[Any]) -> int:
        """Sizes grow with the symbol, so bisection finds the first value that could do."""
        for formula, size in zip(self._sizes, sizes, strict=True):
            if name in formula[0] and _is_known(formula, {**known, name: 0}):
                low, high = 1, _LARGEST
                while low < high:
                    middle = (low + high) // 2
                    is_enough = _evaluate(formula, {**known, name: middle}) >= size
                    low, high = (low, middle) if is_enough else (middle + 1, high)
                for value in range(low, low + _WIDEST_STEP):
                    if self._fits({**known, name: value}, sizes):
                        return value
        return self._example.get(name, 1)


def _is_known(formula: _Formula, symbols: dict[str, Any]) -> bool:
    return all(name in symbols for name in formula[0])


def _evaluate(formula: _Formula, symbols: dict[str, Any]) -> Any:
    return formula[1](*[symbols[name] for name in formula[0]])
