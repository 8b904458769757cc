"""Turns a flat graph into a body for each call of a submodule, in which a call is one node."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gconv import _ir as ir
from gconv._codegen import check_ops
from gconv._model import module_calls
from gconv._model.module_calls import CallTable, Change, Kind, ModuleCall, Size
from gconv._model.sizes import Sizes, symbols_of

# These operators are never stored.
CALL, FORMULA, CHECK_SHAPE = (ir.OpName("outline", name) for name in ("call", "formula", "shape"))
_SIZE_OF = ir.OpName("aten", "sym_size", "int")
_INTEGER = ir.Type(ir.TypeKind.INT, ir.DType.undefined, None, None, [], "")


@dataclass(eq=False)
class Body:
    """What a module's own code does in one call."""

    call: ModuleCall  # In its trees, each size has become a value.
    nodes: list[ir.Node] = field(default_factory=list)
    inputs: list[ir.ValueId] = field(default_factory=list)  # The tensors among its arguments.
    results: list[ir.ValueId] = field(default_factory=list)
    # Those that it needs besides. If there are none, and it reads no shape, any shape will do.
    symbols: dict[str, ir.ValueId] = field(default_factory=dict)
    reads_shapes: bool = False


@dataclass
class CallNode(ir.Node):
    """A Sequential's nodes are its region, and a standard layer has none."""

    body: Body = field(kw_only=True)


@dataclass
class NumberAttribute:
    """An operand that is looked up in each call."""

    routes: list[str]


def is_check(node: ir.Node) -> bool:
    return node.op.domain == check_ops.DOMAIN and not node.outputs


def _changed(function: ir.Function, changes: list[Change]) -> ir.Function:
    if not changes:
        return function
    changed = copy.deepcopy(function)
    before, after = (dict(enumerate(module_calls.preorder(x))) for x in (function, changed))
    for each in changes:
        if each.position not in before or not each.finds(before[each.position]):
            raise module_calls.damaged()
        node = after[each.position]
        node.inputs = list(map(each.applied, node.inputs))
        for attribute in node.attributes:
            attribute.value = each.applied(attribute.value)
    return changed


