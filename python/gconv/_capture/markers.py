"""Puts markers around runs of a graph's nodes, such as a submodule's call or a checkpoint."""

from dataclasses import dataclass
from typing import Any

from torch import fx

from gconv._torch import serde

# A domain, a name and the operands.
Marker = tuple[Any, ...]


@dataclass
class Span:
    number: int  # Spans are numbered in the order in which they began.
    nodes: list[fx.Node]  # Export may have dropped some.
    enter: Marker
    leave: Marker


def add(before: fx.Node, marker: Marker) -> None:
    domain, name, *operands = marker
    with before.graph.inserting_before(before):
        before.graph.call_function(serde.PlainOperator(domain, name), tuple(operands))


def surround(graph: fx.Graph, spans: list[Span]) -> None:
    present, ends = {node for node in graph.nodes if node.op != "placeholder"}, []
    for span in sorted(spans, key=lambda each: each.number):
        if nodes := [node for node in span.nodes if node in present]:
            end = nodes[-1].next
            while isinstance(end.target, serde.PlainOperator):  # The checks of its results.
                end = end.next
            ends.append((span, nodes[0], end))
    # Where markers meet, the inner span is left first, and the outer one is entered first.
    for span, _, end in reversed(ends):
        add(end, span.leave)
    for span, start, _ in ends:
        add(start, span.enter)
