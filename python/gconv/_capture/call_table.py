"""Makes the table of a graph's module calls, from those that can run apart from their callers.

Any other call is *inlined*: its nodes and its reads count as its caller's own.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from torch import fx, nn

from gconv import _ir as ir
from gconv._capture import markers
from gconv._capture.call_recorder import CallRecorder, RecordedCall
from gconv._capture.number_operands import Attribute
from gconv._capture.other_dtypes import Conversion
from gconv._model import module_calls, module_state
from gconv._model.module_calls import Change, Kind, ModuleCall, Size
from gconv._model.sizes import Sizes, symbols_of
from gconv._storage import tensor_codec
from gconv._torch import nn_internals

# These stand in the graph until its regions are folded, and their operands are the IR's values.
_DOMAIN = "call"
_CHANGE, _ENTER, _LEAVE, _NUMBER, _READ = "change", "enter", "leave", "number", "read"
# The start of the name that a graph's constant has in the state.
CONSTANT = "_constant"


def mark_conversions(graph: fx.Graph, conversions: list[Conversion]) -> list[Change]:
    """Put a marker before each node that has a constant which some dtype changes."""
    changes: list[Change] = []
    for node in list(graph.nodes) if conversions else ():
        is_check = getattr(node.target, "__name__", "") == "check_dtype.default"
        for each in conversions:
            pairs = each.constants.get(node, {})
            if is_check and node.args[0] in each.dtypes:
                pairs = {node.args[1]: each.dtypes[node.args[0]]}
            for old, new in pairs.items():
                markers.add(node, (_DOMAIN, _CHANGE, len(changes)))
                changes.append(Change(*map(_datum, (each.dtype, old, new))))
    return changes


def _datum(constant: Any) -> Any:
    return constant if isinstance(constant, float) else tensor_codec.encode_dtype(constant)


def mark(graph: fx.Graph, recorder: CallRecorder) -> list[markers.Span]:
    """Put a marker wherever a shape or a number was read, and return the calls' spans."""
    order, spans = {node: i for i, node in enumerate(graph.nodes)}, []
    first = next(node for node in graph.nodes if node.op != "placeholder")
    lost = {attribute for node, attribute in recorder.numbers.items() if node not in order}
    for position, (node, attribute) in enumerate(recorder.numbers.items()):
        if attribute not in lost:
            markers.add(node.next, (_DOMAIN, _NUMBER, position, node))
    for number, call in enumerate(recorder.calls):
        for node in filter(order.__contains__, call.axes):
            last = max(node, call.read_after[node], key=lambda each: order.get(each, -1))
            place = first if last.op == "placeholder" else last.next
            markers.add(place, (_DOMAIN, _READ, number, node, *sorted(call.axes[node])))
        given, returned = (
            [x for x in leaves if isinstance(x, fx.Node)] for leaves in (call.inputs, call.outputs)
        )
        if call.is_closed and all(node in order for node in given + returned):
            enter, leave = (_DOMAIN, _ENTER, number, *given), (_DOMAIN, _LEAVE, number, *returned)
            spans.append(markers.Span(call.number, call.nodes, enter, leave))
    return spans


@dataclass(eq=False)
class _Candidate:
    recorded: RecordedCall
    call: ModuleCall
    graphs: list[int] = field(default_factory=list)  # Those that its two markers are in.
    inputs: list[ir.ValueId] = field(default_factory=list)
    outputs: list[ir.ValueId] = field(default_factory=list)
    callees: list["_Candidate"] = field(default_factory=list)
    reads: dict[nn.Module, set[str]] = field(default_factory=lambda: defaultdict(set))
    axes: dict[ir.ValueId, set[int]] = field(default_factory=lambda: defaultdict(set))

    def own(self) -> Iterator[int]:
        """The positions of its nodes that are in none of its callees."""
        hidden = {i for x in self.callees for i in range(x.call.start, x.call.end)}
        return (i for i in range(self.call.start, self.call.end) if i not in hidden)

    def all_inside(self) -> Iterator["_Candidate"]:
        yield self
        for callee in self.callees:
            yield from callee.all_inside()


def add_table(
    function: ir.Function,
    recorder: CallRecorder,
    changes: list[Change],
    state: ir.State,
    example: dict[str, int],
) -> None:
    """Take the markers out of the function. A module gets an entry for each constant it uses."""
    assert function.signature is not None
    builder = _Builder(function, recorder, state)
    table = module_calls.CallTable(builder.calls(), example, builder.placed(changes))
    if not table.is_flat and all(call.depth <= module_calls.MAX_DEPTH for call in table.calls):
        function.signature.module_calls = module_calls.encode(table, function)


