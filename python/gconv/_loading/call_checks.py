"""What a loaded module checks in each call, though its graph has no node for that.

torch.compile can trace all that is here.
"""

import operator
import types
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._model import module_calls
from gconv._storage import plain_data
from gconv._torch import nn_internals

# The names that lead from a module to one of its descendants, or to a member of that.
Route = tuple[str, ...]
# The route to a module, the name of a member, that member's path, and what the trace saw of it.
Member = tuple[Route, str, str, Any]
# The route to each module whose training flag a graph depends on, and that flag.
Flags = Sequence[tuple[Route, bool]]

_WITH_SOURCE = "load the model with into=."


def route(path: str) -> Route:
    return tuple(path.split(".")) if path else ()


def follow(start: Any, names: Route) -> Any:
    for name in names:
        start = getattr(start, name, None)
    return start


def follow_all(start: Any, routes: Sequence[Route]) -> Any:
    """The graph cannot tell which of these the original's code took, so they must agree."""
    first = follow(start, routes[0])
    for other in routes[1:]:
        # A move to the meta device undoes ties.
        if follow(start, other) is not first and not getattr(first, "is_meta", False):
            raise _changed(" or ".join(".".join(each) for each in routes))
    return first


def _wrong_dtype(name: str, saved: object, actual: torch.dtype) -> Error:
    problem = f"{name} must be {saved}, as when the model was saved, but is {actual}"
    return Error(Code.INVALID_INPUT, f"{problem}. Convert it, or save the model with that dtype.")


def check_dtype(tensor: torch.Tensor, dtype: torch.dtype, name: str) -> None:
    if tensor.dtype != dtype:
        raise _wrong_dtype(name, dtype, tensor.dtype)


def check_kind(tensor: torch.Tensor, dtype: torch.dtype, name: str) -> None:
    """PyTorch's own functions tell the kinds of dtype apart, where no trace can see it."""
    if dtype.is_floating_point or dtype.is_complex:
        # These do not fix the exact dtype if the module is traced again.
        fits = tensor.is_complex() if dtype.is_complex else tensor.is_floating_point()
    else:
        is_integral = not (tensor.is_floating_point() or tensor.is_complex())
        fits = is_integral and (tensor.dtype == torch.bool) == (dtype == torch.bool)
    if not fits:
        raise _wrong_dtype(name, f"of the same kind as {dtype}", tensor.dtype)


def wrong_shape(path: str, tensor: torch.Tensor, *sizes: int | None) -> Error:
    traced = ", ".join("?" if size is None else str(size) for size in sizes)
    problem = f"the code of {repr(path) if path else 'the model'} read a tensor's shape"
    found = f"its graph has [{traced}] where the tensor now has {list(tensor.shape)}"
    remedy = f"Replace that module too, or {_WITH_SOURCE}"
    return Error(Code.UNSUPPORTED, f"{problem}, and {found}. {remedy}")


def checked_weight(
    weight: Any, shape: tuple[int, ...] | None, dtype: torch.dtype | None, path: str
) -> Any:
    if not isinstance(weight, torch.Tensor) or (shape is not None and weight.shape != shape):
        problem = f"{path!r} is no longer a tensor of shape {list(shape or ())}, as the graph needs"
        raise Error(Code.UNSUPPORTED, f"{problem}. To change the model, load it with into=.")
    if dtype is not None:
        check_dtype(weight, dtype, path)
    return weight


def checked_number(number: Any, path: str) -> Any:
    if not isinstance(number, int | float):
        raise _changed(path)
    return number


def checked_child(child: Any, path: str) -> Any:
    if not callable(child):
        raise _changed(path)
    return child


