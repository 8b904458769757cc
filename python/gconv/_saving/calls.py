"""Turns the examples that `save` is given into the calls to trace."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from gconv import _ir as ir
from gconv._capture.arguments import Call
from gconv._error import Code, Error
from gconv._model.example import Example, InferenceExample


def make_calls(main: Example, donate: Iterable[str | int], methods: Any) -> list[Call]:
    """`main` has the arguments that were given to `save` itself, or None in their place."""
    donated = (donate,) if isinstance(donate, str) else tuple(donate)
    calls = []
    if isinstance(main.args, Example):
        if main.kwargs is not None or main.dynamic_shapes is not None:
            raise Error(Code.INVALID_INPUT, "give the Example its own kwargs and dynamic_shapes")
        main = main.args
    if main.args is not None or main.kwargs is not None:
        calls.append(_make_call(ir.FORWARD, main, donated, "example_inputs"))
    elif main.dynamic_shapes is not None or donated:
        raise Error(Code.INVALID_INPUT, "dynamic_shapes and donate need example inputs")
    if not isinstance(methods, Mapping) or not all(isinstance(name, str) for name in methods):
        raise Error(Code.INVALID_INPUT, "methods must be a dict from names to examples")
    for name in sorted(methods, key=lambda name: name != ir.FORWARD):
        place = f"methods[{name!r}]"
        donation = donated if name == ir.FORWARD else ()
        calls += (_make_call(name, x, donation, place) for x in _examples(methods[name], place))
    return calls


def _examples(given: Any, place: str) -> list[Example]:
    if isinstance(given, Example):
        return [given]
    if not isinstance(given, list | tuple):
        return [Example(given)]
    if given and all(isinstance(each, Example) for each in given):
        return list(given)
    # [(x,), (y,)] could be two calls, or one call with two tuples.
    is_unclear = isinstance(given, list) and all(isinstance(each, tuple) for each in given)
    if is_unclear or any(isinstance(each, Example) for each in given):
        problem = f"{place} must be a tuple of arguments, or a list of gconv.Example"
        raise Error(Code.INVALID_INPUT, f"{problem} with one for each call")
    return [Example(given)]


def _make_call(method: str, example: Example, donated: tuple[str | int, ...], place: str) -> Call:
    args = example.args
    if not isinstance(args, tuple | list | torch.Tensor | None):
        raise Error(Code.INVALID_INPUT, f"{place} must be a tuple of arguments")
    positional = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
    keywords, only_inference = dict(example.kwargs or {}), isinstance(example, InferenceExample)
    return Call(positional, keywords, example.dynamic_shapes, donated, method, only_inference)
