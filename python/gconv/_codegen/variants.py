"""Chooses among the variants of a method."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error


@dataclass(frozen=True)
class Variant:
    check: Callable[..., None]  # Raises unless the call fits. It changes nothing.
    run: Callable[..., Any]


def positions_by_method(functions: Iterable[ir.Function]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, function in enumerate(functions):
        positions.setdefault(function.name.name or ir.FORWARD, []).append(position)
    return positions


def dispatcher(name: str, variants: Sequence[Variant]) -> Callable[..., Any]:
    """Return a function that calls the first variant which its arguments fit."""

    @functools.wraps(variants[0].run)
    def method(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        failures = []
        for variant in variants:
            try:
                variant.check(owner, *args, **kwargs)
            except (Error, TypeError) as error:
                failures.append(error)
            else:
                return variant.run(owner, *args, **kwargs)
        reasons = " ".join(f"({i}) {str(each).rstrip('.')}." for i, each in enumerate(failures, 1))
        remedy = f"To add one, save with one more gconv.Example in methods={{{name!r}: [...]}}."
        raise Error(Code.INVALID_INPUT, f"no variant of {name} fits the call. {reasons} {remedy}")

    return method
