"""Writes the code for a graph's nodes, in a function where `_m0` is the module that they are of."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from gconv import _ir as ir
from gconv._codegen import formulas
from gconv._codegen.source import SourceBuilder, as_tuple, variable
from gconv._error import Code, Error
from gconv._loading import call_checks, gradients, operators, outlining
from gconv._loading.outlining import Body, CallNode
from gconv._model import module_state
from gconv._model.compile_settings import Compiler, LazyCompilation
from gconv._model.module_calls import AUTOCAST, CHECKPOINT, GRAD_MODE, MODES
from gconv._storage import plain_data, tensor_codec

_SEQUENCES = (ir.CollectionKind.LIST, ir.CollectionKind.TUPLE)
_CONTROL_FLOW = {
    ir.OpName("torch", "cond"): (operators.cond, ("then", "otherwise")),
    ir.OpName("torch", "while_loop"): (operators.while_loop, ("condition", "body")),
}
# Export puts this before each cast, whether or not the model depends on the dtype.
_RECORDED_TYPE = ir.OpName("aten", "_assert_tensor_metadata")


def movable_devices(functions: Sequence[ir.Function]) -> list[ir.Device]:
    """The devices that follow the module wherever a graph names them.

    The CPU is one only if the model lives there: otherwise it is where `.cpu()` sends a tensor.
    """
    held = [
        device
        for function in functions
        for value in (*function.body.inputs, *(weight.value for weight in function.body.weights))
        if (device := function.values[value].type.device)
    ]
    nodes = (node for function in functions for graph in function.graphs for node in graph.nodes)
    named = [device for node in nodes for device in node.arguments(ir.Device)]
    movable = held + [device for device in named if device.kind not in ("cpu", "meta")]
    return list(dict.fromkeys(movable or (device for device in named if device.kind == "cpu")))


def require_callable(function: ir.Function) -> None:
    """Raise as writing its code would, if it has an operator that a file may not call."""
    ops = {node.op for graph in function.graphs for node in graph.nodes}
    for op in ops - {*_CONTROL_FLOW, _RECORDED_TYPE, *MODES}:
        operators.resolve(op)


def decode(datum: ir.Datum) -> Any:
    return plain_data.decode(datum, tensor_codec.decode_constant)


def dtype_of(value: ir.Value) -> torch.dtype | None:
    """Return None if the dtype is not declared, as readable code allows."""
    return tensor_codec.decode_dtype(value.type.dtype) if value.type.dtype else None


@dataclass
class Unit:
    """What all the functions that are written for one graph share."""

    flat: ir.Function
    function: ir.Function  # With its calls outlined.
    compilers: dict[str, Compiler]  # By a module's path.
    devices: list[ir.Device]  # The movable ones.
    checks_dtypes: bool
    write_call: Callable[["NodeWriter", CallNode], None]
    source: SourceBuilder = field(default_factory=SourceBuilder)

    def __post_init__(self) -> None:
        self.lazy_compilation = LazyCompilation(self.source.globals)


class NodeWriter:
    def __init__(self, unit: Unit, body: Body) -> None:
        self._unit, self._source, self._function = unit, unit.source, unit.function
        self._path, self._weights, self._devices = body.call.path, body.call.weights, unit.devices
        self._inside = list(enclosing(self._path))[:-1]  # The modules whose compiling is settled.
        self.holder = "_m0"  # The module whose code makes the current call.

    def nodes(
        self, nodes: list[ir.Node], owned: set[ir.ValueId], kept: Iterable[ir.ValueId]
    ) -> None:
        """Write nodes. Their values and the `owned` ones are freed at last use, unless `kept`."""
        steps: list[tuple[str | None, list[ir.Node]]] = []
        for path, group in itertools.groupby(nodes, self._compiled_module):
            run = list(group)
            steps += [(None, [node]) for node in run] if path is None else [(path, run)]
        uses = [{v for node in step for v in self._function.uses(node)} for _, step in steps]
        defined = [{v for node in step for v in node.outputs if v is not None} for _, step in steps]
        last = {value: i for i, used in enumerate(uses) for value in used}
        last |= dict.fromkeys(kept, len(steps))
        owned = owned.union(*defined)
        self._release(owned - last.keys() - set().union(*defined))
        for i, (path, step) in enumerate(steps):
            dying = {v for v in (uses[i] | defined[i]) & owned if last.get(v, i) == i}
            if path is None:
                self._node(step[0], dying - defined[i])
            else:
                self._compiled_call(path, step, sorted(defined[i] - dying))
            self._release(dying)

    def checks(self, nodes: list[ir.Node]) -> None:
        for node in nodes:
            self._call(node)

    def _release(self, values: set[ir.ValueId]) -> None:
        if values:
            self._source.add(" = ".join([*map(variable, sorted(values)), "None"]))

    def _compiled_module(self, node: ir.Node) -> str | None:
        """The outermost compiled module that the node belongs to and that is not yet entered."""
        for path in enclosing(node.module_path) if self._unit.compilers else ():
            if path in self._unit.compilers and path not in self._inside:
                return path
        return None

    def _compiled_call(self, path: str, nodes: list[ir.Node], results: list[ir.ValueId]) -> None:
        inputs = sorted(self._function.free_values(nodes) - self._weights.keys())
        parameters = [*dict.fromkeys(["_m0", self.holder]), *map(variable, inputs)]
        outputs = as_tuple(map(variable, results))
        self._inside.append(path)
        with self._source.function(parameters) as name:
            self.nodes(nodes, set(inputs), results)
            self._source.add(f"return {outputs}")
        self._inside.pop()
        self._unit.lazy_compilation.compilers[name] = self._unit.compilers[path]
        self._source.add(f"{outputs} = {name}{as_tuple(parameters)}")

    def _node(self, node: ir.Node, dying: set[ir.ValueId]) -> None:
        source, outputs = self._source, as_tuple(map(variable, node.outputs))
        if isinstance(node, CallNode):
            self._unit.write_call(self, node)
        elif node.op is outlining.FORMULA:
            text, *symbols = node.inputs
            codes = dict(zip(formulas.symbols_of(text), map(variable, symbols), strict=True))
            code = formulas.code_for(source, formulas.parse(text), codes)
            source.add(f"{variable(node.outputs[0])} = {code}")
        elif node.op is outlining.CHECK_SHAPE:
            path, tensor, *sizes = node.inputs
            self._check_shape(self._argument(path), self._argument(tensor), sizes)
        elif node.op in (AUTOCAST, GRAD_MODE):
            body = self.region(node, "body")
            with source.block(f"with {self._context(node)}"):
                source.add(f"{outputs} = {self.graph(body, dying)}")
        elif node.op == CHECKPOINT:
            source.add(f"{outputs} = {self._checkpoint(node)}")
        elif node.op in _CONTROL_FLOW:
            call, names = _CONTROL_FLOW[node.op]
            regions = [self._closure(self.region(node, name)) for name in names]
            inputs = [self._argument(datum) for datum in node.inputs]
            arguments = [*inputs, *regions] if call is operators.cond else [*regions, *inputs]
            source.add(f"{outputs} = {source.call(call, *arguments)}")
        elif node.op != _RECORDED_TYPE:
            self._call(node)

    def _check_shape(self, path: str, tensor: str, sizes: list[ir.Datum]) -> None:
        codes = list(map(self._argument, sizes))
        tests = [f"{tensor}.ndim != {len(sizes)}"]
        tests += (f"{tensor}.size({i}) != {codes[i]}" for i, x in enumerate(sizes) if x is not None)
        error = self._source.call(call_checks.wrong_shape, path, tensor, *codes)
        self._source.add(f"if {' or '.join(tests)}: raise {error}")

    def _call(self, node: ir.Node) -> None:
        source = self._source
        function, several = operators.resolve(node.op)
        arguments = [self._argument(datum) for datum in node.inputs]
        if node.attributes:
            pairs = (f"{source.refer(a.name)}: {self._argument(a.value)}" for a in node.attributes)
            arguments.append(f"**{{{', '.join(pairs)}}}")
        outputs = [variable(value) for value in node.outputs]
        target = as_tuple(outputs) if several or len(outputs) != 1 else outputs[0]
        source.add(f"{target} = " * bool(outputs) + source.call(function, *arguments))

    def region(self, node: ir.Node, name: str) -> ir.Graph:
        found = next((each.value for each in node.attributes if each.name == name), None)
        if not isinstance(found, ir.GraphId):
            raise Error(Code.BAD_FILE, f"a {node.op} node has no region {name!r}")
        return self._function.graphs[found]

    def _context(self, node: ir.Node) -> str:
        match node.inputs:
            case [bool(enabled)] if node.op == GRAD_MODE:
                return self._source.call(torch.enable_grad if enabled else torch.no_grad)
            case [str(kind), ir.DType() | None, bool(), bool() | None] if node.op == AUTOCAST:
                arguments = list(map(self._argument, node.inputs))
                for movable in (device for device in self._devices if device.kind == kind):
                    now, recorded = self._argument(movable), self._argument(kind)
                    arguments[0] = self._source.call(operators.autocast_device, now, recorded)
                return self._source.call(torch.autocast, *arguments)
        raise Error(Code.BAD_FILE, f"a {node.op} node has settings of the wrong types")

    def graph(self, graph: ir.Graph, owned: set[ir.ValueId]) -> str:
        """Write a region's nodes, and return code for its results."""
        results = [result.value for result in graph.results]
        self.nodes(graph.nodes, owned, results)
        return as_tuple(map(self.value, results))

    def _checkpoint(self, node: ir.Node) -> str:
        """What it uses must be its arguments, since the caller's variables are soon released."""
        if list(map(type, node.inputs)) != [bool, bool]:
            raise Error(Code.BAD_FILE, f"a {node.op} node has settings of the wrong types")
        inputs = sorted(self._function.free_values([node]) - self._weights.keys())
        body = self._closure(replace(self.region(node, "body"), inputs=inputs))
        arguments = *map(self._argument, node.inputs), body, *map(variable, inputs)
        return self._source.call(gradients.checkpoint, *arguments)

    def _closure(self, graph: ir.Graph) -> str:
        name = self._source.fresh()
        with self._source.block(f"def {name}({', '.join(map(variable, graph.inputs))})"):
            self._source.add(f"return {self.graph(graph, set())}")
        return name

    def value(self, value: ir.ValueId) -> str:
        if value not in self._weights:
            return variable(value)
        routes, declared = self._weights[value], self._unit.flat.values[value]
        shape = None if declared.type.shape is None else tuple(declared.type.shape)
        dtype = None if self._unit.checks_dtypes else dtype_of(declared)
        facts = map(self._source.refer, (shape, dtype, module_state.join(self._path, routes[0])))
        return self._source.call(call_checks.checked_weight, self.member("_m0", routes), *facts)

    def member(self, start: str, routes: list[str]) -> str:
        """Return code for what the routes lead to, which gives None if there is nothing."""
        source = self._source
        if len(routes) > 1:
            names = source.refer(list(map(call_checks.route, routes)))
            return source.call(call_checks.follow_all, start, names)
        for name in call_checks.route(routes[0]):
            start = source.call(getattr, start, source.refer(name), "None")
        return start

    def _argument(self, datum: ir.Datum) -> str:
        if isinstance(datum, ir.ValueId):
            return self.value(datum)
        if isinstance(datum, outlining.NumberAttribute):
            path = self._source.refer(module_state.join(self._path, datum.routes[0]))
            return self._source.call(
                call_checks.checked_number, self.member("_m0", datum.routes), path
            )
        if isinstance(datum, ir.Device) and datum in self._devices:
            return f"_m0.{module_state.INFO_ATTRIBUTE}.devices[{self._devices.index(datum)}]"
        if isinstance(datum, ir.GraphId):
            return self._closure(self._function.graphs[datum])
        if isinstance(datum, ir.Collection) and datum.kind in _SEQUENCES:
            return f"[{', '.join(map(self._argument, datum.items))}]"
        return self._source.refer(decode(datum))


def enclosing(path: str) -> Iterator[str]:
    """Yield the path of each module from the root down to this one."""
    return itertools.accumulate(call_checks.route(path), module_state.join, initial="")
