"""Finds the function for an operator's name, in torch's dispatcher or its higher-order ops."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from gconv import _ir as ir

FLEX_ATTENTION = ir.OpName("higher_order", "flex_attention")
VMAP_DOMAIN = "functorch"
_VMAP_CALLS = (
    "lazy_load_decompositions",
    "_vmap_increment_nesting",
    "_vmap_decrement_nesting",
    "_add_batch_dim",
    "_remove_batch_dim",
)


def find_operator(op: ir.OpName) -> Any:
    """Return an operator of the dispatcher, or None. TorchScript's builtins are not among them."""
    name = f"{op.domain}::{op.name}" + (f".{op.overload}" if op.overload else "")
    parts = (op.domain, op.name, op.overload or "default")
    if not all(map(str.isidentifier, parts)) or not torch._C._dispatch_has_kernel(name):
        return None
    return getattr(getattr(getattr(torch.ops, parts[0]), parts[1]), parts[2])


def returns_several(function: Any) -> bool:
    returns = function._schema.returns
    return len(returns) != 1 or isinstance(returns[0].type, torch.ListType)


def with_flat_results(function: Any) -> Any:
    """A node has an output for each tensor, even where one of several results is a list."""
    returns = function._schema.returns
    if len(returns) > 1 and any(isinstance(each.type, torch.ListType) for each in returns):
        return lambda *args, **kwargs: pytree.tree_leaves(function(*args, **kwargs))
    return function


def always_draws_numbers(op: ir.OpName) -> bool:
    """Whether an operator is random, other than by an option as dropout is."""
    found = find_operator(op)
    if found is None or torch.Tag.nondeterministic_seeded not in found.tags:
        return False
    return not {"train", "training", "dropout_p"} & {each.name for each in found._schema.arguments}


def training_flag(node: ir.Node) -> bool | None:
    """Return the mode that an operator such as dropout was traced in, or None if it has none."""
    if node.op.name.endswith("_no_training"):
        return False
    found = find_operator(node.op)
    names = [argument.name for argument in found._schema.arguments] if found else []
    given = dict(zip(names, node.inputs, strict=False)) | {a.name: a.value for a in node.attributes}
    flag = given.get("train", given.get("training"))
    return flag if isinstance(flag, bool) else None


def find_vmap_call(name: str) -> Any:
    from torch._functorch import predispatch

    return getattr(predispatch, name) if name in _VMAP_CALLS else None


def find_flex_attention() -> Callable[..., Any]:
    importlib.import_module("torch._higher_order_ops.flex_attention")  # This registers it.
    return _flex_attention


def _flex_attention(*arguments: Any) -> Any:
    """Takes lists where the operator takes tuples, and graphs that return a tuple of one."""
    query, key, value, score, (*blocks, mask), scale, options, for_score, for_mask = arguments
    return torch.ops.higher_order.flex_attention(
        query,
        key,
        value,
        lambda *inputs: score(*inputs)[0],
        (*blocks, lambda *inputs: mask(*inputs)[0]),
        scale,
        options,
        tuple(for_score),
        tuple(for_mask),
    )


def while_loop(condition: Any, body: Any, carried: tuple[Any, ...]) -> Any:
    return torch._higher_order_ops.while_loop(condition, body, carried)
