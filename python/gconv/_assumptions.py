"""Notes what a model's Python code reads while it is traced, and writes the checks of that.

Export records operators alone. A branch on a dtype, a gradient written in Python and a
`contiguous()` that had nothing to do leave no mark on the graph, which then holds only for calls
like its example.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from gconv import _checks
from gconv import _torch_private as private

_aten = torch.ops.aten

_CASTS = "bfloat16 bool byte char double float half int long short to type type_as"
_DTYPE_READS = "dtype element_size itemsize nbytes new new_tensor"
_LAYOUT_READS = "dim_order is_contiguous stride"
_GRADIENT_HOOKS = "grad_fn register_hook"
# Each shares its operand's memory or copies it, as the operand's strides allow.
_MAY_COPY = (_aten.contiguous, _aten.flatten, _aten.ravel, _aten.reshape, _aten.reshape_as)


@dataclass
class Assumptions:
    """Those of one trace, by the nodes of its graph."""

    dtypes: dict[fx.Node, torch.dtype] = field(default_factory=dict)
    requires_grad: dict[fx.Node, bool] = field(default_factory=dict)
    layouts: bool = False  # Whether strides matter.
    grad_enabled: bool | None = None
    # Tensors with a hook on their gradient.
    hooked: list[fx.Node] = field(default_factory=list)
    # An alias of each result of an autograd.Function, with the function's name and operands.
    custom_gradients: dict[fx.Node, tuple[str, list[fx.Node]]] = field(default_factory=dict)

    def gradient_count(self) -> int:
        return len(self.hooked) + len(self.custom_gradients)


class Observer:
    """Watches one call of a model under export."""

    def __init__(self, root: nn.Module, reads: Mapping[int, set[str]]) -> None:
        """`reads` gets the names that are looked up in each module, by the id of its `__dict__`."""
        self.assumptions, self._reads = Assumptions(), reads
        self._state = set(map(id, (*root.parameters(), *root.buffers())))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        handlers = {
            _CASTS: self._cast,
            _DTYPE_READS: self._read_dtype,
            _LAYOUT_READS: self._read_layout,
            _GRADIENT_HOOKS: self._hook,
            "contiguous": self._contiguous,
            "requires_grad": self._read_requires_grad,
        }
        by_name = {name: handler for names, handler in handlers.items() for name in names.split()}
        with (
            private.tensor_members_intercepted(by_name),
            # A constant is no traced tensor, so its methods are torch.Tensor's.
            private.calls_reported(torch.Tensor, "to", self._assume_dtypes),
            private.calls_reported(torch, "result_type", self._assume_dtypes),
            private.autograd_functions_intercepted(self._apply),
            private.module_reads_reported(lambda members, name: self._reads[id(members)].add(name)),
        ):
            yield

    def _read_dtype(self, proceed: Callable[[], Any], tensor: Any, *_: Any, **__: Any) -> Any:
        self._assume_dtypes([tensor])
        return proceed()

    def _read_layout(self, proceed: Callable[[], Any], *_: Any, **__: Any) -> Any:
        self.assumptions.layouts = True
        return proceed()

    def _read_requires_grad(self, proceed: Callable[[], bool], tensor: Any) -> bool:
        flag = proceed()
        self.assumptions.requires_grad |= dict.fromkeys(private.nodes_of([tensor]), flag)
        return flag

    def _hook(self, proceed: Callable[[], Any], tensor: Any, *_: Any, **__: Any) -> Any:
        self.assumptions.hooked += private.nodes_of([tensor])
        return proceed()

    def _cast(self, proceed: Callable[[], Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
        before = private.nodes_of([tensor])
        result = proceed()
        recorded = private.nodes_of([result])
        if isinstance(result, str):  # What `type()` gives without an argument.
            self._assume_dtypes([tensor])
        elif not any(node.target is _aten.type_as.default for node in recorded):
            self._assume_dtypes([*args, *kwargs.values()])  # `to(other)` records a dtype.
        if result is not tensor or not before:
            return result
        if id(tensor) in self._state:
            # A new object would make `self.table = self.table.to(...)` a write.
            self.assumptions.dtypes[before[0]] = tensor.dtype
            return result
        return private.split_from_operand(tensor, before[0])

    def _contiguous(self, proceed: Callable[[], Any], tensor: Any, **kwargs: Any) -> Any:
        before = private.nodes_of([tensor])
        result = proceed()
        if result is not tensor or not before:
            return result
        _aten.contiguous.default(tensor, **kwargs)
        # Naming the format tells lowering that this one need not have copied.
        (node,) = private.nodes_of([tensor])
        node.kwargs = {"memory_format": torch.contiguous_format} | kwargs
        return (
            tensor if id(tensor) in self._state else private.split_from_operand(tensor, before[0])
        )

    def _apply(self, proceed: Callable[[], Any], function: type, *operands: Any) -> Any:
        name, sources = f"{function.__qualname__}.backward", private.nodes_of(operands)

        results = proceed()
        for result in results if type(results) is tuple else [results]:
            if private.nodes_of([result]) and _is_differentiable(result):
                private.substitute(result, _aten.alias.default(result))
                self.assumptions.custom_gradients[private.nodes_of([result])[0]] = name, sources
        return results

    def _assume_dtypes(self, values: Iterable[Any]) -> None:
        for value in filter(torch.is_tensor, values):
            self.assumptions.dtypes |= dict.fromkeys(private.nodes_of([value]), value.dtype)


def _is_differentiable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def add_checks(graph: fx.Graph, assumed: Assumptions, examples: list[Any]) -> None:
    """Write the assumptions into the graph, whose last placeholders stand for `examples`."""
    editor = _Editor(graph)
    placeholders = graph.find_nodes(op="placeholder")
    inputs = dict(zip(placeholders[len(placeholders) - len(examples) :], examples, strict=True))
    if assumed.grad_enabled is not None:
        editor.add(None, _checks.check_grad_mode.__name__, assumed.grad_enabled)
    if assumed.layouts or _depends_on_layouts(graph, inputs):
        for node in placeholders:
            example = inputs.get(node, node.meta["val"])
            # Of the weights, `.to(memory_format=...)` changes only those of convolutions.
            if torch.is_tensor(example) and example.dim() > (0 if node in inputs else 3):
                editor.add(node, *_layout_check(node, example))
    for node, dtype in (_unwatched_dtypes(graph) | assumed.dtypes).items():
        editor.add(node, _checks.check_dtype.__name__, node, dtype)
    for node, flag in assumed.requires_grad.items():
        editor.add(node, _checks.check_requires_grad.__name__, node, flag)
    for alias, (name, sources) in assumed.custom_gradients.items():
        alias.target = private.PlainOperator(_checks.DOMAIN, _checks.REFUSE_BACKWARD)
        alias.args = (alias.args[0], [node for node in sources if editor.has(node)], name)
    for node in dict.fromkeys(assumed.hooked):
        if marker := editor.add(node, _checks.REFUSE_BACKWARD, node, [], "a tensor's hook"):
            marker.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(marker, lambda user: not editor.added(user))


def _layout_check(node: fx.Node, example: torch.Tensor) -> tuple[Any, ...]:
    axes = list(range(example.dim()))
    for order in (axes, sorted(axes, key=example.stride, reverse=True)):
        if _checks.is_dense(example, order):
            return _checks.check_dense.__name__, node, order
    return _checks.check_strides.__name__, node, list(example.stride())


def _depends_on_layouts(graph: fx.Graph, inputs: Iterable[fx.Node]) -> bool:
    """Whether it reads memory by strides, or may write to an input, as its strides decide."""
    views, unsure = set(inputs), set[fx.Node]()
    for node in graph.nodes:
        packet, operand = getattr(node.target, "overloadpacket", None), node.all_input_nodes[:1]
        if packet in (_aten.as_strided, _aten.as_strided_):
            return True
        if unsure.intersection(operand) and private.writes_operand(node):
            return True
        if views.intersection(operand) and private.may_alias_operand(node):
            views.add(node)
            if packet in _MAY_COPY or unsure.intersection(operand):
                unsure.add(node)
    return False


def _unwatched_dtypes(graph: fx.Graph) -> dict[fx.Node, torch.dtype]:
    """What goes into a branch, a loop or `vmap` is out of the observer's sight."""
    nodes = filter(private.calls_python_function, graph.nodes)
    operands = {each: each.meta.get("val") for node in nodes for each in node.all_input_nodes}
    return {node: value.dtype for node, value in operands.items() if torch.is_tensor(value)}


class _Editor:
    """Adds each check as early as its operand allows, and in the order in which they come."""

    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        self._following = {node: node.next for node in graph.nodes}
        self._first = next(node for node in graph.nodes if node.op != "placeholder")

    def has(self, node: fx.Node) -> bool:
        """Export drops some nodes, such as those of constants."""
        return node in self._following

    def added(self, node: fx.Node) -> bool:
        return not self.has(node)

    def add(self, after: fx.Node | None, name: str, *arguments: Any) -> fx.Node | None:
        if after is not None and not self.has(after):
            return None
        producer = None if after is None or after.op == "placeholder" else after
        with self._graph.inserting_before(self._following[producer] if producer else self._first):
            target = private.PlainOperator(_checks.DOMAIN, name)
            node = self._graph.call_function(target, arguments)
        node.meta = private.provenance(producer) if producer else {}
        return node
