"""Which functions a stored graph may call."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from gconv import _ir as ir
from gconv._codegen import check_ops
from gconv._error import Code, Error
from gconv._loading import gradients
from gconv._torch import dispatcher

_ON_NUMBERS = {
    name: getattr(module, name)
    for module, names in {
        operator: "abs add and_ eq floordiv ge gt le lshift lt mod mul ne neg not_ or_ pos pow "
        "rshift sub truediv xor",
        math: "ceil floor log2 sqrt trunc",
        torch: "sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum",
    }.items()
    for name in names.split()
} | {"round": round}
_OUTSIDE_DISPATCHER: dict[str, dict[str, Callable[..., Any]]] = {
    ir.PYTHON_DOMAIN: _ON_NUMBERS,
    check_ops.DOMAIN: check_ops.BY_NAME | {check_ops.REFUSE_BACKWARD: gradients.refuse_backward},
}

# These reach files or the terminal, though the dispatcher has them as it has any other.
_REFUSED_DOMAINS = {"debugprims", "image", "profiler", "video_reader"}
_REFUSED_NAMES = {("aten", "_print"), ("aten", "from_file"), ("aten", "save")}


def resolve(op: ir.OpName) -> tuple[Callable[..., Any], bool]:
    """Return the function, and whether it returns a sequence of outputs rather than one."""
    if op.domain in _REFUSED_DOMAINS or (op.domain, op.name) in _REFUSED_NAMES:
        raise Error(Code.UNSUPPORTED, f"a file may not call {str(op)!r}, which has side effects")
    if op.name in _OUTSIDE_DISPATCHER.get(op.domain, ()):
        return _OUTSIDE_DISPATCHER[op.domain][op.name], False
    if op == ir.OpName(check_ops.DOMAIN, check_ops.WITH_BACKWARD):
        return gradients.with_backward, True
    if op.domain == dispatcher.VMAP_DOMAIN and (call := dispatcher.find_vmap_call(op.name)):
        return call, False
    if op == dispatcher.FLEX_ATTENTION:
        return dispatcher.find_flex_attention(), True
    if found := dispatcher.find_operator(op):
        return dispatcher.with_flat_results(found), dispatcher.returns_several(found)
    remedy = "If it is a custom operator, import the library that registers it first."
    raise Error(Code.UNSUPPORTED, f"gconv cannot call {str(op)!r} in PyTorch. {remedy}")


def autocast_device(device: torch.device, recorded: str) -> str:
    """An autocast region follows its tensors, unless they go where there is no autocast."""
    return recorded if device.type == "meta" else device.type


# torch's own control flow compiles its branches even when it is called eagerly.


def cond(predicate: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if torch.compiler.is_compiling():
        return torch.cond(predicate, then, otherwise, ())
    return then() if predicate else otherwise()


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], *carried: Any) -> Any:
    if torch.compiler.is_compiling():
        return dispatcher.while_loop(lambda *values: condition(*values)[0], body, carried)
    while condition(*carried)[0]:
        carried = body(*carried)
    return carried
