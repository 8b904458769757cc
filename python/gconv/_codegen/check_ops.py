"""The operators by which a graph checks, at each call, what its trace assumed.

Each is a function of its own name. They import no torch, since a session makes some of them too,
and torch.compile can trace them all.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from gconv import _ir as ir
from gconv._codegen.source import SourceBuilder, as_tuple, variable
from gconv._error import Code, Error

DOMAIN = "gconv"
# The domain's other operators, which _loading/gradients.py defines.
REFUSE_BACKWARD, WITH_BACKWARD = "refuse_backward", "with_backward"

AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")
# What `check_property` may read of a tensor.
PROPERTIES = (
    "_base _is_view device grad is_conj is_inference is_leaf is_neg is_nested is_pinned is_shared "
    "is_sparse layout retains_grad storage_offset"
)

_SAVE_THAT_WAY = "Save the model as it is to be called, or load it with into=."


def _failed_check(what: str, traced: object, actual: object) -> Error:
    problem = f"the model depends on {what}, which was {traced} when it was saved, and is {actual}"
    return Error(Code.INVALID_INPUT, f"{problem}. {_SAVE_THAT_WAY}")


def check_dtype(tensor: Any, dtype: Any) -> None:
    if tensor.dtype != dtype:
        raise _failed_check("a tensor's dtype", dtype, tensor.dtype)


def check_requires_grad(tensor: Any, flag: bool) -> None:
    if tensor.requires_grad != flag:
        raise _failed_check("a tensor's requires_grad", flag, not flag)


def check_property(tensor: Any, name: str, allowed: Sequence[str]) -> None:
    """`allowed` has values as text, the traced one first. Of a device, only its type counts."""
    if name not in PROPERTIES.split():
        raise Error(Code.BAD_FILE, f"{name!r} is not a property that a graph can check")
    value = tensor.device.type if name == "device" else getattr(tensor, name)
    actual = str(value() if callable(value) else value)
    if actual not in allowed:
        raise _failed_check(f"a tensor's {name}", allowed[0], actual)


def check_grad_mode(flag: bool) -> None:
    if sys.modules["torch"].is_grad_enabled() != flag:
        raise _failed_check("torch.is_grad_enabled()", flag, not flag)


def check_inference_mode(flag: bool) -> None:
    torch = sys.modules["torch"]
    # torch.compile cannot ask.
    if not torch.compiler.is_dynamo_compiling() and torch.is_inference_mode_enabled() != flag:
        raise _failed_check("torch.is_inference_mode_enabled()", flag, not flag)


def check_no_autocast() -> None:
    if any(sys.modules["torch"].is_autocast_enabled(device) for device in AUTOCAST_DEVICES):
        raise _failed_check("autocast", "off", "on")


def check_elements(tensor: Any, saved: Any) -> None:
    torch = sys.modules["torch"]
    same = tensor.shape == saved.shape and tensor.isclose(saved.to(tensor), 0, 0, True).all()
    if torch.compiler.is_compiling():
        torch._assert_async(same, "the model read the elements of a tensor that has changed")
    elif not (tensor.is_meta or same):
        raise _failed_check("a tensor's value", saved, tensor)


def check_dense(tensor: Any, order: Sequence[int]) -> None:
    """`order` has the axes from outermost to innermost."""
    if not is_dense(tensor, order):
        traced = f"without gaps in the axis order {list(order)}"
        raise _failed_check("a tensor's layout", traced, f"of strides {_strides(tensor)}")


def check_strides(tensor: Any, strides: Sequence[int]) -> None:
    if _strides(tensor) != list(strides):
        traced = f"of strides {list(strides)}"
        raise _failed_check("a tensor's layout", traced, f"of strides {_strides(tensor)}")


def is_dense(tensor: Any, order: Sequence[int]) -> bool:
    strides, step = _strides(tensor), 1
    for axis in order[::-1]:
        if tensor.shape[axis] > 1 and strides[axis] != step:
            return 0 in tensor.shape
        step *= tensor.shape[axis]
    return True


def _strides(tensor: Any) -> list[int]:
    """In elements, of a torch tensor or an array. Any other kind is taken only if it is dense."""
    if hasattr(tensor, "stride"):
        return list(tensor.stride())
    if hasattr(tensor, "strides"):
        return [stride // tensor.itemsize for stride in tensor.strides]
    return [math.prod(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape))]


BY_NAME: dict[str, Callable[..., None]] = {
    check.__name__: check
    for check in (
        check_dense,
        check_dtype,
        check_elements,
        check_grad_mode,
        check_inference_mode,
        check_no_autocast,
        check_property,
        check_requires_grad,
        check_strides,
    )
}


def _check_torch_caller(inputs: Sequence[Any], check: Callable[..., None], *arguments: Any) -> None:
    """A caller who passes no torch tensor has no grad mode, and arrays lack torch's properties."""
    if "torch" in sys.modules and any(map(sys.modules["torch"].is_tensor, inputs)):
        check(*arguments)


def add_to_session(source: SourceBuilder, function: ir.Function) -> None:
    """Write the checks of what only the caller has: the grad mode, and the inputs' properties."""
    inputs, refer = function.body.inputs, source.refer
    for node in (node for node in function.body.nodes if node.op.domain == DOMAIN):
        match BY_NAME.get(node.op.name), node.inputs:
            case check, [bool(flag)] if check is check_grad_mode:
                given = as_tuple(map(variable, inputs))
                source.add(source.call(_check_torch_caller, given, refer(check), refer(flag)))
            case check, [ir.ValueId() as value, ir.Collection(items=numbers)] if (
                check in (check_dense, check_strides) and value in inputs
            ):
                source.add(source.call(check, variable(value), refer(numbers)))
            case check, [ir.ValueId() as value, str(name), ir.Collection(items=allowed)] if (
                check is check_property and value in inputs
            ):
                arguments = refer(check), variable(value), refer(name), refer(allowed)
                source.add(source.call(_check_torch_caller, f"[{variable(value)}]", *arguments))
