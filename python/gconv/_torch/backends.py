"""torch.compile's registry of backends, and the adapters that it puts around one."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch


def find_backend(name: str) -> Any:
    """Return the compiler that torch's registry has under this name, or None."""
    from torch._dynamo.backends.registry import lookup_backend

    return lookup_backend(name) if name in torch.compiler.list_backends(()) else None


def backend_name(compiler: object) -> str | None:
    from torch._dynamo.backends.registry import _COMPILER_FNS

    return next((name for name, known in _COMPILER_FNS.items() if known is compiler), None)


def recorded_backend(compiler: object) -> Any:
    """Return the backend inside a `gconv.Recorder`, or None for any other compiler."""
    inner_backend = getattr(type(compiler), "_gconv_inner_backend", None)
    return inner_backend(compiler) if inner_backend else None


def inductor_options(compiler: Any) -> dict[str, Any] | None:
    """Return the options of torch's wrapper around Inductor, or None for any other compiler."""
    return compiler.config if type(compiler) is torch._TorchCompileInductorWrapper else None


def aot_autograd_arguments(compiler: object) -> dict[str, Any] | None:
    """Return what `aot_autograd` was called with, or None for any other compiler."""
    from torch._dynamo.backends.common import AotAutograd

    if type(compiler) is not AotAutograd:
        return None
    arguments = {"fw_compiler": None, **compiler.kwargs}
    # Its first call puts the backward compiler in a closure.
    while "<locals>._wrapped_bw_compiler" in getattr(
        arguments.get("bw_compiler"), "__qualname__", ""
    ):
        closure = inspect.getclosurevars(arguments["bw_compiler"])
        arguments["bw_compiler"] = closure.nonlocals["bw_compiler_fn"]
    return arguments


def boxed_compiler_inside(compiler: object) -> Any:
    """Return what `make_boxed_compiler` was called with, or None for any other compiler."""
    code = make_boxed_compiler(boxed_compiler_inside).__code__
    return compiler.__wrapped__ if getattr(compiler, "__code__", None) is code else None


def make_boxed_compiler(compiler: Any) -> Any:
    from torch._functorch._aot_autograd import utils

    return utils.make_boxed_compiler(compiler)


def aot_autograd(arguments: dict[str, Any]) -> Any:
    from torch._dynamo.backends import common

    return common.aot_autograd(**arguments)


def bind_backend(backend: Any, mode: str | None = None, options: Any = None) -> Any:
    """Return a compiler that takes a graph and its inputs, as torch.compile would make it."""
    if backend == "inductor":
        return torch._TorchCompileInductorWrapper(mode, options, None)
    return torch._TorchCompileWrapper(backend, mode, options, None)


def requests_to_dynamo() -> tuple[type[Exception], ...]:
    """What a backend raises to have Dynamo trace again, break the graph or skip the frame."""
    from torch._dynamo import exc

    return exc.RestartAnalysis, exc.SkipFrame, *exc.exceptions_allowed_to_be_fallback


@contextlib.contextmanager
def outside_compilation() -> Iterator[None]:
    """Keep an export that a backend makes from sharing Dynamo's symbols and guards."""
    with torch._guards.tracing(None), torch._guards.compile_context(None):
        yield


def noticing_hooks(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """By default, Dynamo does not compile again when a module gets its first hook."""

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return compiled(*args)
        with torch._dynamo.config.patch(skip_nnmodule_hook_guards=False):
            return compiled(*args)

    return call


def run_while_compiling(function: Callable[..., None]) -> Callable[..., None]:
    """Have Dynamo call it as it traces. torch's own decorator would import the whole compiler."""
    function._dynamo_marked_constant = True
    return function
