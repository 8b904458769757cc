"""Relaxes the guards that make no difference to a graph.

Many come from torch's choices of layout, such as between a view and a copy, which it makes again in
each call. They look just like a model's own guards. So the model is traced again at sizes that
fail them, and if that gives the same graph, a call may satisfy either trace's guards.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gconv._capture.tracing import Trace, Tracer
from gconv._codegen import formulas
from gconv._torch import symbolic

Sizes = Mapping[str, int]

_MAX_RETRACES = 6
# The axes that hold a batch or a length, and what they are tried at.
_AXES = 2
_PROBES = (1, 2, 3, 33)


def relax_guards(tracer: Tracer, trace: Trace) -> Trace:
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
    return _merge(search.traces)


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
    yield from ({name: size} for names in by_axis for name in names for size in _PROBES)


def _failing(trace: Trace, sizes: Sizes) -> set[str]:
    return {guard for guard in trace.guards if not formulas.holds(guard, sizes)}


class _Search:
    def __init__(self, tracer: Tracer, trace: Trace) -> None:
        self.traces = [trace]  # All have one graph.
        self._tracer, self._first = tracer, trace
        self._essential: list[
            set[str]
        ] = []  # Guards that, failing together, did make a difference.

    def holds(self, sizes: Sizes) -> bool:
        return any(not _failing(trace, sizes) for trace in self.traces)

    def admit(self, sizes: Sizes) -> None:
        """Trace at these sizes if the guards fail there, and keep a trace with the same graph."""
        if self.holds(sizes):
            return
        failing = _failing(_most_typical(self.traces), sizes)
        spent = len(self.traces) + len(self._essential) > _MAX_RETRACES
        if spent or any(guards <= failing for guards in self._essential):
            return
        other = self._retrace(sizes)
        # The guards of a trace with symbols of its own would mean nothing to the others.
        comparable = other and other.symbols().keys() == self._first.symbols().keys()
        if traces := comparable and other and _unite([*self.traces, other]):
            self.traces = traces
        else:
            self._essential.append(failing)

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
        leaves = [x.new_zeros(shape).requires_grad_(x.requires_grad) for x, shape in pairs]
        return self._tracer.attempt(replace(config, leaves=leaves))


def _unite(traces: Sequence[Trace]) -> list[Trace] | None:
    """Add guards so that the most typical trace's graph serves for all, or else return None."""
    typical, united = _most_typical(traces), []
    for trace in traces:
        # Once torch knows that a size is 1, it may write the number in place of the symbol.
        choices: tuple[list[str], ...] = [], _ones(trace)
        ones = next((c for c in choices if trace.fingerprint(c) == typical.fingerprint(c)), None)
        if ones is None:
            return None
        guards = dict.fromkeys([*trace.guards, *(f"{name} == 1" for name in ones)])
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
