"""Calls one compiled part of a graph: a library that fits the tensors, or else its operators."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from gconv import _ir as ir
from gconv._codegen import check_ops
from gconv._loading.precompiled import parts
from gconv._loading.precompiled.parts import Part
from gconv._model.machine_code import Build, dense_strides
from gconv._torch import aot_inductor
from gconv._torch.aot_inductor import Library


class _Layout(NamedTuple):
    shape: torch.Size
    steps: tuple[int, ...]
    offset: int
    is_lazy: bool  # Whether its elements have yet to be conjugated or negated.

    def stride(self) -> tuple[int, ...]:
        return self.steps


class _Plan(NamedTuple):
    build: Build
    library: Library
    # By the position of each input that needs other strides: those, and whether a view will do.
    relayouts: dict[int, tuple[tuple[int, ...], bool]]


class PartRunner:
    """Its caller has checked the dtypes, the devices and the modes."""

    def __init__(
        self,
        part: Part,
        builds: list[Build],
        open_library: Callable[[str], Library],
        explain: Callable[[str], None],
        *,
        compiles: bool,
    ) -> None:
        """`explain` is told why a call does not fit."""
        self._part, self._builds, self._compiles = part, builds, compiles
        self._open_library, self._explain = open_library, explain
        inputs = part.kinds(part.body.inputs)
        self._numbers = {i: kind for i, kind in enumerate(inputs) if kind in ir.NUMBERS}
        self._results = part.kinds(part.body.results)
        self._plan = functools.lru_cache(maxsize=256)(self._make_plan)

    def __call__(self, *values: Any) -> Sequence[Any]:
        tensors = list(values)
        for position, kind in self._numbers.items():
            if kind == ir.TypeKind.INT and values[position] < 0:
                return self._fall_back("an integer is negative", values)
            tensors[position] = parts.wrap_input(values[position], kind)
        layouts = [
            (x.shape, x.stride(), x.storage_offset(), x.is_conj() or x.is_neg()) for x in tensors
        ]
        plan = self._plan(tuple(layouts))
        if isinstance(plan, str):
            return self._fall_back(plan, values)
        written = [tensors[position] for position in plan.build.written]
        if any(sum(aot_inductor.are_aliases(x, y) for y in tensors) > 1 for x in written):
            return self._fall_back("a tensor that is changed in place shares its memory", values)
        for position, (strides, is_dense) in plan.relayouts.items():
            tensors[position] = _with_strides(tensors[position], strides, as_view=is_dense)
        results = plan.library(tensors)
        if written:
            torch.autograd.graph.increment_version(written)
        return [
            parts.unwrap_result(x, kind) if base is None else parts.unwrap_view(x, tensors[base])
            for x, kind, base in zip(results, self._results, plan.build.views, strict=True)
        ]

    def _make_plan(self, described: tuple[tuple[Any, ...], ...]) -> _Plan | str:
        """Return how to call a library, or why none fits."""
        layouts = [_Layout(*each) for each in described]
        shapes = [each.shape for each in layouts]
        build = next((each for each in self._builds if each.admits(shapes)), None)
        if build is None:
            return "the call's sizes are outside its guards"
        relayouts = {}
        for position, (given, order) in enumerate(zip(layouts, build.orders, strict=True)):
            wanted = dense_strides(given.shape, order)
            is_dense = not given.is_lazy and check_ops.is_dense(given, order)
            if position in build.exact and (given.offset or not is_dense):
                return "a tensor has another layout, and the graph depends on that"
            # Even the stride of an axis of size 1 can choose the layout of an operator's result.
            if given.steps != wanted or given.is_lazy:
                relayouts[position] = wanted, is_dense
        try:
            return _Plan(build, self._open_library(build.library), relayouts)
        except (OSError, RuntimeError) as error:
            return f"it cannot be loaded: {str(error)[:300]}"

    def _fall_back(self, reason: str, values: Sequence[Any]) -> Sequence[Any]:
        self._explain(reason)
        return self._operators(*values)

    @functools.cached_property
    def _operators(self) -> Callable[..., Sequence[Any]]:
        function = self._part.as_python()
        return self._part.compiler(function) if self._compiles else function


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...], *, as_view: bool) -> torch.Tensor:
    if as_view:
        return tensor.as_strided(tensor.shape, strides)
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
