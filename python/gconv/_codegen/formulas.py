"""Symbolic sizes and guards as Python code. The extension parses them: see src/ir/formula.h."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gconv import _native
from gconv._codegen.source import SourceBuilder
from gconv._error import Code, Error

# A number, a symbol, or an operator's spelling followed by its operands.
Tree = int | float | str | tuple[Any, ...]

# What Python raises for a formula that has no value, such as `n % 0` or `(-n) ** 0.5 > 1`.
FAULTS = (ArithmeticError, TypeError, ValueError)

_CONSTANTS = {"True": True, "False": False, "math.inf": math.inf, "math.nan": math.nan}


def _to_float(number: Any) -> Any:
    return number * 1.0


# Under torch.export, `float` and `int` themselves would fix a symbolic size.
_BUILTINS: dict[str, Callable[..., Any]] = {
    "abs": abs, "float": _to_float, "int": math.trunc, "max": max, "min": min, "round": round,
}  # fmt: skip


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Tree:
    tree: Tree | None = _native.parse_formula(text)
    if tree is None:
        raise Error(Code.UNSUPPORTED, f"{text[:200]!r} is not a size expression that gconv knows")
    return tree


def _leaves(tree: Tree) -> Iterator[Tree]:
    if isinstance(tree, tuple):
        for operand in tree[1:]:
            yield from _leaves(operand)
    else:
        yield tree


def symbols_in(tree: Tree) -> list[str]:
    return sorted({leaf for leaf in _leaves(tree) if isinstance(leaf, str)})


def symbols_of(text: str) -> list[str]:
    return symbols_in(parse(text))


def code_for(source: SourceBuilder, tree: Tree, symbols: Mapping[str, str]) -> str:
    """Return code for a tree, given code for each of its symbols."""
    if not isinstance(tree, tuple):
        return symbols[tree] if isinstance(tree, str) else source.refer(tree)
    spelling, operands = tree[0], [code_for(source, operand, symbols) for operand in tree[1:]]
    if not operands:
        return source.refer(_CONSTANTS[spelling])
    if spelling in _BUILTINS:
        return source.call(_BUILTINS[spelling], *operands)
    if spelling.startswith("math."):
        return source.call(getattr(math, spelling.removeprefix("math.")), *operands)
    if spelling == "if":
        condition, then, otherwise = operands
        return f"({then} if {condition} else {otherwise})"
    if len(operands) == 1:
        return f"({spelling} {operands[0]})"
    return f"({f' {spelling} '.join(operands)})"


def evaluate(text: str, sizes: Mapping[str, int]) -> Any:
    names, function = as_function(text)
    return function(*(sizes[name] for name in names))


@functools.lru_cache(maxsize=1024)
def as_function(text: str) -> tuple[list[str], Callable[..., Any]]:
    """Return the formula's symbols, and a function of them."""
    source = SourceBuilder()
    symbols = {symbol: source.fresh() for symbol in symbols_of(text)}
    with source.function(symbols.values()) as name:
        source.add(f"return {code_for(source, parse(text), symbols)}")
    source.define()
    return list(symbols), source.globals[name]


def holds(guard: str, sizes: Mapping[str, int]) -> bool:
    try:
        return bool(evaluate(guard, sizes))
    except FAULTS:
        return False
