"""Reaches into torch's tracer while it runs, and intercepts what the traced model calls."""

import contextlib
import contextvars
import functools
import inspect
import itertools
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from gconv._torch import autograd

# The modules that do the tracing, as opposed to those that a model is made of.
_TRACING_MODULES = re.compile(
    r"torch\.(_(?!tensor$)|amp|export|fx|library|overrides|utils\._(?!contextlib))"
    r"|gconv\.(_capture\.(assumptions|backward|call_recorder|other_device|tracing)"
    r"|_torch\.(autograd|interception))$"
)
# Those that stand between a handler and the code that asked. Two are for deprecated functions.
_FORWARDERS = re.compile(r"gconv\._(capture|torch)|typing_extensions|(_py_)?warnings")

FakeTensor = torch._subclasses.FakeTensor
_is_handling = contextvars.ContextVar("is_handling", default=False)


def _tracer() -> Any:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return getattr(get_proxy_mode(), "tracer", None)


def _called_by_model() -> bool:
    """Whether the model that is being traced, rather than the tracer, called our caller."""
    name = sys._getframe(2).f_globals.get("__name__", "")
    return not (_TRACING_MODULES.match(name) or _is_handling.get()) and _tracer() is not None


def callers() -> Iterator[tuple[str, types.CodeType]]:
    """From a handler, yield the package and code of each of the model's frames, going outward."""
    frame: Any = sys._getframe(1)
    while frame and (name := frame.f_globals.get("__name__", "")) != "gconv._capture.arguments":
        if not (_FORWARDERS.match(name) or frame.f_code.co_name == "is_compiling"):
            yield name.partition(".")[0], frame.f_code
        frame = frame.f_back


def called_by_torch() -> bool:
    return next(callers())[0] == "torch"


def traced_nodes() -> list[torch.fx.Node]:
    return list(_tracer().graph.nodes)


def last_node() -> torch.fx.Node:
    node: torch.fx.Node = next(iter(reversed(_tracer().graph.nodes)), _tracer().graph._root)
    return node


def nodes_after(node: torch.fx.Node) -> list[torch.fx.Node]:
    later = itertools.takewhile(lambda each: each is not node, reversed(_tracer().graph.nodes))
    return list(later)[::-1]


def calling_frame(*, skip_torch: bool = False) -> types.FrameType:
    """From a handler, return the frame that made the intercepted use, or the model's around it."""
    frame: Any = sys._getframe(1)
    skipped = ("gconv._capture.", "gconv._torch.", *(["gconv.", "torch."] if skip_torch else []))
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(skipped):
        frame = frame.f_back
    found: types.FrameType = frame
    return found


def module_calls_intercepted(handler: Callable[..., Any]) -> AbstractContextManager[None]:
    """The handler is outside the module's hooks."""
    return intercepted(nn.Module, {"_call_impl": handler})


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """What a handler looks up in the block does not count as the model's own reads."""
    token = _is_handling.set(True)
    try:
        yield
    finally:
        _is_handling.reset(token)


def nodes_of(values: Iterable[Any]) -> list[torch.fx.Node]:
    """Return the node that now stands for each traced tensor among the values."""
    from torch.fx.experimental.proxy_tensor import get_proxy_slot

    slots = (get_proxy_slot(v, _tracer(), None) for v in values if torch.is_tensor(v))
    return [slot.proxy.node for slot in slots if slot is not None]


def split_from_operand(tensor: torch.Tensor, operand: torch.fx.Node) -> torch.Tensor:
    """After an operator returned its operand as it was, give its result a tensor of its own.

    The tracer would take every later use of the operand for one of the result.
    """
    from torch.fx.experimental import proxy_tensor

    tracer = _tracer()
    slot = proxy_tensor.get_proxy_slot(tensor, tracer)
    with proxy_tensor.disable_proxy_modes_tracing(), torch._C.DisableTorchFunction():
        result: torch.Tensor = torch.ops.aten.alias.default(tensor)
    tracer.tensor_tracker[result] = slot
    tracer.tensor_tracker[tensor] = replace(slot, proxy=torch.fx.Proxy(operand, tracer))
    return result


