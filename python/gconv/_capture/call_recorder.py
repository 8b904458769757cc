"""Notes each call of a submodule while a model is traced: its nodes, and what its code reads."""

import contextlib
import dis
import functools
import inspect
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from gconv import _ir as ir
from gconv._capture import arguments, markers
from gconv._capture.arguments import Arguments, Flattener
from gconv._capture.number_operands import Attribute, NumberOperands
from gconv._error import Error
from gconv._model import module_calls, module_state, snapshots
from gconv._model.module_calls import CHECKPOINT
from gconv._torch import interception, serde, symbolic, wrappers

_Proceed = Callable[[], Any]

# What tells Python a tensor's rank, and what tells it the sizes too.
RANK_READS = "dim ndim ndimension"
SHAPE_READS = "__iter__ __len__ is_same_size nelement numel shape size tolist"
INDEXING = "__getitem__ __setitem__"


@dataclass(eq=False)
class RecordedCall:
    module: nn.Module
    caller: "RecordedCall | None"
    number: int = 0  # As a `Span` has it.
    given: Arguments | None = None
    result: ir.Datum = None
    # The node or the size that each leaf of the arguments, and of the result, stands for.
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    nodes: list[fx.Node] = field(default_factory=list)
    # Whether its arguments and the modules' stored state are all that its code depended on.
    is_closed: bool = True
    reads: dict[nn.Module, set[str]] = field(default_factory=lambda: defaultdict(set))
    axes: dict[fx.Node, set[int]] = field(default_factory=lambda: defaultdict(set))
    read_after: dict[fx.Node, fx.Node] = field(default_factory=dict)  # The last node at that time.


