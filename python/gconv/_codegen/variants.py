"""Chooses among the variants of a method."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from gconv import _ir as ir
from gconv._error import Code, Error


class Variant(Protocol):
    @property
    def check(self) -> Callable[..., None]:
        """Raises unless the call fits. It changes nothing."""

    @property
    def run(self) -> Callable[..., Any]: ...


def positions_by_method(functions: Iterable[ir.Function]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, function in enumerate(functions):
        positions.setdefault(function.name.name or ir.FORWARD, []).append(position)
    return positions


def in_saved_mode(functions: Sequence[ir.Function], positions: list[int]) -> list[int]:
    """Of one method's variants, the first that has a mode has that of the `save`."""
    modes = [functions[i].mode for i in positions]
    saved = next(filter(None, modes), ir.Mode.ANY)
    return [i for i, mode in zip(positions, modes, strict=True) if mode in (ir.Mode.ANY, saved)]


def advice(method: str) -> str:
    return f"To add one, save with one more gconv.Example in methods={{{method!r}: [...]}}."


def run_first_fitting(
    variants: Sequence[Variant], name: str, remedy: str, args: Any, kwargs: Any
) -> Any:
    if len(variants) == 1:
        return variants[0].run(*args, **kwargs)
    failures = []
    for variant in variants:
        try:
            variant.check(*args, **kwargs)
        except (Error, TypeError) as error:
            failures.append(error)
        else:
            return variant.run(*args, **kwargs)
    distinct = dict.fromkeys(str(each).rstrip(".") for each in failures)
    reasons = " ".join(f"({i}) {text}." for i, text in enumerate(distinct, 1))
    raise Error(Code.INVALID_INPUT, f"no variant of {name} fits the call. {reasons} {remedy}")
