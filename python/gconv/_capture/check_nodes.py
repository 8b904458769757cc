"""Writes a trace's assumptions into its graph, as the operators that check them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import fx

from gconv._capture import backward
from gconv._capture.assumptions import Assumptions
from gconv._codegen import check_ops
from gconv._torch import fx_nodes, serde

_aten = torch.ops.aten
# Each shares its operand's memory or copies it, as the operand's strides allow.
_VIEW_OR_COPY = (_aten.contiguous, _aten.flatten, _aten.ravel, _aten.reshape, _aten.reshape_as)


def add(graph: fx.Graph, assumed: Assumptions, examples: list[Any]) -> None:
    """The graph's last placeholders stand for `examples`."""
    unwatched = _unwatched_dtypes(graph)
    backward.add_nodes(graph, assumed.custom_gradients)
    editor = _Editor(graph)
    placeholders = graph.find_nodes(op="placeholder")
    inputs = dict(zip(placeholders[len(placeholders) - len(examples) :], examples, strict=True))
    if assumed.grad_enabled is not None:
        editor.add(None, check_ops.check_grad_mode.__name__, assumed.grad_enabled)
    if assumed.inference_mode is not None:
        editor.add(None, check_ops.check_inference_mode.__name__, assumed.inference_mode)
    if assumed.no_autocast:
        editor.add(None, check_ops.check_no_autocast.__name__)
    for aliases in assumed.elements:
        editor.add(None, check_ops.check_elements.__name__, *(alias.args[0] for alias in aliases))
    assumed.layouts = assumed.layouts or _depends_on_layouts(graph, inputs)
    if assumed.layouts:
        for node in placeholders:
            example = inputs.get(node, node.meta["val"])
            # Of the weights, `.to(memory_format=...)` changes only those of convolutions.
            if torch.is_tensor(example) and example.dim() > (0 if node in inputs else 3):
                editor.add(node, *_layout_check(node, example))
    assumed.dtypes = unwatched | assumed.dtypes
    for each in (editor, *(_Editor(module.graph) for module in assumed.backwards())):
        _check_tensors(each, assumed)
    for node, cause in assumed.hooked.items():
        if marker := editor.add(node, check_ops.REFUSE_BACKWARD, node, [], cause):
            marker.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(marker, lambda user: not editor.added(user))


def _check_tensors(editor: "_Editor", assumed: Assumptions) -> None:
    for node, dtype in assumed.dtypes.items():
        editor.add(node, check_ops.check_dtype.__name__, node, dtype)
    for node, flag in assumed.requires_grad.items():
        editor.add(node, check_ops.check_requires_grad.__name__, node, flag)
    for (node, name), allowed in assumed.properties.items():
        editor.add(node, check_ops.check_property.__name__, node, name, allowed)


def _layout_check(node: fx.Node, example: torch.Tensor) -> tuple[Any, ...]:
    axes = list(range(example.dim()))
    for order in (axes, sorted(axes, key=example.stride, reverse=True)):
        if check_ops.is_dense(example, order):
            return check_ops.check_dense.__name__, node, order
    return check_ops.check_strides.__name__, node, list(example.stride())


def _depends_on_layouts(graph: fx.Graph, inputs: Iterable[fx.Node]) -> bool:
    """Whether it reads memory by strides, or may write to an input, as its strides decide."""
    views, maybe_copies = set(inputs), set[fx.Node]()
    for node in graph.nodes:
        packet, operand = getattr(node.target, "overloadpacket", None), node.all_input_nodes[:1]
        if packet in (_aten.as_strided, _aten.as_strided_):
            return True
        if maybe_copies.intersection(operand) and fx_nodes.writes_operand(node):
            return True
        if views.intersection(operand) and fx_nodes.may_alias_operand(node):
            views.add(node)
            if packet in _VIEW_OR_COPY or maybe_copies.intersection(operand):
                maybe_copies.add(node)
    return False


def _unwatched_dtypes(graph: fx.Graph) -> dict[fx.Node, torch.dtype]:
    """The observer cannot see dtypes being read inside a branch, a loop or `vmap`."""
    nodes = filter(fx_nodes.calls_python_function, graph.nodes)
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
            target = serde.PlainOperator(check_ops.DOMAIN, name)
            node = self._graph.call_function(target, arguments)
        node.meta = fx_nodes.provenance(producer) if producer else {}
        return node
