"""The values of a graph that follow from its inputs' sizes alone.

Export computes each of them once, wherever it is first needed. A submodule's call computes those
that it uses again, so that it depends on nothing but its arguments.
"""

from collections.abc import Iterable

from gconv import _ir as ir
from gconv._codegen import formulas
from gconv._model import module_calls

_SIZE_OF = ir.OpName("aten", "sym_size", "int")


class Sizes:
    def __init__(self, function: ir.Function) -> None:
        self._function = function
        shapes = (function.values[value].type.shape or () for value in function.body.inputs)
        self.symbols = symbols_of(size for shape in shapes for size in shape)
        # Each is a formula, a number, or a node on other sizes. They are in the graph's order.
        self.definitions: dict[ir.ValueId, str | int | ir.Node] = {}
        self._add_all(function.body)

    def known(self, size: int | str | None) -> int | str | None:
        """Return None for a size that depends on a tensor's elements."""
        return size if self.symbols >= symbols_of([size]) else None

    def defines(self, node: ir.Node) -> bool:
        is_region = module_calls.mode_region(node) is not None
        return len(node.outputs) == 1 and node.outputs[0] in self.definitions and not is_region

    def needed_for(self, values: Iterable[ir.ValueId]) -> list[ir.ValueId]:
        """The sizes among the values, and those that they are computed from."""
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) in self.definitions and value not in found:
                found.add(value)
                if isinstance(node := self.definitions[value], ir.Node):
                    pending += node.arguments(ir.ValueId)
        return [value for value in self.definitions if value in found] if found else []

    def _add_all(self, graph: ir.Graph) -> None:
        for node in graph.nodes:
            if (region := module_calls.mode_region(node)) is None:
                self._add(node)
                continue
            self._add_all(inner := self._function.graphs[region])
            for output, result in zip(node.outputs, inner.results, strict=False):
                if output is not None and result.value in self.definitions:
                    self.definitions[output] = self.definitions[result.value]

    def _add(self, node: ir.Node) -> None:
        if len(node.outputs) != 1 or (output := node.outputs[0]) is None:
            return
        if node.op.domain == ir.PYTHON_DOMAIN:
            if all(value in self.definitions for value in node.arguments(ir.ValueId)):
                self.definitions[output] = node
        elif node.op == _SIZE_OF:
            match node.inputs:
                case [ir.ValueId() as tensor, int(axis)]:
                    shape = self._function.values[tensor].type.shape or []
                    size = self.known(shape[axis]) if -len(shape) <= axis < len(shape) else None
                    if size is not None:
                        self.definitions[output] = size


def symbols_of(sizes: Iterable[object]) -> set[str]:
    return {name for size in sizes if isinstance(size, str) for name in formulas.symbols_of(size)}
