"""Traces the `backward` of each autograd.Function that a model applies, as a graph of its own."""

import contextlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.autograd.function import FunctionCtx

from gconv._codegen import check_ops
from gconv._torch import autograd, interception, serde, symbolic

_aten = torch.ops.aten


@dataclass
class Backward:
    """`module` takes a gradient for each result and then `saved`, and gives the sources'."""

    module: fx.GraphModule
    sources: list[fx.Node]
    saved: list[fx.Node]


@dataclass
class CustomGradient:
    """One application of an autograd.Function."""

    name: str
    results: list[fx.Node]  # An alias of each one that has a gradient.
    operands: list[fx.Node]
    backward: Backward | None  # None if it could not be traced.


class _Context(FunctionCtx):
    """Keeps what `forward` saves in any grad mode, and asks `backward` for every gradient."""

    def __init__(self, operands: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(map(is_differentiable, operands))
        self.to_save: tuple[Any, ...] = ()
        self.dirty_tensors: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Any, ...] = ()

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save


def is_differentiable(value: Any) -> bool:
    return torch.is_tensor(value) and (value.is_floating_point() or value.is_complex())


def apply(proceed: Callable[[], Any], function: Any, *operands: Any) -> tuple[Any, CustomGradient]:
    """Do what `proceed` would, and return its result with all that its gradient needs."""
    nodes, context = interception.nodes_of(operands), _Context(operands)
    is_traceable = autograd.has_own_backward(function)
    result = autograd.apply_with(context, function, operands) if is_traceable else proceed()
    results = list(result) if type(result) is tuple else [result]
    flags = [
        is_differentiable(each) and not any(each is x for x in context.non_differentiable)
        for each in results
    ]
    gradient = CustomGradient(f"{function.__qualname__}.backward", [], nodes, None)
    if is_traceable and not context.dirty_tensors:
        # Whatever stops the trace, the loaded module says so if a gradient ever gets here.
        with contextlib.suppress(Exception):
            gradient.backward = _trace(function, context, operands, results, flags)
    for each, flag in zip(results, flags, strict=True):
        if flag and interception.nodes_of([each]):
            interception.substitute(each, _aten.alias.default(each))
            gradient.results += interception.nodes_of([each])
        elif flag:
            gradient.backward = None
    return result, gradient


def _trace(
    function: Any, context: _Context, operands: Any, results: list[Any], flags: list[bool]
) -> Backward | None:
    saved: list[torch.Tensor] = []

    def save(value: Any) -> Any:
        # A size travels as an axis of an empty tensor.
        is_size = not torch.is_tensor(value)
        saved.append(torch.empty(0, value) if is_size else _aten.alias.default(value))
        return value

    members = dict(vars(context), non_differentiable=())
    _map_traced(members, save)
    # A result that has no gradient is given zeros.
    zeroed = [x for x, flag in zip(results, flags, strict=True) if torch.is_tensor(x) and not flag]
    saved += zeroed
    sources: dict[fx.Node, None] = {}
    nodes = [next(iter(interception.nodes_of([each])), None) for each in operands]

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        incoming, rest = iter(inputs), iter(inputs[sum(flags) :])
        vars(context).update(
            _map_traced(members, lambda x: next(rest) if torch.is_tensor(x) else next(rest).size(1))
        )
        given = [
            next(incoming) if flag else torch.zeros_like(next(rest)) if torch.is_tensor(x) else None
            for x, flag in zip(results, flags, strict=True)
        ]
        found, totals = function.backward(context, *given), dict[fx.Node, torch.Tensor]()
        found = found if isinstance(found, tuple) else (found,)
        if len(found) < len(operands):
            raise ValueError("a gradient is missing")
        for node, needed, each in zip(nodes, context.needs_input_grad, found, strict=False):
            if node is not None and needed and each is not None:
                totals[node] = totals[node] + each if node in totals else each
        sources.update(dict.fromkeys(totals))
        return list(map(_aten.alias.default, totals.values()))

    like = [each for each, flag in zip(results, flags, strict=True) if flag]
    module = autograd.trace_apart(run, like, saved)
    # A tensor that it got in some other way would be a constant there.
    if module.graph.find_nodes(op="get_attr"):
        return None
    return Backward(module, list(sources), interception.nodes_of(saved))


def _map_traced(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Copy a tree, with each tensor and each symbolic size changed."""
    if type(tree) is dict:
        return {key: _map_traced(item, change) for key, item in tree.items()}
    if type(tree) in (list, tuple, torch.Size):
        items = [_map_traced(item, change) for item in tree]
        return type(tree)(items)
    return change(tree) if torch.is_tensor(tree) or symbolic.is_backed_size(tree) else tree


def add_nodes(graph: fx.Graph, gradients: list[CustomGradient]) -> None:
    """Turn each result's alias into the operator that gives it its gradient, or refuses one."""
    present = set(graph.nodes)
    for number, each in enumerate(gradients):
        backward, aliases = each.backward, each.results
        if (
            backward
            and aliases
            and present.issuperset([*aliases, *backward.sources, *backward.saved])
        ):
            _add_backward(graph, f"backward_{number}", aliases, backward)
            continue
        each.backward = None
        for alias in aliases:
            alias.target = serde.PlainOperator(check_ops.DOMAIN, check_ops.REFUSE_BACKWARD)
            alias.args = (alias.args[0], [x for x in each.operands if x in present], each.name)


def _add_backward(graph: fx.Graph, name: str, aliases: list[fx.Node], backward: Backward) -> None:
    assert graph.owning_module is not None
    graph.owning_module.add_module(name, backward.module)
    with graph.inserting_before(aliases[0]):
        results = [alias.args[0] for alias in aliases]
        operands = results, backward.sources, backward.saved, graph.get_attr(name)
        target = serde.PlainOperator(check_ops.DOMAIN, check_ops.WITH_BACKWARD)
        node = graph.call_function(target, operands)
    node.meta = aliases[0].meta | {"val": tuple(alias.meta["val"] for alias in aliases)}
    for position, alias in enumerate(aliases):
        alias.target, alias.args = operator.getitem, (node, position)
