"""Backend identity: how each module was compiled, into the IR's settings and back."""

import dataclasses
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._model import compiler_chains, inductor_options
from gconv._storage import plain_data, tensor_codec
from gconv._torch import backends, wrappers

# Every torch has these, so a load need not wait seconds for its compiler's registry to say so.
_BUILT_IN = ("inductor", "eager", "aot_eager", "cudagraphs")


def describe(path: str, compilation: wrappers.Compilation) -> ir.CompileSettings:
    try:
        options = plain_data.encode(compilation.options, tensor_codec.encode_constant)
    except plain_data.NotPlainError as error:
        message = f"the compile options hold {error}. Only plain data can be stored: remove it."
        raise Error(Code.UNSUPPORTED, message) from None
    if compilation.compiler is None:
        return ir.CompileSettings(path, options=options, disabled=True)
    chain = compiler_chains.describe(compilation.compiler)
    return ir.CompileSettings(
        path,
        backend=chain[-1].name,
        mode=compilation.mode,
        options=options,
        fullgraph=compilation.fullgraph,
        dynamic=compilation.dynamic,
        chain=[*(ir.Wrapper(plain_data.type_name(kind)) for kind in compilation.wrappers), *chain],
    )


@dataclass(frozen=True)
class Compiler:
    """A decorator that compiles as the settings say. Without a backend, it disables compiling."""

    backend: str | Callable[..., Any] | None = None
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __call__(self, function: Callable[..., Any]) -> Any:
        if self.backend is None:
            return torch.compiler.disable(function, **self.arguments)  # type: ignore[no-untyped-call]
        try:
            return torch.compile(function, backend=self.backend, **self.arguments)
        except RuntimeError as error:
            message = f"torch.compile refuses the settings: {str(error)[:200]}"
            raise Error(Code.UNSUPPORTED, message) from error


class LazyCompilation:
    """Functions that are to be replaced, in their namespace, by their compiled forms.

    Calling torch.compile takes seconds to import the compiler, so it waits for the first call.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._lock = threading.Lock()
        self.compilers: dict[str, Compiler] = {}  # By the function's name.

    def apply(self) -> None:
        # Inside another torch.compile, the functions would be inlined anyway.
        if torch.compiler.is_compiling() or not self.compilers:
            return
        with self._lock:
            for name, wrap in self.compilers.items():
                self._namespace[name] = backends.noticing_hooks(wrap(self._namespace[name]))
            self.compilers = {}


def resolve(
    saved: list[ir.CompileSettings],
    override: str | Callable[..., Any] | None,
    allow: Collection[str],
) -> dict[str, Compiler]:
    """Return the compiler of each module that has one, by its path."""
    if isinstance(override, str) and override not in _BUILT_IN:
        compiler_chains.registered(override)
    compilers = {settings.module_path: _resolve(settings, override, allow) for settings in saved}
    if override is not None and all(settings.disabled for settings in saved):
        compilers[""] = Compiler(override)
    return compilers


def _resolve(
    settings: ir.CompileSettings, override: str | Callable[..., Any] | None, allow: Collection[str]
) -> Compiler:
    options = plain_data.decode(settings.options, tensor_codec.decode_constant)
    if not isinstance(options, dict | None):
        raise Error(Code.BAD_FILE, "the compile options are not a dict")
    if settings.disabled:
        return Compiler(None, {"recursive": bool((options or {}).get("recursive", True))})
    arguments: dict[str, Any] = {"fullgraph": settings.fullgraph, "dynamic": settings.dynamic}
    if override is not None:
        # A mode and options mean something only to the backend that they were meant for.
        return Compiler(override, arguments)
    backend = _backend(_own_chain(settings), allow)
    if backend == "inductor":
        inductor_options.check_options(options)
    return Compiler(backend, {**arguments, "mode": settings.mode or None, "options": options})


def _own_chain(settings: ir.CompileSettings) -> list[ir.Wrapper]:
    """The chain without torch.compile's own wrappers, which that puts back."""
    chain = [link for link in settings.chain if ":" in link.name or link.name[:6] != "torch."]
    return chain or [ir.Wrapper(settings.backend)]


def is_plain_inductor(settings: ir.CompileSettings) -> bool:
    return [link.name for link in _own_chain(settings)] == ["inductor"]


def _backend(chain: list[ir.Wrapper], allow: Collection[str]) -> str | Callable[..., Any]:
    """Return the compiler, by name if it has one in torch's registry."""
    if len(chain) == 1 and chain[0].name in _BUILT_IN:
        return chain[0].name
    compiler = compiler_chains.rebuild(chain, allow)
    return backends.backend_name(compiler) or compiler
