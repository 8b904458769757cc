"""Generates the methods that run stored graphs in PyTorch."""

import functools
import itertools
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import torch

from gconv import _ir as ir
from gconv._codegen import check_ops, variants
from gconv._codegen.calling_convention import CallingConvention
from gconv._codegen.source import SourceBuilder, as_tuple, variable
from gconv._error import Code, Error
from gconv._loading import call_checks, operators
from gconv._model import module_state
from gconv._model.compile_settings import Compiler, LazyCompilation
from gconv._storage import plain_data, tensor_codec

_SEQUENCES = (ir.CollectionKind.LIST, ir.CollectionKind.TUPLE)
_CONTROL_FLOW = {
    ir.OpName("torch", "cond"): (operators.cond, ("then", "otherwise")),
    ir.OpName("torch", "while_loop"): (operators.while_loop, ("condition", "body")),
}
# Export puts this before each cast, whether or not the model depends on the dtype.
_RECORDED_TYPE = ir.OpName("aten", "_assert_tensor_metadata")
_AUTOCAST, _GRAD_MODE = ir.OpName("torch", "autocast"), ir.OpName("torch", "grad_mode")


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


def weight_paths(function: ir.Function, state: ir.State) -> dict[ir.ValueId, str]:
    weights = (weight for graph in function.graphs for weight in graph.weights)
    return {weight.value: state.entries[weight.entry].name for weight in weights}


@dataclass(eq=False)
class Program:
    """A module's graphs, and how they are run. Copies of the module share it."""

    functions: list[ir.Function]  # Each variant of each method.
    weights: list[dict[ir.ValueId, str]]  # For each function, its weights' paths in the module.
    compilers: dict[str, Compiler] = field(default_factory=dict)  # By a module's path.
    # Whether a graph has a check for each dtype that it depends on. If not, no dtype may change.
    checks_dtypes: bool = True

    @functools.cached_property
    def methods(self) -> dict[str, Callable[..., Any]]:
        by_name = variants.positions_by_method(self.functions)
        return {name: self._method(name, positions) for name, positions in by_name.items()}

    def _method(self, name: str, positions: list[int]) -> Callable[..., Any]:
        if len(positions) == 1:
            return _Generator(self, positions[0]).make_method(name)
        found = [
            variants.Variant(
                _Generator(self, i).make_check(name), _Generator(self, i).make_method(name)
            )
            for i in positions
        ]
        return variants.dispatcher(name, found)

    def __deepcopy__(self, memo: object) -> "Program":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, tuple(getattr(self, each.name) for each in fields(self))


def _is_check(node: ir.Node) -> bool:
    return node.op.domain == check_ops.DOMAIN and not node.outputs


def _decode(datum: ir.Datum) -> Any:
    return plain_data.decode(datum, tensor_codec.decode_constant)


