"""Relaxes the guards that make no difference to a graph.

Many come from torch's choices of layout, such as between a view and a copy, which it makes again in
each call. They look just like a model's own guards. So the model is traced again at sizes that
fail them, and if that gives the same graph, a call may satisfy either trace's guards.
Another graph becomes a variant.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import torch

from gconv._capture.tracing import Trace, Tracer
from gconv._codegen import formulas
from gconv._torch import symbolic

Sizes = Mapping[str, int]

_MAX_RETRACES = 8
_MAX_GRAPHS = 4
# The axes that hold a batch or a length, and what they are tried at.
_AXES = 2
_PROBES = (1, 2, 3, 33)


def relax_guards(tracer: Tracer, trace: Trace) -> list[Trace]:
    """Return a trace of each graph that was found, starting with that of the example."""
    search = _Search(tracer, trace)
    example = trace.symbols()
    ones = dict.fromkeys(_ones(trace), 2)
    # Sizes change together, since guards often tie them to each other, but only those that matter.
    failing = _failing(trace, example | ones)
    involved = {name for guard in failing for name in formulas.symbols_of(guard)}
    larger = example | {name: 2 for name in ones if name in involved}
    search.admit(larger)
    typical = next(filter(search.holds, (example | ones, larger)), example)
    for change in _changes(trace):
        search.admit(typical | change)
    return list(map(_merge, search.groups))


def _changes(trace: Trace) -> Iterator[dict[str, int]]:
    """Yield other sizes to try, starting with those that a caller is most likely to use."""
    shapes = [list(map(symbolic.size_text, value.shape)) for value in trace.inputs()]
    by_axis = [
        [shape[axis] for shape in shapes if axis < len(shape) and shape[axis].isidentifier()]
        for axis in range(_AXES)
    ]
    for names in by_axis:
        yield from (dict.fromkeys(names, size) for size in _PROBES)
    yield {name: 1 for names in by_axis for name in names}
    for batch in ({}, dict.fromkeys(by_axis[0], 1)):
        yield from (batch | {name: 1} for name in by_axis[1])
    yield from ({name: size} for names in by_axis for name in names for size in _PROBES)


def _sizes(trace: Trace) -> list[str]:
    return [symbolic.size_text(size) for value in trace.inputs() for size in value.shape]


def _failing(trace: Trace, sizes: Sizes) -> set[str]:
    return {guard for guard in trace.guards if not formulas.holds(guard, sizes)}


class _Search:
    def __init__(self, tracer: Tracer, trace: Trace) -> None:
        self.groups = [[trace]]  # The traces in each have one graph.
        self._tracer, self._first, self._retraces = tracer, trace, 0
        self._essential: list[set[str]] = []  # Guards that, failing together, left no graph.

    def holds(self, sizes: Sizes) -> bool:
        return any(not _failing(trace, sizes) for group in self.groups for trace in group)

    def admit(self, sizes: Sizes) -> None:
        """Trace at these sizes if the guards fail there, and keep that with any of its graph."""
        if self.holds(sizes) or self._retraces == _MAX_RETRACES:
            return
        failing = _failing(_most_typical(self.groups[0]), sizes)
        if any(guards <= failing for guards in self._essential):
            return
        self._retraces += 1
        other = self._retrace(sizes)
        if not (other and self._add(other)):
            self._essential.append(failing)

    def _add(self, trace: Trace) -> bool:
        symbols = self._first.symbols().keys()
        if not symbols <= trace.symbols().keys():
            return False
        # At a size of 1, torch may keep apart two symbols that it otherwise finds to be equal.
        pairs = zip(_sizes(trace), _sizes(self._first), strict=True)
        extra = {name: f"({size})" for name, size in pairs if name not in symbols}
        renamed = [re.sub(r"[a-z]\w*", lambda x: extra.get(x[0], x[0]), g) for g in trace.guards]
        trace = replace(trace, guards=renamed)
        for position, group in enumerate(self.groups):
            united = _unite([*group, trace])
            if united and _most_typical(united).symbols().keys() == symbols:
                self.groups[position] = united
                return True
        if has_room := len(self.groups) < _MAX_GRAPHS and trace.symbols().keys() == symbols:
            self.groups.append([trace])
        return has_room

    def _retrace(self, sizes: Sizes) -> Trace | None:
        """Trace with inputs of these sizes, or return None if the model refuses them."""
        config = self._first.config
        shapes = [
            [formulas.evaluate(symbolic.size_text(size), sizes) for size in value.shape]
            for value in self._first.inputs()
        ]
        if any(size < 0 for shape in shapes for size in shape):
            return None
        pairs = zip(config.leaves, shapes, strict=True)
        leaves = [_resized(x, shape).requires_grad_(x.requires_grad) for x, shape in pairs]
        return self._tracer.attempt(replace(config, leaves=leaves))


def _resized(example: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """It repeats the example's elements, since the model may be run on it."""
    if not example.numel():
        return example.new_zeros(shape)
    counts = [-(-size // own) for size, own in zip(shape, example.shape, strict=True)]
    return example.detach().repeat(counts)[tuple(map(slice, shape))].contiguous()


def _unite(traces: Sequence[Trace]) -> list[Trace] | None:
    """Add guards so that the most typical trace's graph serves for all, or else return None."""
    typical, united = _most_typical(traces), []
    for trace in traces:
        # Once torch knows that a size is 1, it may write the number in place of the symbol.
        choices: tuple[list[str], ...] = [], _ones(trace)
        ones = next((c for c in choices if trace.fingerprint(c) == typical.fingerprint(c)), None)
        if ones is None:
            return None
        fixed = (f"{name} == 1" for name in ones if name in typical.symbols())
        guards = dict.fromkeys([*trace.guards, *fixed])
        united.append(replace(trace, guards=list(guards)))
    return united


def _ones(trace: Trace) -> list[str]:
    return [name for name, size in trace.symbols().items() if size == 1]


def _most_typical(traces: Sequence[Trace]) -> Trace:
    """Return the trace with fewest sizes of 1, at which torch may leave out `contiguous()`."""
    return min(traces, key=lambda trace: len(_ones(trace)))


def _merge(traces: Sequence[Trace]) -> Trace:
    """Return a trace whose guards hold just where those of any of the traces do."""
    kept = _most_typical(traces)
    common = set(kept.guards).intersection(*(trace.guards for trace in traces))

    def weakened(guard: str) -> str:
        others = (trace.guards for trace in traces if guard not in trace.guards)
        ways = (" and ".join(f"({g})" for g in guards if g not in common) for guards in others)
        return " or ".join(f"({way or True})" for way in (guard, *ways))

    def widest(symbol: str) -> tuple[float, float]:
        lows, highs = zip(*(trace.ranges[symbol] for trace in traces), strict=True)
        return min(lows), max(highs)

    guards = [guard if guard in common else weakened(guard) for guard in kept.guards]
    return replace(kept, guards=guards, ranges={name: widest(name) for name in kept.symbols()})
