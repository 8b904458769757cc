"""Turns the functions of an ONNX model into a plan."""

from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._onnx import operators
from gconv._onnx.plan import Block, Call, Step
from gconv._onnx.support.core import require

_Attributes = dict[str, ir.Datum]


def make_plan(record: ir.Module) -> Block:
    """The first function is the main graph, and the rest are its local functions."""
    main = record.functions[0]
    try:
        return _Planner(record).block(main, main.body, {})
    except RecursionError:
        problem = "its local functions call themselves, or nest too deeply"
        raise Error(Code.UNSUPPORTED, problem) from None


class _Planner:
    """A local function gets a block for each set of attributes that it is called with."""

    def __init__(self, record: ir.Module) -> None:
        self._tensors = [int(entry.tensor) for entry in record.state.entries]
        self._functions = {function.name: function for function in record.functions[1:]}
        self._blocks: dict[tuple[ir.OpName, str], Block] = {}

    def block(self, function: ir.Function, graph: ir.Graph, given: _Attributes) -> Block:
        results = tuple(int(result.value) for result in graph.results)
        needed, steps = set(results), []
        for node in reversed(graph.nodes):
            inputs, outputs = tuple(map(_value, node.inputs)), tuple(map(_value, node.outputs))
            touched = {*map(int, function.uses(node)), *(x for x in outputs if x is not None)}
            callee = self._callee(function, node, given)
            steps.append(Step(callee, inputs, outputs, tuple(touched - needed)))
            needed |= touched
        return Block(
            tuple(map(int, graph.inputs)),
            tuple((int(each.value), self._tensors[each.entry]) for each in graph.weights),
            tuple(reversed(steps)),
            results,
            tuple(operators.annotation(x.type.dtype, x.type.shape) for x in graph.results),
        )

    def _callee(self, function: ir.Function, node: ir.Node, given: _Attributes) -> Call | Block:
        title = _title(function, node)
        attributes = _resolve(node.attributes, given)
        try:
            if node.op in self._functions:
                return self._local_function(self._functions[node.op], attributes)
            versions = {opset.domain: opset.version for opset in function.opsets}
            helper = operators.find(node, versions.get(node.op.domain, 0), list(attributes))
        except NotImplementedError as error:
            raise Error(Code.UNSUPPORTED, f"{title} has no PyTorch form: {error}") from None
        op = node.op.name if node.op.domain == operators.ONNX_DOMAIN else ""
        call = Call(op, title, helper, len(node.outputs), {}, {}, {})
        for name, datum in attributes.items():
            if isinstance(datum, ir.TensorId):
                call.tensors[name] = int(datum)
            elif isinstance(datum, ir.GraphId):
                call.regions[name] = self.block(function, function.graphs[datum], given)
            else:
                call.attributes[name] = _plain(datum)
        return call

    def _local_function(self, function: ir.Function, attributes: _Attributes) -> Block:
        attributes = _resolve(function.attributes, {}) | attributes
        has_graph = any(isinstance(datum, ir.GraphId) for datum in attributes.values())
        require(not has_graph, "a graph as an attribute of a local function")
        kinds = [type(datum) for datum in attributes.values()]
        key = function.name, repr((attributes, kinds))
        if key not in self._blocks:
            self._blocks[key] = self.block(function, function.body, attributes)
        return self._blocks[key]


def _value(datum: ir.Datum) -> int | None:
    return None if datum is None else int(datum)


def _resolve(attributes: list[ir.Attribute], given: _Attributes) -> _Attributes:
    """An attribute that refers to one which the caller left out is itself left out."""
    resolved = {
        each.name: given.get(each.value.name)
        if isinstance(each.value, ir.AttributeRef)
        else each.value
        for each in attributes
    }
    return {name: datum for name, datum in resolved.items() if datum is not None}


def _plain(datum: ir.Datum) -> Any:
    if isinstance(datum, ir.Collection):
        return [_plain(item) for item in datum.items]
    if isinstance(datum, ir.Type):
        return operators.annotation(datum.dtype, datum.shape)
    return datum


def _title(function: ir.Function, node: ir.Node) -> str:
    outputs = (function.values[value].name for value in node.outputs if value is not None)
    return f"{node.op} {node.name or next(outputs, '')!r}"