class _Generator:
    """Writes the source of one function, in which `_m0` is the module."""

    def __init__(self, program: Program, position: int) -> None:
        function = program.functions[position]
        if function.signature is None:
            remedy = "Run it with gconv.Session, or convert it to .py."
            raise Error(Code.UNSUPPORTED, f"the graph does not come from PyTorch. {remedy}")
        self._program, self._function = program, function
        self._weights = program.weights[position]
        # Compiling a module compiles its `forward`, and none of its other methods.
        is_forward = function.name.name in ("", ir.FORWARD)
        self._compilers = {path: x for path, x in program.compilers.items() if path or is_forward}
        self._source = SourceBuilder()
        self._convention = CallingConvention(
            self._source, function, function.signature, torch.is_tensor, _decode
        )
        self._devices = movable_devices(program.functions)
        self._lazy_compilation = LazyCompilation(self._source.globals)
        self._inside: list[str] = []  # The compiled modules around the current node.

    def make_method(self, method: str) -> types.FunctionType:
        """The nodes of each compiled module become one function."""
        source, convention, body = self._source, self._convention, self._function.body
        results = [result.value for result in body.results]
        with source.function(convention.header()) as name:
            if self._compilers:
                source.add(f"{source.refer(self._lazy_compilation)}.apply()")
            convention.take_arguments()
            info = f"_m0.{module_state.INFO_ATTRIBUTE}"
            source.add(source.call(call_checks.check_module, f"{info}.members", f"{info}.ties"))
            self._nodes(self._check_call(), set(body.inputs), results)
            for value in self._weights.keys() & results:
                source.add(f"{variable(value)} = {self._value(value)}")
            convention.return_results()
        source.define()
        # What is disabled must be so before another torch.compile first sees it.
        if any(compiler.backend is None for compiler in self._compilers.values()):
            self._lazy_compilation.apply()
        return convention.finish(source.globals[name], method)

    def make_check(self, method: str) -> types.FunctionType:
        """Return a function that makes only the checks which come before any operator."""
        with self._source.function(self._convention.header()) as name:
            self._convention.check_arguments()
            self._check_call()
        self._source.define()
        return self._convention.finish(self._source.globals[name], method)

    def _check_call(self) -> list[ir.Node]:
        """Write the first checks, outside any compiled part so that each raises its own error.

        Returns the nodes that follow them.
        """
        source, values, body = self._source, self._function.values, self._function.body
        check = call_checks.check_kind if self._program.checks_dtypes else call_checks.check_dtype
        for value in body.inputs:
            if dtype := self._dtype_of(value):
                facts = map(source.refer, (dtype, values[value].name))
                source.add(source.call(check, variable(value), *facts))
        checks = list(itertools.takewhile(_is_check, body.nodes))
        for node in checks:
            self._call(node)
        return body.nodes[len(checks) :]

    def _dtype_of(self, value: ir.ValueId) -> torch.dtype | None:
        """Return None if the dtype is not declared, as readable code allows."""
        dtype = self._function.values[value].type.dtype
        return tensor_codec.decode_dtype(dtype) if dtype else None

    def _nodes(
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

    def _release(self, values: set[ir.ValueId]) -> None:
        if values:
            self._source.add(" = ".join([*map(variable, sorted(values)), "None"]))

    def _compiled_module(self, node: ir.Node) -> str | None:
        """The outermost compiled module that the node belongs to and that is not yet entered."""
        for path in itertools.accumulate(
            node.module_path.split("."), module_state.join, initial=""
        ):
            if path in self._compilers and path not in self._inside:
                return path
        return None

    def _compiled_call(self, path: str, nodes: list[ir.Node], results: list[ir.ValueId]) -> None:
        inputs = sorted(self._free_values(nodes) - self._weights.keys())
        parameters, outputs = ["_m0", *map(variable, inputs)], as_tuple(map(variable, results))
        self._inside.append(path)
        with self._source.function(parameters) as name:
            self._nodes(nodes, set(inputs), results)
            self._source.add(f"return {outputs}")
        self._inside.pop()
        self._lazy_compilation.compilers[name] = self._compilers[path]
        self._source.add(f"{outputs} = {name}{as_tuple(parameters)}")

    def _free_values(self, nodes: list[ir.Node]) -> set[ir.ValueId]:
        used = {value for node in nodes for value in node.arguments(ir.ValueId)}
        for region in (region for node in nodes for region in node.arguments(ir.GraphId)):
            graph = self._function.graphs[region]
            inner = self._free_values(graph.nodes) | {result.value for result in graph.results}
            used |= inner.difference(graph.inputs, *(node.outputs for node in graph.nodes))
        return used.difference(*(node.outputs for node in nodes))

    def _node(self, node: ir.Node, dying: set[ir.ValueId]) -> None:
        source, outputs = self._source, as_tuple(map(variable, node.outputs))
        if node.op in (_AUTOCAST, _GRAD_MODE):
            body = self._region(node, "body")
            with source.block(f"with {self._context(node)}"):
                source.add(f"{outputs} = {self._graph(body, dying)}")
        elif node.op in _CONTROL_FLOW:
            call, names = _CONTROL_FLOW[node.op]
            regions = [self._closure(self._region(node, name)) for name in names]
            inputs = [self._argument(datum) for datum in node.inputs]
            arguments = [*inputs, *regions] if call is operators.cond else [*regions, *inputs]
            source.add(f"{outputs} = {source.call(call, *arguments)}")
        elif node.op != _RECORDED_TYPE:
            self._call(node)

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

    def _region(self, node: ir.Node, name: str) -> ir.Graph:
        found = next((each.value for each in node.attributes if each.name == name), None)
        if not isinstance(found, ir.GraphId):
            raise Error(Code.BAD_FILE, f"a {node.op} node has no region {name!r}")
        return self._function.graphs[found]

    def _context(self, node: ir.Node) -> str:
        match node.inputs:
            case [bool(enabled)] if node.op == _GRAD_MODE:
                return self._source.call(torch.enable_grad if enabled else torch.no_grad)
            case [str(kind), ir.DType() | None, bool(), bool() | None] if node.op == _AUTOCAST:
                arguments = list(map(self._argument, node.inputs))
                for movable in (device for device in self._devices if device.kind == kind):
                    now, recorded = self._argument(movable), self._argument(kind)
                    arguments[0] = self._source.call(operators.autocast_device, now, recorded)
                return self._source.call(torch.autocast, *arguments)
        raise Error(Code.BAD_FILE, f"a {node.op} node has settings of the wrong types")

    def _graph(self, graph: ir.Graph, owned: set[ir.ValueId]) -> str:
        """Write a region's nodes, and return code for its results."""
        results = [result.value for result in graph.results]
        self._nodes(graph.nodes, owned, results)
        return as_tuple(map(self._value, results))

    def _closure(self, graph: ir.Graph) -> str:
        name = self._source.fresh()
        with self._source.block(f"def {name}({', '.join(map(variable, graph.inputs))})"):
            self._source.add(f"return {self._graph(graph, set())}")
        return name

    def _value(self, value: ir.ValueId) -> str:
        if value not in self._weights:
            return variable(value)
        path, shape = self._weights[value], self._function.values[value].type.shape
        dtype = None if self._program.checks_dtypes else self._dtype_of(value)
        facts = map(self._source.refer, (None if shape is None else tuple(shape), dtype, path))
        return self._source.call(call_checks.checked_weight, self._member(path), *facts)

    def _member(self, path: str) -> str:
        code = "_m0"
        for name in path.split("."):
            code = self._source.call(getattr, code, self._source.refer(name))
        return code

    def _argument(self, datum: ir.Datum) -> str:
        if isinstance(datum, ir.ValueId):
            return self._value(datum)
        if isinstance(datum, ir.Device) and datum in self._devices:
            return f"_m0.{module_state.INFO_ATTRIBUTE}.devices[{self._devices.index(datum)}]"
        if isinstance(datum, ir.GraphId):
            return self._closure(self._function.graphs[datum])
        if isinstance(datum, ir.Collection) and datum.kind in _SEQUENCES:
            return f"[{', '.join(map(self._argument, datum.items))}]"
        return self._source.refer(_decode(datum))