class CallRecorder:
    """Watches one call of a model under export.

    With `split`, a submodule that returns one of its arguments returns a new tensor instead, so
    that the graph tells apart later uses of the two. They differ once the submodule is replaced.
    """

    def __init__(self, root: nn.Module, *, calls_root: bool, split: bool) -> None:
        self._split, self._root_is_pending = split, calls_root
        self.has_split, self._machinery = False, module_state.machinery()
        wrapped = dict(module_state.walk(root))
        # A wrapper that is still there has hooks, which its module's own call would leave out.
        self._wrapped = {
            wrappers.unwrap(x) for x in wrapped.values() if wrappers.unwrap(x) is not x
        }
        # Export may put a proxy in a module's place, but that has the same __dict__.
        self._modules = {id(vars(x)): x for x in map(wrappers.unwrap, wrapped.values())}
        self._before = snapshots.Snapshot(self._modules.values())
        self._current = RecordedCall(wrappers.unwrap(root), None)
        self.calls = [self._current]
        self.checkpoints: list[markers.Span] = []
        self.number_operands = NumberOperands()
        self.numbers: dict[fx.Node, Attribute] = {}  # What that has found, once the call is over.

    def call(self, proceed: _Proceed, called: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        module = self._modules.get(id(vars(called)))
        if module is None:
            return proceed()
        if self._root_is_pending and module is self._current.module:
            self._root_is_pending = False
            return proceed()
        caller, call = self._current, RecordedCall(module, self._current, self._span_count())
        self.calls.append(call)
        if _tests_module_classes(interception.calling_frame(skip_torch=True)):
            caller.reads[module].add(module_calls.CLASS)
        with interception.unobserved():
            self._take_arguments(call, args, kwargs)
        before, last = arguments.structure([args, kwargs]), interception.last_node()
        self._current = call
        try:
            result = proceed()
            call.is_closed &= arguments.structure([args, kwargs]) == before
            return self._take_result(call, result, last) if call.is_closed else result
        except BaseException:
            call.is_closed = False  # The model may catch it.
            raise
        finally:
            self._current, call.nodes = caller, interception.nodes_after(last)

    @contextlib.contextmanager
    def checkpointed(self, preserves_rng: bool, stops_early: bool) -> Iterator[None]:
        domain, name, last = serde.MARKER_DOMAIN, CHECKPOINT.name, interception.last_node()
        enter = domain, name, bool(preserves_rng), bool(stops_early)
        span = markers.Span(self._span_count(), [], enter, (domain, "leave", name, 1))
        self.checkpoints.append(span)
        yield
        span.nodes = interception.nodes_after(last)

    def _span_count(self) -> int:
        return len(self.calls) + len(self.checkpoints)

    def read_member(self, members: dict[str, Any], name: str) -> None:
        if (module := self._modules.get(id(members))) is None:
            return
        if name in self._machinery:
            return
        self._current.reads[module].add(name)
        with interception.unobserved():
            self.number_operands.read(module, name)
            has_changed = self._before.has_changed(module, name)
        if has_changed:
            for call in self._open_calls():
                call.is_closed = False

    def read_rank(self, proceed: _Proceed, tensor: Any) -> Any:
        self._read_axes(tensor, [])
        return proceed()

    def read_shape(self, proceed: _Proceed, *args: Any, **kwargs: Any) -> Any:
        match args:
            case [tensor, int(axis)] if tensor.dim():
                self._read_axes(tensor, [axis % tensor.dim()])
            case _:
                for tensor in filter(torch.is_tensor, [*args, *kwargs.values()]):
                    self._read_axes(tensor, range(tensor.dim()))
        return proceed()

    def index(self, proceed: _Proceed, tensor: Any, index: Any, *values: Any) -> Any:
        """torch drops a slice that happens to cover its axis, and an assignment's extra axes."""
        parts = index if isinstance(index, tuple) else [index]
        has_bounds = any(isinstance(x, slice) and not (x.start is x.stop is None) for x in parts)
        for each in filter(torch.is_tensor, [tensor, *values]):
            self._read_axes(each, range(each.dim()) if has_bounds or values else [])
        return proceed()

    def read_all_axes(self, graph: fx.Graph, tensors: Iterable[Any]) -> None:
        """Count the shapes of a separate graph's operands as read, if it read any shape."""
        if any(node.graph is graph for node in self._current.axes):
            for tensor in filter(torch.is_tensor, tensors):
                self._read_axes(tensor, range(tensor.dim()))

    def _read_axes(self, tensor: torch.Tensor, axes: Iterable[int]) -> None:
        for node in interception.nodes_of([tensor]):
            self._current.axes[node].update(axes)
            self._current.read_after.setdefault(node, interception.last_node())

    def _open_calls(self) -> Iterator[RecordedCall]:
        call: RecordedCall | None = self._current
        while call is not None:
            yield call
            call = call.caller

    def _take_arguments(self, call: RecordedCall, args: Any, kwargs: Any) -> None:
        try:
            given = arguments.Call(args, kwargs, None, ())
            call.given = Arguments(module_state.signature_of(call.module), given)
        except (Error, ValueError, RecursionError):
            call.is_closed = False
            return
        call.inputs = [_traced(leaf.value) for leaf in call.given.leaves]
        call.is_closed = None not in call.inputs and call.module not in self._wrapped

    def _take_result(self, call: RecordedCall, result: Any, last: fx.Node) -> Any:
        assert call.given is not None
        flattener = Flattener()
        try:
            call.result = flattener.describe(result, ())
        except (Error, RecursionError):
            call.is_closed = False
            return result
        given = {id(x.value): node for x, node in zip(call.given.leaves, call.inputs, strict=True)}
        unused = set(interception.nodes_after(last))
        values = [leaf.value for leaf in flattener.leaves]
        for i, value in enumerate(values):
            node = _traced(value)
            if isinstance(node, fx.Node) and (id(value) in given or node not in unused):
                if not self._split:
                    call.is_closed = False
                    return result
                self.has_split = True
                if node in unused:
                    values[i] = interception.split_from_operand(value, given[id(value)])
                else:
                    values[i] = torch.ops.aten.alias.default(value)
            unused.discard(node)
        call.outputs = list(map(_traced, values))
        call.is_closed = None not in call.outputs
        is_same = all(x is leaf.value for x, leaf in zip(values, flattener.leaves, strict=True))
        return result if is_same else arguments.substitute(result, call.result, values)


def _traced(value: Any) -> Any:
    if symbolic.is_backed_size(value):
        return module_calls.Size(symbolic.size_text(value))
    return next(iter(interception.nodes_of([value])), None)


def _tests_module_classes(frame: types.FrameType) -> bool:
    """Nothing can intercept `isinstance`, so this looks for what it could be given in the code."""
    return any(
        name in ("type", "__class__") or _holds_module_class(_look_up(frame.f_globals, name))
        for name in _dotted_names(frame.f_code)
    )


@functools.lru_cache(maxsize=1024)
def _dotted_names(code: types.CodeType) -> set[str]:
    """If it may test classes, its globals, each also with the attributes that follow."""
    names, chain = {"__class__"} & set(code.co_names), ""
    for each in dis.get_instructions(code):
        continues = chain and each.opname in ("LOAD_ATTR", "LOAD_METHOD")
        starts = each.opname == "LOAD_GLOBAL"
        chain = f"{chain}.{each.argval}" if continues else each.argval if starts else ""
        names.add(chain)
    return names - {""} if names & {"isinstance", "type", "__class__"} else set()


def _look_up(namespace: dict[str, Any], dotted: str) -> Any:
    first, *rest = dotted.split(".")
    value = namespace.get(first)
    for name in rest:
        value = vars(value).get(name) if inspect.ismodule(value) else None
    return value


def _holds_module_class(value: Any) -> bool:
    kinds = value if isinstance(value, tuple | list) else [value]
    return any(isinstance(kind, type) and issubclass(kind, nn.Module) for kind in kinds)