def stored_forward(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The `forward` of each loaded module that has no class of its own."""
    return module._gconv.program.call(module._gconv.path, module, args, kwargs)


def _unbound(value: Any) -> Any:
    """Dynamo may get `getattr(value, "__func__", value)` wrong."""
    return value.__func__ if isinstance(value, types.MethodType) else value


def _can_be_bypassed(module: nn.Module) -> bool:
    """An exporter is shown every call, so that what it records has the same tree."""
    return nn_internals.calls_only_forward(module) and not torch.compiler.is_exporting()


def has_graph(module: Any, program: object, path: str, flags: Flags) -> bool:
    """Whether calling the module would just run the graph that its caller has for it."""
    return (
        _unbound(getattr(module, "forward", None)) is stored_forward
        and module._gconv.program is program
        and module._gconv.path == path
        and _can_be_bypassed(module)
        and flags_hold(module, flags)
    )


def is_sequential_of(module: Any, names: list[str]) -> bool:
    """Whether calling the module would just call children of these names, in turn."""
    return (
        type(module) is nn.Sequential
        and _unbound(module.forward) is nn.Sequential.forward
        and list(nn_internals.children(module)) == names
        and not (nn_internals.has_call_hooks(module) or nn_internals.has_global_hooks())
    )


def flags_hold(module: nn.Module, flags: Flags) -> bool:
    for names, flag in flags:  # noqa: SIM110 (a loop is faster)
        if getattr(follow(module, names), "training", None) != flag:
            return False
    return True


def check_flags(module: nn.Module, flags: Flags, path: str) -> None:
    for names, flag in flags:
        if not flags_hold(module, [(names, flag)]):
            raise wrong_mode(".".join((*route(path), *names)), flag)


def wrong_mode(path: str, traced: bool) -> Error:
    saved, wanted = ("train", "eval") if traced else ("eval", "train")
    place = f" of {path!r}" if path else ""
    problem = f"the graph{place} was captured in {saved} mode, and would differ in {wanted} mode"
    remedy = f"Save the model with the modes that it is to run in, or {_WITH_SOURCE}"
    return Error(Code.UNSUPPORTED, f"{problem}. {remedy}")


def member(module: Any, name: str) -> Any:
    """What the original's code would get for this name, as far as a graph can depend on it."""
    value: Any = getattr(module, name, ir.ABSENT)
    if not isinstance(module, nn.Module):
        return None
    if name in (module_calls.CLASS, module_calls.INLINED, ir.FORWARD):
        forward = _unbound(module.forward)
        is_loaded = forward is stored_forward
        info: Any = getattr(module, "_gconv", None)
        origin = (info.program, info.path) if is_loaded else type(module)
        if name == module_calls.CLASS:
            return origin
        return forward, is_loaded and origin, nn_internals.has_call_hooks(module)
    if isinstance(value, types.MethodType) and isinstance(module, nn_internals.Movable):
        return vars(module).get(name)  # A copy of a loaded module may have a class of its own.
    if name in nn_internals.TABLES:
        return list(value)
    if isinstance(value, nn.Module):
        return nn.Module
    # A parameter that was None is loaded as a plain attribute, which would hide a new one.
    value = getattr(module, nn_internals.PARAMETERS).get(name) if value is None else value
    return value.shape if torch.is_tensor(value) else _unbound(value)


def check_members(owner: nn.Module, members: Sequence[Member]) -> None:
    """Find the changes that `__setattr__` did not refuse, such as those made in place."""
    for names, name, path, saved in members:
        now = member(follow(owner, names), name)
        if now is not saved and not _is_as_traced(name, now, saved):
            raise _changed(path)


def check_ties(owner: nn.Module, ties: Sequence[Sequence[Route]]) -> None:
    for routes in ties:
        follow_all(owner, routes)


def check_no_global_hooks() -> None:
    if nn_internals.has_global_hooks() and nn_internals.global_hooks():
        problem = "a global module hook would not run for the modules inside the graph"
        raise Error(Code.UNSUPPORTED, f"{problem}. Remove it, or {_WITH_SOURCE}")


def _is_as_traced(name: str, now: Any, saved: Any) -> bool:
    if name in (nn_internals.PARAMETERS, nn_internals.BUFFERS) and now is not None:
        return all(key in saved for key in now)  # A parametrisation takes its tensor out.
    if name == nn_internals.CHILDREN and now is not None:
        return bool([key for key in now if key != "parametrizations"] == saved or now == saved)
    return plain_data.same(now, saved, operator.is_)


def _changed(path: str) -> Error:
    problem = f"{path!r} has changed, but the graph was traced with what it held"
    return Error(Code.UNSUPPORTED, f"{problem}. Put that back, or {_WITH_SOURCE}")
