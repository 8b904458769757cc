"""Which nodes of a graph each call of a submodule made, and what that call's own code read.

docs/internals/gmod-format.md says how a signature stores this.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._storage import plain_data

# The regions whose nodes run just as those around them do.
AUTOCAST, GRAD_MODE = ir.OpName("torch", "autocast"), ir.OpName("torch", "grad_mode")
CHECKPOINT = ir.OpName("torch", "checkpoint")
MODES = AUTOCAST, CHECKPOINT, GRAD_MODE
# Among a call's reads of a module: if it depends on its class, and if it has its nodes inlined.
CLASS, INLINED = "_gconv_class", "_gconv_called"
MAX_DEPTH = 64

_VALUE, _SIZE = "%", "="


class Kind(enum.IntEnum):
    GRAPH = 0  # The nodes are the module's forward.
    LAYER = 1  # The module is a standard layer, which needs no nodes.
    SEQUENTIAL = 2


@dataclass(frozen=True)
class Size:
    """An integer among a call's arguments or results, as a formula of the graph's symbols."""

    formula: str


@dataclass
class ModuleCall:
    """A *route* is a path that starts at the calling module, rather than at the root."""

    path: str
    kind: Kind = Kind.GRAPH
    depth: int = 0  # The root's call has 0.
    routes: list[str] = field(default_factory=list)  # Each by which its caller may have found it.
    start: int = 0  # Its nodes' positions in `preorder`.
    end: int = 0
    # The leaves of these trees are values, sizes and constants.
    parameters: list[ir.Parameter] = field(default_factory=list)
    result: ir.Datum = None
    positional: int = 0  # How many of the parameters were given by position.
    keywords: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)  # The names of a Sequential's.
    # The rest is about its own code, which includes each call that is not in the table.
    reads: dict[str, list[str]] = field(default_factory=dict)  # The names, by a module's route.
    weights: dict[ir.ValueId, list[str]] = field(default_factory=dict)  # The routes of each.
    axes: dict[ir.ValueId, list[int]] = field(default_factory=dict)  # It read those, and the rank.
    # By the position of a node, the routes of the attribute that is its second operand.
    numbers: dict[int, list[str]] = field(default_factory=dict)

    def arguments(self) -> ir.Datum:
        return ir.Collection(ir.CollectionKind.LIST, [each.tree for each in self.parameters])


@dataclass(frozen=True)
class Change:
    """Once the model has this dtype, one node has another constant in place of `old`."""

    dtype: ir.DType
    old: ir.DType | float
    new: ir.DType | float
    position: int = 0

    def finds(self, node: ir.Node) -> bool:
        return any(map(self._is_old, [*node.inputs, *(each.value for each in node.attributes)]))

    def applied(self, datum: ir.Datum) -> ir.Datum:
        return self.new if self._is_old(datum) else datum

    def _is_old(self, datum: ir.Datum) -> bool:
        return type(datum) is type(self.old) and datum == self.old


@dataclass
class CallTable:
    calls: list[ModuleCall]  # Each is followed by those that it made. The first is the root's.
    example: dict[str, int]  # What each symbol was when the graph was traced.
    changes: list[Change] = field(default_factory=list)

    @property
    def is_flat(self) -> bool:
        return len(self.calls) == 1 and not (self.calls[0].numbers or self.changes)


def mode_region(node: ir.Node) -> ir.GraphId | None:
    return next(node.arguments(ir.GraphId), None) if node.op in MODES else None


def preorder(function: ir.Function, graph: ir.Graph | None = None) -> Iterator[ir.Node]:
    """Yield the nodes, each followed by those of its region if it sets a mode."""
    for node in (graph or function.body).nodes:
        yield node
        if (region := mode_region(node)) is not None:
            yield from preorder(function, function.graphs[region])


def _values_in_order(function: ir.Function) -> list[ir.ValueId]:
    """Unlike the values' names and ids, this order is the same in every format."""
    outputs = (v for node in preorder(function) for v in node.outputs if v is not None)
    return [*function.body.inputs, *(weight.value for weight in function.body.weights), *outputs]


def _plain(value: Any) -> ir.Datum:
    return plain_data.encode(value, lambda datum: datum)


