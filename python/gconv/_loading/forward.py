"""Generates the functions that run one stored graph in PyTorch: the root's, and each child's.

A module calls the function of a child directly, as long as that is all which calling the child
would do. Once the child has a hook or is replaced, it is called as the original called it.
"""

import itertools
import types
from collections.abc import Callable
from dataclasses import replace

import torch

from gconv import _ir as ir
from gconv._codegen.calling_convention import CallingConvention
from gconv._codegen.source import as_tuple, variable
from gconv._error import Code, Error
from gconv._loading import call_checks, nodes, size_solver
from gconv._loading.nodes import NodeWriter, Unit
from gconv._loading.outlining import Body, CallNode, Outline, is_check
from gconv._model import module_calls, module_state
from gconv._model.compile_settings import Compiler
from gconv._model.module_calls import Kind, ModuleCall

_INFO = f"_m0.{module_state.INFO_ATTRIBUTE}"


class Generator:
    def __init__(
        self,
        outline: Outline,
        program: object,
        flags: Callable[[ModuleCall], call_checks.Flags],
        compilers: dict[str, Compiler],
        devices: list[ir.Device],
        *,
        checks_dtypes: bool,
    ) -> None:
        """`program` is what the modules that have this graph hold, and `flags` what each needs."""
        if outline.flat.signature is None:
            remedy = "Run it with gconv.Session, or convert it to .py."
            raise Error(Code.UNSUPPORTED, f"the graph does not come from PyTorch. {remedy}")
        self._outline, self._program, self._flags = outline, program, flags
        self._signature, self._function = outline.flat.signature, outline.function
        self._unit = Unit(
            outline.flat, outline.function, compilers, devices, checks_dtypes, self._write_call
        )
        self._source = self._unit.source
        self._names: dict[Body, str] = {}

    def make_method(self, method: str, *, only_check: bool) -> types.FunctionType:
        """With `only_check`, it makes just the checks that come before any operator."""
        source, root = self._source, self._outline.root
        convention = self._convention(self._function, self._signature)
        writer, checks = (
            NodeWriter(self._unit, root),
            list(itertools.takewhile(is_check, root.nodes)),
        )
        with source.function(convention.header()) as name:
            self._begin(convention, root, only_check=only_check)
            # These are outside any compiled part, so that each raises its own error.
            self._check_state(root)
            writer.checks(checks)
            if not only_check:
                for symbol, value in root.symbols.items():
                    if symbol not in convention.symbols:
                        raise module_calls.damaged()
                    source.add(f"{variable(value)} = {convention.symbols[symbol]}")
                writer.nodes(root.nodes[len(checks) :], set(root.inputs), root.results)
                for value in root.call.weights.keys() & root.results:
                    source.add(f"{variable(value)} = {writer.value(value)}")
                convention.return_results()
        return self._finish(convention, name, method)

    def make_child(self, call: ModuleCall, *, only_check: bool) -> types.FunctionType:
        """Return the `forward` of a child, for a caller that is not its parent's graph."""
        source, body = self._source, self._outline.bodies[call.start, call.depth]
        sizes = self._outline.dimensions(body) if body.reads_shapes or body.symbols else None
        signature = ir.Signature(body.call.parameters, body.call.result, [])
        convention = self._convention(self._interface(body, sizes is not None), signature)
        with source.function(convention.header()) as name:
            self._begin(convention, body, only_check=only_check)
            self._check_as_root_would(body)
            self._solve(body, [each for each in sizes or () if isinstance(each[2], str)])
            if not only_check:
                source.add(f"{self._returned(body)} = {self._invoke(body, '_m0')}")
                convention.return_results()
        return self._finish(convention, name, ir.FORWARD)

    def _convention(self, function: ir.Function, signature: ir.Signature) -> CallingConvention:
        return CallingConvention(self._source, function, signature, torch.is_tensor, nodes.decode)

    def _interface(self, body: Body, has_shapes: bool) -> ir.Function:
        """The function whose inputs are a child's arguments, with only their static sizes."""
        values = list(self._function.values)
        for value in body.inputs if has_shapes else ():
            declared = self._outline.flat.values[value].type
            shape = [size if isinstance(size, int) else None for size in declared.shape or ()]
            values[value] = replace(values[value], type=replace(declared, shape=[*shape]))
        for value in () if has_shapes else body.inputs:
            values[value] = replace(values[value], type=replace(values[value].type, shape=None))
        graph = ir.Graph("", [], [], [], [])
        return replace(self._function, values=values, graphs=[graph], symbols=[], guards=[])

    def _begin(self, convention: CallingConvention, body: Body, *, only_check: bool) -> None:
        source = self._source
        if self._unit.compilers and not only_check:
            source.add(f"{source.refer(self._unit.lazy_compilation)}.apply()")
        convention.check_arguments() if only_check else convention.take_arguments()
        if flags := self._flags(body.call):
            facts = map(source.refer, (flags, body.call.path))
            source.add(source.call(call_checks.check_flags, "_m0", *facts))
        for value in body.inputs:
            name = self._function.values[value].name
            self._check_dtype(
                value, f"an argument of {body.call.path!r}" if body.call.path else name
            )

    def _finish(self, convention: CallingConvention, name: str, method: str) -> types.FunctionType:
        self._source.define()
        # What is disabled must be so before another torch.compile first sees it.
        if any(compiler.backend is None for compiler in self._unit.compilers.values()):
            self._unit.lazy_compilation.apply()
        return convention.finish(self._source.globals[name], method)

    def _check_dtype(self, value: ir.ValueId, name: str) -> None:
        check = call_checks.check_kind if self._unit.checks_dtypes else call_checks.check_dtype
        if dtype := nodes.dtype_of(self._function.values[value]):
            facts = map(self._source.refer, (dtype, name))
            self._source.add(self._source.call(check, variable(value), *facts))

    def _check_state(self, body: Body) -> None:
        source, names = self._source, {x for read in body.call.reads.values() for x in read}
        is_flat = self._outline.is_flat
        if is_flat or module_calls.INLINED in names:
            source.add(source.call(call_checks.check_no_global_hooks))
        if is_flat or names - {"training"}:
            source.add(source.call(call_checks.check_members, "_m0", f"{_INFO}.members"))
        if is_flat:
            source.add(source.call(call_checks.check_ties, "_m0", f"{_INFO}.ties"))

    def _check_as_root_would(self, body: Body) -> None:
        """A check stands where its operand is made, which for these is before the child's call."""
        prefix, weights = f"{body.call.path}.", {}
        for value, routes in self._outline.root.call.weights.items():
            if inside := [each.removeprefix(prefix) for each in routes if each.startswith(prefix)]:
                weights[value] = inside
        weights = {value: routes for value, routes in weights.items() if value not in body.inputs}
        known = {*body.inputs, *weights}
        checks = filter(is_check, module_calls.preorder(self._outline.flat))
        writer = NodeWriter(self._unit, replace(body, call=replace(body.call, weights=weights)))
        writer.checks([node for node in checks if known.issuperset(node.arguments(ir.ValueId))])

    def _solve(self, body: Body, sizes: list[tuple[ir.ValueId, int | None, int | str]]) -> None:
        if not (sizes or body.symbols):
            return
        source, outline, found = self._source, self._outline, self._source.fresh()
        if not outline.example.keys() >= body.symbols.keys():
            raise module_calls.damaged()
        texts = [str(text) for _, _, text in sizes]
        solver = size_solver.SizeSolver(outline.flat, body.call.path, texts, outline.example)
        codes = (variable(x) + ("" if axis is None else f".size({axis})") for x, axis, _ in sizes)
        source.add(f"{found} = {source.call(solver, as_tuple(codes))}")
        for symbol, value in body.symbols.items():
            source.add(f"{variable(value)} = {found}[{source.refer(symbol)}]")

    @staticmethod
    def _returned(body: Body) -> str:
        return as_tuple(map(variable, dict.fromkeys(ir.leaves(body.call.result, ir.ValueId))))

    def _invoke(self, body: Body, module: str) -> str:
        """Return code that calls a child's function, and write that function if it is new."""
        operands = list(map(variable, [*body.inputs, *body.symbols.values()]))
        if body not in self._names:
            with self._source.function(["_m0", *operands]) as self._names[body]:
                self._check_state(body)
                kept = list(ir.leaves(body.call.result, ir.ValueId))
                NodeWriter(self._unit, body).nodes(body.nodes, set(body.inputs), kept)
                self._source.add(f"return {self._returned(body)}")
        return f"{self._names[body]}{as_tuple([module, *operands])}"

    def _write_call(self, writer: NodeWriter, node: CallNode) -> None:
        source, body, call, module = self._source, node.body, node.body.call, self._source.fresh()
        source.add(f"{module} = {writer.member(writer.holder, call.routes)}")
        for value in body.inputs:
            if (code := writer.value(value)) != variable(value):
                source.add(f"{variable(value)} = {code}")
        if call.kind == Kind.LAYER:
            self._call_module(body, module)
            return
        if call.kind == Kind.GRAPH:
            facts = map(source.refer, (self._program, call.path, self._flags(call)))
            with source.block(f"if {source.call(call_checks.has_graph, module, *facts)}"):
                source.add(f"{self._returned(body)} = {self._invoke(body, module)}")
        else:
            test = source.call(call_checks.is_sequential_of, module, source.refer(call.children))
            outer, writer.holder = writer.holder, module
            with source.block(f"if {test}"):
                writer.graph(writer.region(node, "body"), set())
            writer.holder = outer
        with source.block("else"):
            self._call_module(body, module)

    def _call_module(self, body: Body, module: str) -> None:
        source, call, result = self._source, body.call, self._source.fresh()
        convention = self._convention(self._function, ir.Signature([], None, []))
        trees = {each.name: each.tree for each in call.parameters}
        arguments = [convention.pack(each.tree) for each in call.parameters[: call.positional]]
        if call.keywords:
            pairs = (f"{source.refer(k)}: {convention.pack(trees[k])}" for k in call.keywords)
            arguments.append(f"**{{{', '.join(pairs)}}}")
        callee = source.call(call_checks.checked_child, module, source.refer(call.path))
        if body.symbols:
            pairs = (f"{source.refer(k)}: {variable(v)}" for k, v in body.symbols.items())
            arguments[:0] = f"{{{', '.join(pairs)}}}", callee
            callee = source.refer(size_solver.call_with_symbols)
        source.add(f"{result} = {callee}({', '.join(arguments)})")
        place, sizes = f"the result of {call.path!r}", self._outline.formulas.keys()
        convention.take(call.result, result, place, sizes & {*ir.leaves(call.result, ir.ValueId)})
        source.add(f"{result} = None")
        for value in body.results:
            self._check_dtype(value, place)
