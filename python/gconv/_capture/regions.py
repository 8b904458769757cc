"""Turns the calls that enter and leave autocast, grad modes and checkpoints into nested regions."""

from dataclasses import dataclass, field, replace

from gconv import _ir as ir
from gconv._torch.serde import MARKER_DOMAIN


@dataclass
class _OpenRegion:
    marker: ir.Node
    nodes: list[ir.Node] = field(default_factory=list)


def fold(function: ir.Function) -> None:
    for graph in list(function.graphs):
        _Folder(function, graph).run()


class _Folder:
    def __init__(self, function: ir.Function, graph: ir.Graph) -> None:
        self._function, self._graph = function, graph
        self._last_use = {v: i for i, node in enumerate(graph.nodes) for v in function.uses(node)}
        self._last_use |= {result.value: len(graph.nodes) for result in graph.results}
        self._outermost: list[ir.Node] = []
        self._open: list[_OpenRegion] = []

    def run(self) -> None:
        for position, node in enumerate(self._graph.nodes):
            if node.op.domain != MARKER_DOMAIN:
                self._add(node)
            elif node.op.name != "leave":
                self._open.append(_OpenRegion(node))
            else:
                name, count = node.inputs
                for _ in range(count):
                    self._leave(name, position)
        while self._open:
            self._close(len(self._graph.nodes))
        self._graph.nodes = self._outermost

    def _add(self, node: ir.Node) -> None:
        (self._open[-1].nodes if self._open else self._outermost).append(node)

    def _leave(self, name: str, position: int) -> None:
        """A mode that was set without a `with` block outlasts the block around it."""
        outlasting: list[ir.Node] = []
        while self._open and (marker := self._close(position)).op.name != name:
            outlasting.append(marker)
        self._open += map(_OpenRegion, reversed(outlasting))

    def _close(self, position: int) -> ir.Node:
        region, values = self._open.pop(), self._function.values
        marker, name = region.marker, region.marker.op.name
        if name != "autocast" and not region.nodes:
            return marker
        # What is used later becomes the node's outputs, and gets a second value inside.
        outputs = [v for node in region.nodes for v in node.outputs if v is not None]
        outputs = [value for value in outputs if self._last_use.get(value, -1) >= position]
        inner_values = {value: ir.ValueId(len(values) + i) for i, value in enumerate(outputs)}
        values += [replace(values[value]) for value in outputs]
        results = [ir.Result(value, values[value].type) for value in outputs]
        body = ir.Graph("", [], [], region.nodes, results)
        self._rename(body, inner_values)
        self._function.graphs.append(body)
        attributes = [ir.Attribute("body", ir.GraphId(len(self._function.graphs) - 1))]
        op = ir.OpName("torch", name)
        self._add(replace(marker, op=op, attributes=attributes, outputs=[*outputs]))
        return marker

    def _rename(self, graph: ir.Graph, inner_values: dict[ir.ValueId, ir.ValueId]) -> None:
        def rename(datum: ir.Datum) -> ir.Datum:
            return ir.map_values(datum, lambda value: inner_values.get(value, value))

        for node in graph.nodes:
            node.inputs = list(map(rename, node.inputs))
            node.outputs = list(map(rename, node.outputs))
            for attribute in node.attributes:
                attribute.value = rename(attribute.value)
            for region in node.arguments(ir.GraphId):
                self._rename(self._function.graphs[region], inner_values)
        for result in graph.results:
            result.value = rename(result.value)
