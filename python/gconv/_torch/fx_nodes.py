"""What the nodes of an FX graph call, and the fake values that Dynamo and export attach to them."""

import operator
from typing import Any

import torch

ENTER_AUTOCAST = torch.amp.autocast_mode._enter_autocast
EXIT_AUTOCAST = torch.amp.autocast_mode._exit_autocast
SET_GRAD_ENABLED = torch._C._set_grad_enabled
VMAP_MODULE = "torch._functorch.predispatch"


def example_of(node: Any) -> Any:
    """Return the fake tensor or symbolic number that stood for a node while Dynamo traced."""
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


def stands_for_plain_tensor(example: torch.Tensor) -> bool:
    plain = type(example) is torch._subclasses.FakeTensor and example.pytype is None
    return plain and example.layout == torch.strided and not example.is_nested


def was_written(example: torch.Tensor) -> bool:
    return example._version > 0


def is_traced(value: object) -> bool:
    """Whether it is a fake tensor or a symbolic number."""
    kinds = torch._subclasses.FakeTensor, torch.SymInt, torch.SymFloat, torch.SymBool
    return issubclass(type(value), kinds)


def writes_operand(node: torch.fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def may_alias_operand(node: torch.fx.Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target is operator.getitem
    return any(result.alias_info is not None for result in node.target._schema.returns)


def base_of(node: torch.fx.Node) -> torch.fx.Node:
    """Follow views and in-place operators back to the node that owns the memory."""
    while may_alias_operand(node) and node.all_input_nodes:
        node = node.all_input_nodes[0]
    return node


def calls_python_function(node: torch.fx.Node) -> bool:
    """Whether it hands tensors to a function of the user's, as `cond` and `vmap` do."""
    higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
    return higher_order or getattr(node.target, "__module__", "") == VMAP_MODULE


def provenance(node: torch.fx.Node) -> dict[str, Any]:
    return {key: node.meta[key] for key in ("nn_module_stack", "stack_trace") if key in node.meta}