def encode(table: CallTable, function: ir.Function) -> ir.Datum:
    numbers = {value: i for i, value in enumerate(_values_in_order(function))}

    def tree(datum: ir.Datum) -> ir.Datum:
        if isinstance(datum, ir.Collection):
            return replace(datum, items=list(map(tree, datum.items)))
        if isinstance(datum, Size):
            return ir.Symbol(_SIZE + datum.formula)
        return ir.Symbol(f"{_VALUE}{numbers[datum]}") if isinstance(datum, ir.ValueId) else datum

    def parameter(each: ir.Parameter) -> list[Any]:
        default = [] if each.default is ir.ABSENT else [each.default]
        return [each.name, tree(each.tree), each.keyword_only, *default]

    def row(call: ModuleCall) -> list[Any]:
        place = [call.path, int(call.kind), call.depth, call.routes, call.start, call.end]
        signature = [list(map(parameter, call.parameters)), tree(call.result)]
        signature += [call.positional, call.keywords]
        if call.kind != Kind.GRAPH:
            return [*place, *signature, *filter(None, [call.children])]
        by_value = ({numbers[v]: x for v, x in each.items()} for each in (call.weights, call.axes))
        return [*place, *signature, call.reads, *by_value, *filter(None, [call.numbers])]

    def change(each: Change) -> ir.Datum:
        return ir.Collection(
            ir.CollectionKind.LIST, [each.dtype, each.old, each.new, each.position]
        )

    changes = list(map(change, table.changes))
    return _plain([table.example, list(map(row, table.calls)), *filter(None, [changes])])


def decode(function: ir.Function) -> CallTable | None:
    if function.signature is None or function.signature.module_calls is ir.ABSENT:
        return None
    try:
        example, rows, *rest = function.signature.module_calls.items
        decoder = _Decoder(_values_in_order(function))
        table = CallTable(list(map(decoder.call, rows.items)), _mapping(example, str, int))
        table.changes = [_change(*each.items) for changes in rest for each in changes.items]
        if table.calls[0].path or table.calls[0].kind != Kind.GRAPH:
            raise ValueError("the first call is not the root's")
        if not all(0 < call.depth <= MAX_DEPTH and call.routes for call in table.calls[1:]):
            raise ValueError("a call has no caller")
        return table
    except (AttributeError, LookupError, TypeError, ValueError):
        raise damaged() from None


def damaged() -> Error:
    return Error(Code.BAD_FILE, "the table of module calls is damaged")


def _typed(datum: Any, kind: Any) -> Any:
    """`kind` is a class, or a list of one for a list of its instances."""
    if isinstance(kind, list):
        return [_typed(item, kind[0]) for item in datum.items]
    if type(datum) is not kind:
        raise TypeError(kind)
    return datum


def _change(dtype: Any, old: Any, new: Any, position: Any) -> Change:
    kind = float if isinstance(old, float) else ir.DType
    return Change(
        _typed(dtype, ir.DType), _typed(old, kind), _typed(new, kind), _typed(position, int)
    )


def _mapping(datum: Any, key: Any, value: Any) -> dict[Any, Any]:
    return {_typed(k, key): _typed(v, value) for k, v in zip(datum.keys, datum.items, strict=True)}


class _Decoder:
    def __init__(self, values: list[ir.ValueId]) -> None:
        self._values = dict(enumerate(values))

    def call(self, row: Any) -> ModuleCall:
        path, kind, depth, routes, start, end, parameters, result, count, keywords, *rest = (
            row.items
        )
        call = ModuleCall(_typed(path, str), Kind(kind), _typed(depth, int), _typed(routes, [str]))
        call.start, call.end, call.positional = (_typed(each, int) for each in (start, end, count))
        call.parameters = list(map(self._parameter, parameters.items))
        call.result, call.keywords = self._tree(result), _typed(keywords, [str])
        if call.kind == Kind.GRAPH:
            reads, weights, axes, *numbers = rest
            call.numbers = _mapping(numbers[0], int, [str]) if numbers else {}
            call.reads = _mapping(reads, str, [str])
            call.weights = {self._values[k]: v for k, v in _mapping(weights, int, [str]).items()}
            call.axes = {self._values[k]: v for k, v in _mapping(axes, int, [int]).items()}
        elif rest:
            call.children = _typed(rest[0], [str])
        names = {parameter.name for parameter in call.parameters}
        if not (
            names.issuperset(call.keywords)
            and all([*call.weights.values(), *call.numbers.values()])
        ):
            raise ValueError("a name is missing")
        return call

    def _parameter(self, row: Any) -> ir.Parameter:
        name, tree, keyword_only, *default = row.items
        given = default[0] if default else ir.ABSENT
        return ir.Parameter(_typed(name, str), self._tree(tree), given, _typed(keyword_only, bool))

    def _tree(self, datum: ir.Datum) -> ir.Datum:
        if isinstance(datum, ir.Collection):
            return replace(datum, items=list(map(self._tree, datum.items)))
        mark, text = (datum.name[:1], datum.name[1:]) if isinstance(datum, ir.Symbol) else ("", "")
        if mark == _VALUE:
            return self._values[int(text)]
        return Size(text) if mark == _SIZE else datum