def operators_refused() -> AbstractContextManager[Any]:
    """In the block, each operator raises before it runs, so that no tensor's elements change."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Refusal(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            raise NotImplementedError(func)

    return Refusal()


def copy_untraced(tensor: torch.Tensor) -> torch.Tensor:
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return tensor.detach().clone()


def substitute(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Have the tracer take each later use of `tensor` for one of `other`."""
    slots = _tracer().tensor_tracker
    slots[tensor] = slots[other]


@contextlib.contextmanager
def _overridden(owner: Any, members: Mapping[str, Any]) -> Iterator[None]:
    """Give a class other members, except while Dynamo traces a higher-order operator's body."""
    from torch._dynamo import convert_frame

    usual, own = convert_frame._compile, {name: vars(owner).get(name) for name in members}

    def assign(values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if value is not None:
                setattr(owner, name, value)
            elif name in vars(owner):
                delattr(owner, name)

    def compile_unpatched(*args: Any, **kwargs: Any) -> Any:
        now = {name: vars(owner).get(name) for name in members}
        assign(own)
        try:
            return usual(*args, **kwargs)
        finally:
            assign(now)

    assign(members)
    try:
        with patch.object(convert_frame, "_compile", compile_unpatched):
            yield
    finally:
        assign(own)


def intercepted(
    owner: Any, handlers: Mapping[str, Callable[..., Any]]
) -> AbstractContextManager[None]:
    """Hand the model's uses of these members of a class, or of a Python module, to their handlers.

    A handler is given a function that does what was asked, and then the arguments. A
    TorchFunctionMode would miss the uses inside torch.nn.functional.
    """

    def replacement(name: str) -> Any:
        member, handler = inspect.getattr_static(owner, name), handlers[name]
        usual = member if callable(member) else member.__get__

        @functools.wraps(usual)
        def use(*args: Any, **kwargs: Any) -> Any:
            if not _called_by_model():
                return usual(*args, **kwargs)
            return handler(lambda: usual(*args, **kwargs), *args, **kwargs)

        return use if callable(member) else property(use, member.__set__)

    return _overridden(owner, {name: replacement(name) for name in handlers})


def autograd_functions_intercepted(handler: Callable[..., Any]) -> AbstractContextManager[None]:
    """Have each Function's `apply` call the handler in place of its `forward`.

    `apply` itself is C++, which a model may have looked up long ago. It looks up the class of the
    Function's context, and then its `forward`.
    """
    applied: set[type] = set()

    def look_up(function: type, name: str) -> Any:
        member = type.__getattribute__(function, name)
        if name == "_backward_cls" and function is not autograd.StandIn and _tracer() is not None:
            applied.add(function)
        if name != "forward" or function not in applied:
            return member
        applied.remove(function)

        def forward(*args: Any, **kwargs: Any) -> Any:
            operands = args if autograd.has_setup_context(function) else args[1:]
            return handler(lambda: member(*args, **kwargs), function, *operands, **kwargs)

        return forward

    return _overridden(torch.autograd.function.FunctionMeta, {"__getattribute__": look_up})


@contextlib.contextmanager
def compiling_answered(answer: Callable[[], bool]) -> Iterator[None]:
    """Answer the model's calls of `is_compiling` and `is_exporting`, however it imported them."""

    def ask() -> bool:
        is_model = _tracer() is not None and next(callers())[0] not in ("torch", "gconv")
        return not is_model or answer()

    def is_compiling(usual: Any = None, ask: Any = None) -> Any:
        return usual() and ask()  # This runs with the globals of torch.compiler.

    with contextlib.ExitStack() as stack:
        for name in ("is_compiling", "is_exporting"):
            function = getattr(torch.compiler, name)
            usual = types.FunctionType(function.__code__, function.__globals__)
            stack.enter_context(patch.object(function, "__defaults__", (usual, ask)))
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = is_compiling.__code__
        yield


def module_reads_reported(report: Callable[[Any, str], None]) -> AbstractContextManager[None]:
    """Report each name that the model looks up in a module, with the module's `__dict__`."""

    def look_up(module: nn.Module, name: str) -> Any:
        if not name.startswith("__") and _called_by_model():
            report(object.__getattribute__(module, "__dict__"), name)
        return object.__getattribute__(module, name)

    _hide_from_dynamo(look_up)
    return _overridden(nn.Module, {"__getattribute__": look_up})


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Around a higher-order operator, torch 2.10 would try to compile it and what it calls."""
    from torch._dynamo import eval_frame
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    skip = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    eval_frame.set_code_exec_strategy(function.__code__, skip)