class Outline:
    """`function` has more values and regions than the flat one, and only its inputs have shapes."""

    def __init__(self, flat: ir.Function, table: CallTable, dtype: ir.DType | None) -> None:
        """With a dtype, it is the graph that the model has once it is converted to that."""
        self.flat = flat = _changed(flat, [x for x in table.changes if x.dtype == dtype])
        self.example = table.example
        self.function = replace(flat, values=list(flat.values), graphs=list(flat.graphs))
        self.formulas: dict[ir.ValueId, str] = {}
        self.bodies: dict[tuple[int, int], Body] = {}  # By their calls' starts and depths.
        self._sizes, self._by_formula = Sizes(flat), dict[str, ir.ValueId]()
        self._pending, self._position = table.calls[:0:-1], 0
        self.root = Body(table.calls[0], inputs=flat.body.inputs)
        self.root.results = [result.value for result in flat.body.results]
        self.is_flat = table.is_flat
        self._numbers = {k: v for call in table.calls for k, v in call.numbers.items()}
        if self.is_flat:
            self.root.nodes = flat.body.nodes
            return
        inputs = set(flat.body.inputs)
        for i, value in enumerate(flat.values):
            if i not in inputs:
                self.function.values[i] = ir.Value(value.name, replace(value.type, shape=None))
        self._fill(self.root, self._nest(flat.body.nodes[::-1], self.root.call))
        if self._pending:
            raise module_calls.damaged()

    def dimensions(self, body: Body) -> list[tuple[ir.ValueId, int | None, int | str]]:
        """Each size of its arguments: a value, an axis unless that is a number, and a formula."""
        found: list[tuple[ir.ValueId, int | None, int | str]] = []
        for value in dict.fromkeys(ir.leaves(body.call.arguments(), ir.ValueId)):
            if value in self.formulas:
                found.append((value, None, self.formulas[value]))
                continue
            sizes = map(self._sizes.known, self.flat.values[value].type.shape or ())
            found += ((value, axis, size) for axis, size in enumerate(sizes) if size is not None)
        return found

    def _nest(
        self, stack: list[ir.Node], call: ModuleCall, end: int | None = None
    ) -> list[ir.Node]:
        """Take nodes of one graph from the stack, up to a position or else all."""
        nodes: list[ir.Node] = []
        while stack and (end is None or self._position < end):
            callee = self._pending[-1] if self._pending else None
            if callee and callee.start == self._position and callee.depth == call.depth + 1:
                nodes += self._call(self._pending.pop(), stack)
                continue
            node = stack.pop()
            if routes := self._numbers.get(self._position):
                node = replace(node, inputs=[*node.inputs[:1], NumberAttribute(routes)])
            self._position += 1
            if (region := module_calls.mode_region(node)) is not None:
                graph = self.flat.graphs[region]
                inner = self._nest(graph.nodes[::-1], call)
                self.function.graphs[region] = replace(graph, nodes=inner)
            if not self._sizes.defines(node):
                nodes.append(node)
        if end is not None and self._position != end:
            raise module_calls.damaged()
        return nodes

    def _call(self, call: ModuleCall, stack: list[ir.Node]) -> list[ir.Node]:
        """Return the node for a call, and then the checks of its results."""
        nodes = self._nest(stack, call, call.end)
        parameters = [replace(each, tree=self._with_values(each.tree)) for each in call.parameters]
        body = Body(replace(call, parameters=parameters, result=self._with_values(call.result)))
        given = list(dict.fromkeys(ir.leaves(body.call.arguments(), ir.ValueId)))
        returned = list(dict.fromkeys(ir.leaves(body.call.result, ir.ValueId)))
        body.inputs = [value for value in given if value not in self.formulas]
        body.results = [value for value in returned if value not in self.formulas]
        attributes = []
        if call.kind == Kind.GRAPH:
            self._fill(body, nodes)
            self.bodies[call.start, call.depth] = body
        elif call.kind == Kind.SEQUENTIAL:
            results = [ir.Result(value, self.function.values[value].type) for value in body.results]
            self.function.graphs.append(ir.Graph("", [], [], nodes, results))
            attributes.append(ir.Attribute("body", ir.GraphId(len(self.function.graphs) - 1)))
        sizes = [*(value for value in returned if value in self.formulas), *body.symbols.values()]
        node = CallNode(CALL, [*given, *sizes], attributes, [*body.results], body=body)
        # A module with a body is compiled inside that, whoever calls it.
        node.module_path = call.path.rpartition(".")[0] if call.kind == Kind.GRAPH else call.path
        checks = (x for x in nodes if is_check(x) and {*x.arguments(ir.ValueId)} <= {*body.results})
        return [node, *checks]

    def _with_values(self, tree: ir.Datum) -> ir.Datum:
        if isinstance(tree, ir.Collection):
            return replace(tree, items=list(map(self._with_values, tree.items)))
        return self._value_of(tree.formula) if isinstance(tree, Size) else tree

    def _value_of(self, formula: str) -> ir.ValueId:
        if formula not in self._by_formula:
            self._by_formula[formula] = value = ir.ValueId(len(self.function.values))
            self.function.values.append(ir.Value(formula, _INTEGER))
            self.formulas[value] = formula
        return self._by_formula[formula]

    def _fill(self, body: Body, nodes: list[ir.Node]) -> None:
        """Add the checks of the shapes that it read, and before those the sizes that it uses."""
        call = body.call
        nodes = [*self._shape_checks(body, body.inputs), *self._with_shape_checks(body, nodes)]
        used = self.function.free_values(nodes)
        used.update(body.results if body is self.root else ir.leaves(call.result, ir.ValueId))
        computed = [self._definition(value) for value in self._sizes.needed_for(used)]
        used.update(value for node in computed for value in node.arguments(ir.ValueId))
        formulas = sorted(self.formulas[value] for value in used if value in self.formulas)
        names = symbols_of(formulas)
        computed[:0] = (
            self._formula(text, self._value_of(text)) for text in formulas if text not in names
        )
        if body is not self.root and (names or body.reads_shapes):
            names |= symbols_of(size for _, _, size in self.dimensions(body))
        body.symbols = {name: self._value_of(name) for name in sorted(names)}
        if body is self.root:
            computed[:0] = self._read_symbols()
        leading = next((i for i, node in enumerate(nodes) if not is_check(node)), len(nodes))
        sizes = [replace(node, module_path=call.path) for node in computed]
        body.nodes = [*nodes[:leading], *sizes, *nodes[leading:]]
        known = {*body.inputs, *call.weights, *body.symbols.values()}
        defined = {value for node in body.nodes for value in node.outputs}
        if not known >= self.function.free_values(body.nodes) | (set(body.results) - defined):
            raise module_calls.damaged()

    def _read_symbols(self) -> Iterable[ir.Node]:
        """Read from the inputs, so that torch.compile sees no integer that it could not follow."""
        for value in self.root.inputs:
            for axis, size in enumerate(self.flat.values[value].type.shape or ()):
                if isinstance(size, str) and size in self.root.symbols:
                    yield ir.Node(_SIZE_OF, [value, axis], [], [self.root.symbols.pop(size)])

    def _definition(self, value: ir.ValueId) -> ir.Node:
        size = self._sizes.definitions[value]
        if isinstance(size, ir.Node):
            return replace(size, outputs=[value])
        return self._formula(str(size), value)

    def _formula(self, text: str, output: ir.ValueId) -> ir.Node:
        symbols = map(self._value_of, sorted(symbols_of([text])))
        return ir.Node(FORMULA, [text, *symbols], [], [output])

    def _with_shape_checks(self, body: Body, nodes: list[ir.Node]) -> list[ir.Node]:
        checked = []
        for node in nodes:
            region = module_calls.mode_region(node)
            if isinstance(node, CallNode):
                body.reads_shapes |= node.body.reads_shapes
                region = next(node.arguments(ir.GraphId), None)
            if region is not None:
                graph = self.function.graphs[region]
                inner = self._with_shape_checks(body, graph.nodes)
                self.function.graphs[region] = replace(graph, nodes=inner)
            checks = self._shape_checks(body, node.outputs)
            checked += [node, *(replace(each, module_path=node.module_path) for each in checks)]
        return checked

    def _shape_checks(self, body: Body, values: Iterable[ir.ValueId | None]) -> list[ir.Node]:
        """The root's inputs need none, since the guards cover them."""
        checks = []
        for value in values:
            if value is None or value not in body.call.axes:
                continue
            body.reads_shapes = True
            if body is self.root and value in body.inputs:
                continue
            shape = list(enumerate(self.flat.values[value].type.shape or ()))
            read = (self._sizes.known(x) if i in body.call.axes[value] else None for i, x in shape)
            sizes = [self._value_of(size) if isinstance(size, str) else size for size in read]
            inputs = [body.call.path, value, *sizes]
            checks.append(ir.Node(CHECK_SHAPE, inputs, [], [], module_path=body.call.path))
        return checks