class _Builder:
    def __init__(self, function: ir.Function, recorder: CallRecorder, state: ir.State) -> None:
        self._function, self._state, recorded = function, state, recorder.calls
        self._changed: dict[int, int] = {}  # The position of each change's node.
        self._attributes = list(recorder.numbers.values())
        self._numbers: dict[ir.ValueId, Attribute] = {}  # By the result of the node that has each.
        self._paths: dict[nn.Module, list[str]] = defaultdict(list)
        for path, module in module_state.modules_by_path(recorded[0].module).items():
            self._paths[module].append(path)
        self._standard = module_state.standard_paths(state)
        self._candidates = {
            x: _Candidate(x, ModuleCall(self._paths[x.module][0])) for x in recorded
        }
        self._in_order = list(self._candidates.values())
        self._nodes: list[ir.Node] = []
        self._take_markers(function.body)
        self._root = self._in_order[0]
        self._root.call.end = len(self._nodes)
        self._sizes = Sizes(function)
        self._entries = {x.value: state.entries[x.entry] for x in function.body.weights}
        self._names: dict[ir.TensorId, list[str]] = defaultdict(list)
        for entry in state.entries:
            self._names[entry.tensor].append(entry.name)
        self._uses = [set() if self._sizes.defines(x) else self._used_by(x) for x in self._nodes]
        self._users: dict[ir.ValueId, list[int]] = defaultdict(list)
        for position, used in enumerate([*self._uses, {x.value for x in function.body.results}]):
            for value in used:
                self._users[value].append(position)

    def calls(self) -> list[ModuleCall]:
        inlined: set[nn.Module] = set()
        while True:
            self._settle(inlined)
            if not (ambiguous := self._ambiguous_modules()):
                return list(self._describe(self._root, self._root, 0))
            inlined |= ambiguous

    def placed(self, changes: list[Change]) -> list[Change]:
        """Give each its position. A dtype is left out if any of its constants cannot be found."""
        placed = [replace(each, position=self._changed[i]) for i, each in enumerate(changes)]
        nodes = dict(enumerate(self._nodes))
        lost = {
            x.dtype for x in placed if x.position not in nodes or not x.finds(nodes[x.position])
        }
        return [each for each in placed if each.dtype not in lost and each.old != each.new]

    def _take_markers(self, graph: ir.Graph) -> None:
        for node in graph.nodes:
            if node.op.domain != _DOMAIN:
                self._nodes.append(node)
                if (region := module_calls.mode_region(node)) is not None:
                    self._take_markers(self._function.graphs[region])
                continue
            number, *operands = node.inputs
            if node.op.name == _CHANGE:
                self._changed[number] = len(self._nodes)
                continue
            if node.op.name == _NUMBER:
                self._numbers[operands[0]] = self._attributes[number]
                continue
            each = self._in_order[number]
            if node.op.name == _READ:
                each.call.axes[operands[0]] = operands[1:]
                continue
            each.graphs.append(id(graph))
            if node.op.name == _ENTER:
                each.call.start, each.inputs = len(self._nodes), operands
            else:
                each.call.end, each.outputs = len(self._nodes), operands
        graph.nodes = [node for node in graph.nodes if node.op.domain != _DOMAIN]

    def _used_by(self, node: ir.Node) -> set[ir.ValueId]:
        """What a mode's region uses is counted at its own nodes, and its results at its start."""
        if (region := module_calls.mode_region(node)) is not None:
            return {result.value for result in self._function.graphs[region].results}
        return self._function.free_values([node])

    def _settle(self, inlined: set[nn.Module]) -> None:
        """Decide, from the innermost calls outward, which stay calls."""
        for each in self._in_order:
            each.callees = []
            each.reads = defaultdict(set, {k: set(v) for k, v in each.recorded.reads.items()})
            each.axes = defaultdict(set, {k: set(v) for k, v in each.call.axes.items()})
        for each in reversed(self._in_order[1:]):
            assert each.recorded.caller is not None
            caller = self._candidates[each.recorded.caller]
            stays = each.recorded.module not in inlined and self._can_run_alone(each, caller)
            if stays:
                caller.callees.insert(0, each)
            else:
                caller.callees[:0] = each.callees
                each.reads[each.recorded.module].add(module_calls.INLINED)
            if stays and each.call.kind == Kind.SEQUENTIAL:
                each.reads.pop(each.recorded.module, None)
            if not stays or each.call.kind == Kind.SEQUENTIAL:
                for module, names in each.reads.items():
                    caller.reads[module] |= names
            if not stays:
                for value, axes in each.axes.items():
                    caller.axes[value] |= axes

    def _can_run_alone(self, each: _Candidate, caller: _Candidate) -> bool:
        call, module = each.call, each.recorded.module
        if len(each.graphs) != 2 or each.graphs[0] != each.graphs[1] or call.start == call.end:
            return False
        if not any(self._routes(module, caller.recorded.module)):
            return False
        if call.path in self._standard:
            call.kind = Kind.SEQUENTIAL if isinstance(module, nn.Sequential) else Kind.LAYER
        span = range(call.start, call.end)
        defined = {value for i in span for value in self._nodes[i].outputs if value is not None}
        kept = defined - self._sizes.definitions.keys() - set(each.outputs)
        if any(user not in span for value in kept for user in self._users[value]):
            return False
        if not defined.issuperset(each.outputs) or self._is_seen_outside(each, kept):
            return False
        if call.kind == Kind.LAYER:
            each.callees = []
            return not each.recorded.given or not _has_named_class(each.recorded.given.parameters)
        used = {value for i in span for value in self._uses[i]}
        used |= {v for inner in each.all_inside() for v in (*inner.inputs, *inner.axes)}
        free = used - defined - set(each.inputs) - self._sizes.definitions.keys()
        reads_only_its_own = all(self._routes(other, module) for other in each.reads)
        has_weights = all(v in self._entries and self._weight_routes(v, each) for v in free)
        return reads_only_its_own and has_weights and self._knows_its_sizes(each, used)

    def _is_seen_outside(self, each: _Candidate, values: set[ir.ValueId]) -> bool:
        """Whether a later call takes one of the values, or other code reads its shape."""
        caller, seen = each.recorded.caller, set[ir.ValueId]()
        while caller is not None:
            outer = self._candidates[caller]
            seen.update(outer.axes, outer.outputs)
            seen.update(v for x in outer.callees for v in x.inputs)
            caller = caller.caller
        return not seen.isdisjoint(values)

    def _knows_its_sizes(self, each: _Candidate, used: set[ir.ValueId]) -> bool:
        """Whether its arguments have every symbol that it computes with."""
        values = self._function.values
        given = [size for value in each.inputs for size in values[value].type.shape or ()]
        given += (x.formula for x in each.recorded.inputs if isinstance(x, Size))
        needed: list[object] = [self._sizes.definitions[v] for v in self._sizes.needed_for(used)]
        for inner in each.all_inside():
            leaves = [*inner.recorded.inputs, *inner.recorded.outputs]
            needed += (leaf.formula for leaf in leaves if isinstance(leaf, Size))
            for value, axes in inner.axes.items():
                shape = values[value].type.shape or []
                needed += (self._sizes.known(shape[axis]) for axis in axes if axis < len(shape))
        return symbols_of(needed) <= symbols_of(given) & self._sizes.symbols

    def _ambiguous_modules(self) -> set[nn.Module]:
        """Those whose graphs differ for equal arguments, so that something unseen decides."""
        by_module = defaultdict(list)
        for each in itertools.islice(self._root.all_inside(), 1, None):
            if each.call.kind == Kind.GRAPH:
                by_module[each.recorded.module].append(each)
        repeated = (calls for calls in by_module.values() if len(calls) > 1)
        found = set()
        for calls in repeated:
            outlines = set(map(self._outline, calls))
            if len(outlines) > len({arguments for arguments, _ in outlines}):
                found.add(calls[0].recorded.module)
        return found

    def _outline(self, each: _Candidate) -> tuple[str, str]:
        """Its arguments and its nodes, as text that does not depend on the values' ids."""
        numbers: dict[ir.ValueId, int] = {}

        def text(datum: ir.Datum) -> str:
            return repr(ir.map_values(datum, name))

        def name(value: ir.ValueId) -> object:
            if value in self._entries:
                return self._entries[value].tensor
            kind = self._function.values[value].type
            is_size = value in self._sizes.definitions
            return kind if is_size else (numbers.setdefault(value, len(numbers)), kind)

        arguments = [text(parameter.tree) for parameter in self._parameters(each)]
        nodes = self._nodes[each.call.start : each.call.end]
        rows = [
            (node.op, [text(x) for x in (*node.inputs, *(a.value for a in node.attributes))
                       if not isinstance(x, ir.GraphId)])
            for node in nodes
            if node.outputs and not self._sizes.defines(node)
        ]  # fmt: skip
        return repr(arguments), repr(rows)

    def _routes(self, module: nn.Module, start: nn.Module) -> list[str]:
        return list(_relative(self._paths[module], self._paths[start][0]))

    def _followed(self, routes: list[str], reader: _Candidate) -> list[str]:
        """Of several routes to one thing, those that the code took, if that can be told."""
        if len(routes) == 1:
            return routes

        def was_followed(route: str) -> bool:
            parent, _, name = route.rpartition(".")
            names = reader.reads.get(reader.recorded.module.get_submodule(parent), set())
            is_read = name in names or not names.isdisjoint(module_state.TABLES)
            return is_read and (not parent or was_followed(parent))

        return list(filter(was_followed, routes)) or routes

    def _weight_routes(self, value: ir.ValueId, owner: _Candidate) -> list[str]:
        entry = self._entries[value]
        routes = list(_relative(self._names[entry.tensor], owner.call.path))
        if entry.name.startswith(CONSTANT):
            return [entry.name]
        return self._followed(routes, owner)

    def _parameters(self, each: _Candidate) -> list[ir.Parameter]:
        assert each.recorded.given is not None
        leaves = _leaves(each.recorded.inputs, each.inputs)
        parameters = each.recorded.given.parameters
        return [replace(x, tree=ir.map_values(x.tree, leaves.__getitem__)) for x in parameters]

    def _describe(self, each: _Candidate, caller: _Candidate, depth: int) -> Iterator[ModuleCall]:
        call, module = replace(each.call, depth=depth, axes={}), each.recorded.module
        if given := each.recorded.given:
            call.routes = self._followed(self._routes(module, caller.recorded.module), caller)
            call.parameters = self._parameters(each)
            leaves = _leaves(each.recorded.outputs, each.outputs)
            call.result = ir.map_values(each.recorded.result, leaves.__getitem__)
            call.positional, call.keywords = len(given.call.args), list(given.call.kwargs)
        if call.kind == Kind.GRAPH:
            self._describe_own_code(each, call)
        else:
            rest = (x for x in call.parameters[call.positional :] if x.name in call.keywords)
            call.parameters = [*call.parameters[: call.positional], *rest]
            call.children = list(nn_internals.children(module)) * (call.kind == Kind.SEQUENTIAL)
        yield call
        for callee in each.callees:
            yield from self._describe(callee, each, depth + 1)

    def _describe_own_code(self, each: _Candidate, call: ModuleCall) -> None:
        module = each.recorded.module
        each.reads[module] -= {ir.FORWARD}
        self._describe_numbers(each, call)
        # A child that is called or read is looked for anyway.
        reached = {*each.reads, *(inner.recorded.module for inner in each.all_inside())}
        for other, read in each.reads.items():
            children = nn_internals.children(other).items()
            names = read - {name for name, child in children if child in reached}
            if names:
                routes = self._routes(other, module)
                for route in routes if other is module else self._followed(routes, each):
                    call.reads[route] = sorted(names)
        call.reads = dict(sorted(call.reads.items()))
        used: set[ir.ValueId] = set()
        for part in self._own_parts(each):
            used.update(*(self._uses[i] for i in part.own()), *(x.inputs for x in part.callees))
            for value in part.axes.keys() - self._entries.keys():
                call.axes[value] = sorted({*call.axes.get(value, ()), *part.axes[value]})
        if each is self._root:
            used.update(result.value for result in self._function.body.results)
        for value in sorted(used & self._entries.keys() - set(each.inputs)):
            call.weights[value] = self._weight_routes(value, each)
            self._share_constant(self._entries[value], call.path)

    def _describe_numbers(self, each: _Candidate, call: ModuleCall) -> None:
        """Take out of its reads the attributes that its nodes can look up in each call."""
        call.numbers = {}
        for position in (i for part in self._own_parts(each) for i in part.own()):
            outputs = self._nodes[position].outputs
            if outputs and outputs[0] is not None and outputs[0] in self._numbers:
                module, name = self._numbers[outputs[0]]
                routes = self._followed(self._routes(module, each.recorded.module), each)
                call.numbers[position] = [module_state.join(route, name) for route in routes]
                each.reads[module].discard(name)

    def _own_parts(self, each: _Candidate) -> Iterator[_Candidate]:
        """A Sequential has no graph of its own, so its nodes are part of its caller's."""
        yield each
        for callee in each.callees:
            if callee.call.kind == Kind.SEQUENTIAL:
                yield from self._own_parts(callee)

    def _share_constant(self, entry: ir.Entry, path: str) -> None:
        name = module_state.join(path, entry.name)
        if entry.name.startswith(CONSTANT) and name not in self._names[entry.tensor]:
            self._names[entry.tensor].append(name)
            self._state.entries.append(replace(entry, name=name))


def _relative(paths: Iterable[str], start: str) -> Iterator[str]:
    for path in paths:
        if not start or path == start or path.startswith(f"{start}."):
            yield path.removeprefix(start).removeprefix(".")


def _leaves(recorded: list[Any], values: list[ir.ValueId]) -> list[Any]:
    remaining = iter(values)
    return [leaf if isinstance(leaf, Size) else next(remaining) for leaf in recorded]


def _has_named_class(parameters: list[ir.Parameter]) -> bool:
    """A layer would be given a substitute for it."""
    trees = (parameter.tree for parameter in parameters)
    return any(
        isinstance(x, ir.Collection) and x.kind == ir.CollectionKind.NAMED_TUPLE for x in trees
    )
