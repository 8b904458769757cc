"""Splits a flat graph into the parts that were compiled, and the rest, which calls them."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from gconv import _ir as ir
from gconv._codegen.calling_convention import CallingConvention
from gconv._codegen.source import as_tuple, variable
from gconv._loading import nodes
from gconv._loading.nodes import NodeWriter, Unit
from gconv._loading.outlining import CALL, Body, CallNode, is_check
from gconv._model import module_calls
from gconv._model.compile_settings import Compiler
from gconv._model.module_calls import ModuleCall
from gconv._storage import tensor_codec

_NUMBER_DTYPES = {
    ir.TypeKind.INT: torch.int64,
    ir.TypeKind.FLOAT: torch.float64,
    ir.TypeKind.BOOL: torch.bool,
}
_NO_WEIGHTS = Body(ModuleCall(""))  # Here a weight is a variable, as any other value is.


@dataclass(eq=False)
class Part:
    """Consecutive nodes that have one compiler. Weights are among its inputs."""

    function: ir.Function
    body: Body
    compiler: Compiler
    modes: tuple[ir.Node, ...]  # The regions that it lies in, outermost first.

    @property
    def key(self) -> str:
        """It identifies the part in any copy of the function."""
        ends = self.body.inputs, self.body.results
        return repr([[self.function.values[value].name for value in each] for each in ends])

    def kinds(self, values: Iterable[ir.ValueId]) -> list[ir.TypeKind]:
        return [self.function.values[value].type.kind for value in values]

    def as_python(self) -> Callable[..., tuple[Any, ...]]:
        unit, body = _unit(self.function, {}), self.body
        with unit.source.function(map(variable, body.inputs)) as name:
            NodeWriter(unit, _NO_WEIGHTS).nodes(body.nodes, set(body.inputs), body.results)
            unit.source.add(f"return {as_tuple(map(variable, body.results))}")
        unit.source.define()
        defined: Callable[..., tuple[Any, ...]] = unit.source.globals[name]
        return defined


# A library takes and gives only tensors. An integer goes in as a size, which may stay symbolic.


def wrap_input(value: Any, kind: ir.TypeKind) -> Any:
    if kind == ir.TypeKind.INT:
        return torch.empty(value, 0)
    return wrap_result(value, kind)


def unwrap_input(tensor: torch.Tensor, kind: ir.TypeKind) -> Any:
    return tensor.size(0) if kind == ir.TypeKind.INT else unwrap_result(tensor, kind)


def wrap_result(value: Any, kind: ir.TypeKind) -> Any:
    return torch.scalar_tensor(value, dtype=_NUMBER_DTYPES[kind]) if kind in ir.NUMBERS else value


def unwrap_result(tensor: torch.Tensor, kind: ir.TypeKind) -> Any:
    return tensor.item() if kind in ir.NUMBERS else tensor


def wrap_view(view: torch.Tensor) -> torch.Tensor:
    """A library might return a copy, so it says where in an input a view lies."""
    numbers = view.storage_offset(), *view.shape, *view.stride()
    return torch.stack([wrap_result(each, ir.TypeKind.INT) for each in numbers])


def unwrap_view(wrapped: torch.Tensor, base: torch.Tensor) -> torch.Tensor:
    offset, *numbers = wrapped.tolist()
    rank = len(numbers) // 2
    return base.as_strided(numbers[:rank], numbers[rank:], offset)


def device_of(function: ir.Function) -> torch.device:
    """The device that its code is for: any other than the CPU that it uses."""
    devices = {each.type.device for each in function.values}
    others = (each for each in devices if each and each.kind != "cpu")
    return tensor_codec.decode_device(next(others, None))


class Split:
    def __init__(self, flat: ir.Function, compilers: Mapping[str, Compiler]) -> None:
        self.parts: list[Part] = []
        self._compilers = compilers
        self._function = replace(flat, graphs=list(flat.graphs))
        self._checks = list(itertools.takewhile(is_check, flat.body.nodes))
        rest = replace(flat.body, nodes=flat.body.nodes[len(self._checks) :])
        self._function.graphs[0] = self._outline(rest, ())

    def generate(self, calls: Mapping[Part, Callable[..., Any]]) -> tuple[Any, Any]:
        """Return a function that checks a call and gives its inputs, and one that makes the call.

        Each takes the weights, in the order of the graph's, and then the method's arguments.
        """
        function, graph = self._function, self._function.body
        unit = _unit(function, {part.body: call for part, call in calls.items()})
        source, writer = unit.source, NodeWriter(unit, _NO_WEIGHTS)
        weights = as_tuple(variable(each.value) for each in graph.weights)
        assert function.signature is not None
        check, run = (
            CallingConvention(source, function, function.signature, torch.is_tensor, nodes.decode)
            for _ in range(2)
        )
        with source.function(check.header()) as check_name:
            check.check_arguments()
            source.add(f"{weights} = _m0")
            writer.checks(self._checks)
            source.add(f"return {as_tuple(map(variable, graph.inputs))}")
        with source.function(run.header()) as run_name:
            run.take_arguments()
            source.add(f"{weights} = _m0")
            writer.graph(graph, set(graph.inputs))
            run.return_results()
        source.define()
        name = function.name.name
        return check.finish(source.globals[check_name], name), run.finish(
            source.globals[run_name], name
        )

    def _outline(self, graph: ir.Graph, modes: tuple[ir.Node, ...]) -> ir.Graph:
        function, outlined = self._function, list[ir.Node]()
        runs = [(path, list(run)) for path, run in itertools.groupby(graph.nodes, self._owner)]
        needed = {result.value for result in graph.results}
        first = len(self.parts)
        for path, run in reversed(runs):
            inputs = function.free_values(run)
            if path is None:
                outlined += reversed(run)
                for node in run:
                    if (region := module_calls.mode_region(node)) is not None:
                        inner = self._outline(function.graphs[region], (*modes, node))
                        function.graphs[region] = inner
            else:
                results = [value for node in run for value in node.outputs if value in needed]
                body = Body(ModuleCall(path), run, self._in_order_of_use(run, inputs), results)
                self.parts.insert(first, Part(function, body, self._compilers[path], modes))
                outlined.append(CallNode(CALL, [*body.inputs], [], [*results], body=body))
            needed |= inputs
        return replace(graph, nodes=outlined[::-1])

    def _in_order_of_use(self, run: list[ir.Node], values: set[ir.ValueId]) -> list[ir.ValueId]:
        used = (value for node in run for value in self._function.uses(node))
        return [value for value in dict.fromkeys(used) if value in values]

    def _owner(self, node: ir.Node) -> str | None:
        """The path of the module whose compiler has all of the node, if one does."""
        if (region := module_calls.mode_region(node)) is not None:
            owners = set(map(self._owner, self._function.graphs[region].nodes))
            own = self._compiled_module(node.module_path)
            return own if owners <= {own} else None
        return self._compiled_module(node.module_path)

    def _compiled_module(self, path: str) -> str | None:
        """As in torch, the outermost compiler counts, from wherever compiling was last disabled."""
        found = None
        for each in filter(self._compilers.__contains__, nodes.enclosing(path)):
            compiler = self._compilers[each]
            if compiler.backend is not None:
                found = each if found is None else found
            elif compiler.arguments["recursive"] or each == path:
                found = None
        return found


def _unit(function: ir.Function, calls: Mapping[Body, Callable[..., Any]]) -> Unit:
    def write_call(writer: NodeWriter, node: CallNode) -> None:
        inputs, results = node.body.inputs, node.body.results
        call = unit.source.call(calls[node.body], *map(variable, inputs))
        unit.source.add(f"{as_tuple(map(variable, results))} = {call}")

    unit = Unit(function, function, {}, [], checks_dtypes=True, write_call=write_call)
    return unit


def nodes_within(function: ir.Function, run: Sequence[ir.Node]) -> Iterable[ir.Node]:
    for node in run:
        yield node
        for region in node.arguments(ir.GraphId):
            yield from nodes_within(function, function.graphs[region].nodes)
