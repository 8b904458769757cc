"""The wrappers that torch.compile puts around modules and functions, and their settings."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gconv._torch.backends import bind_backend, find_backend, recorded_backend
from gconv._torch.nn_internals import hooks

# What torch.compile's wrapper calls the module in it, and so adds to the names in a state dict.
_COMPILED_CHILD = "_orig_mod"


def unwrap(module: nn.Module) -> nn.Module:
    """Take off the wrappers that torch.compile and torch.compiler.disable put around a module."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    while frames and isinstance(module, frames.OptimizedModule):
        module = module._orig_mod
    return module


def uncompiled_path(path: str) -> str:
    """Drop from a dotted name what torch.compile's wrappers add."""
    return ".".join(name for name in path.split(".") if name != _COMPILED_CHILD)


def customises_call(module: nn.Module) -> bool:
    """Whether it has hooks, or a `forward` that neither its class nor torch.compile gave it."""
    forward = vars(module).get("forward")
    compiles_own = getattr(forward, "__self__", None) is module or _is_dynamo_code(forward)
    return bool(hooks(module)) or not (forward is None or compiles_own)


def strip_compile_wrappers(module: nn.Module) -> nn.Module:
    """As `unwrap`, but stop at a wrapper that does more than compile."""
    while unwrap(module) is not module and not customises_call(module):
        module = module.get_submodule(_COMPILED_CHILD)
    return module


def remove_compilation(module: nn.Module) -> None:
    """Undo `module.compile()`, and take the wrappers that only compile off its children."""
    vars(module).pop("_compiled_call_impl", None)
    for name, child in module._modules.items():
        module._modules[name] = None if child is None else strip_compile_wrappers(child)


def wrap_call(module: nn.Module, wrap: Callable[[Any], Any]) -> None:
    """Do as `module.compile()` does, with any decorator, and for torch's own layers too."""
    from torch._dynamo import external_utils, trace_rules

    skipped = trace_rules.check(module.forward)
    call = external_utils.wrap_inline(module._call_impl) if skipped else module._call_impl
    module._compiled_call_impl = wrap(call)


@dataclass
class Compilation:
    """How something was given to torch.compile. Without a compiler, it was disabled."""

    compiler: Any = None
    wrappers: list[type] = field(default_factory=list)  # torch's own, outermost first.
    mode: str = ""
    options: dict[str, Any] | None = None
    fullgraph: bool = False
    dynamic: bool | None = None
    unrecorded: list[str] = field(default_factory=list)  # Other arguments that were given.


def original_function(function: Any) -> Any:
    """Take off what torch's compiler has put around a function, but no decorator of the user's."""
    while _is_dynamo_wrapper(function):
        function = function._torchdynamo_orig_callable
    return inspect.unwrap(function, stop=lambda wrapper: not _is_dynamo_code(wrapper))


def _is_dynamo_code(function: Any) -> bool:
    return "_dynamo" in getattr(getattr(function, "__code__", None), "co_filename", "")


def _is_dynamo_wrapper(function: Any) -> bool:
    # functools.wraps copies the attributes, so only the code tells a wrapper from its wrapper.
    return _is_dynamo_code(function) and hasattr(function, "_torchdynamo_orig_callable")


def compilation_of(target: Any) -> Compilation | None:
    """Return the outermost compilation of a module or a function, if it has one."""
    if isinstance(target, nn.Module):
        if unwrap(target) is not target:
            return _read_context(target.dynamo_ctx)
        return compilation_of(target._compiled_call_impl) or compilation_of(target.forward)
    if not _is_dynamo_wrapper(target):
        return None
    if getattr(target, "_torchdynamo_disable", False):
        recursive = getattr(target, "_torchdynamo_disable_recursive", True)
        return Compilation(options=None if recursive else {"recursive": False})
    return _read_context(inspect.getclosurevars(target).nonlocals["self"])


def _read_context(context: Any) -> Compilation:
    from torch._dynamo import convert_frame
    from torch._dynamo.repro.after_dynamo import WrapBackendDebug

    if not context.callback:
        return Compilation()
    layers = (
        convert_frame.CatchErrorsWrapper,
        convert_frame.ConvertFrame,
        convert_frame.ConvertFrameAssert,
        WrapBackendDebug,
    )
    found, compiler = Compilation(dynamic=context._dynamic), context.callback
    others = {
        "guard_filter_fn": getattr(getattr(compiler, "hooks", None), "guard_filter_fn", None),
        "recompile_limit": getattr(compiler._torchdynamo_orig_backend, "_recompile_limit", None),
        "shapes_spec": getattr(context, "_shapes_spec", None),
    }
    found.unrecorded = [name for name, value in others.items() if value is not None]
    while isinstance(compiler, layers):
        found.wrappers.append(type(compiler))
        compiler = compiler._torchdynamo_orig_backend
    # The context's own flags do not survive pickling.
    found.fullgraph = found.wrappers[1] is convert_frame.ConvertFrameAssert
    while (inner := recorded_backend(getattr(compiler, "compiler_fn", None))) is not None:
        dynamic = compiler.dynamic
        compiler = bind_backend(inner, **compiler.kwargs)
        compiler.dynamic = dynamic
    found.compiler = compiler
    if type(compiler) is torch._TorchCompileWrapper:
        found.compiler = compiler.compiler_fn
        found.mode, found.options = compiler.kwargs.get("mode", ""), compiler.kwargs.get("options")
    elif type(compiler) is torch._TorchCompileInductorWrapper:
        found.compiler = find_backend("inductor")
        found.mode = _inductor_mode(compiler)
        found.options = None if found.mode else compiler.config or None
    else:
        return found
    found.wrappers.append(type(compiler))
    found.dynamic = compiler.dynamic
    return found


def _inductor_mode(wrapper: Any) -> str:
    """Recover the mode from its options, which are all that torch's wrapper keeps of it."""
    from torch._inductor import list_mode_options

    modes = list_mode_options(dynamic=wrapper.dynamic).items()
    return next((mode for mode, options in modes if options and options == wrapper.config), "")
