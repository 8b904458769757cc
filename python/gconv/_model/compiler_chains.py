"""A compiler function, however it is wrapped, as a chain of names and plain data.

A link is named after a backend of torch's registry, after one of the wrappers below, or as
"module:qualified.name". In a link's state, NEXT stands for the rest of the chain, and any other
compiler is a chain of its own, held as an object whose keys are its links' names.
"""

import copyreg
import functools
import importlib
import inspect
import sys
from collections.abc import Collection
from typing import Any

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._model import inductor_options
from gconv._storage import plain_data, tensor_codec
from gconv._torch import backends

NEXT = ir.Symbol("next")

_PARTIAL, _METHOD = "functools.partial", "bound method"
_AOT_AUTOGRAD, _BOXED = "aot_autograd", "make_boxed_compiler"
_REMEDY = (
    "Define the compiler at the top level of a module, and give it its settings with "
    "functools.partial or as an object whose __getstate__ returns plain data."
)


def describe(compiler: object) -> list[ir.Wrapper]:
    try:
        return _describe(compiler)
    except RecursionError:
        raise Error(Code.UNSUPPORTED, f"the compiler holds itself. {_REMEDY}") from None


def _describe(compiler: Any) -> list[ir.Wrapper]:
    if (inner := backends.recorded_backend(compiler)) is not None:
        return _describe(registered(inner) if isinstance(inner, str) else inner)
    if name := backends.backend_name(compiler):
        return [ir.Wrapper(name)]
    if (options := backends.inductor_options(compiler)) is not None:
        return _describe(
            functools.partial(backends.find_backend("inductor"), config_patches=options)
        )
    if (arguments := backends.aot_autograd_arguments(compiler)) is not None:
        return _link(_AOT_AUTOGRAD, arguments)
    if (inner := backends.boxed_compiler_inside(compiler)) and not _is_global(compiler):
        return [ir.Wrapper(_BOXED), *_describe(inner)]
    if type(compiler) is functools.partial:
        return _link(_PARTIAL, _partial_state(compiler))
    if inspect.ismethod(compiler):
        chain = _describe(compiler.__self__)
        return [ir.Wrapper(_METHOD, compiler.__name__), *chain]
    if inspect.isroutine(compiler) or inspect.isclass(compiler):
        return [ir.Wrapper(_global_name(compiler))]
    name = _global_name(type(compiler))
    recipe: list[Any] = [*compiler.__reduce_ex__(2), None, None]
    make, arguments, state, *rest = recipe
    if make is not vars(copyreg)["__newobj__"] or arguments != (type(compiler),) or any(rest):
        raise Error(Code.UNSUPPORTED, f"{name} is pickled by code of its own. {_REMEDY}")
    return _link(name, {"state": state})


def _partial_state(function: Any) -> dict[str, Any]:
    """Python merges a partial of a partial only if the inner one has no attributes."""
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    while type(function) is functools.partial:
        args, keywords = (*function.args, *args), {**function.keywords, **keywords}
        function = function.func
    return {"args": args, "keywords": keywords, "func": function}


def _is_global(value: Any) -> bool:
    return _find(sys.modules.get(value.__module__), value.__qualname__) is value


def _global_name(value: Any) -> str:
    name = f"{value.__module__}:{value.__qualname__}"
    if not _is_global(value):
        problem = "is a lambda, a closure or otherwise not to be found by its name"
        raise Error(Code.UNSUPPORTED, f"the compiler {name} {problem}. {_REMEDY}")
    return name


def _find(module: object, qualified_name: str) -> Any:
    return functools.reduce(lambda at, n: getattr(at, n, None), qualified_name.split("."), module)


def _link(name: str, state: dict[str, Any]) -> list[ir.Wrapper]:
    """Return a link with this state, followed by the chain of the first compiler in the state."""
    inner: list[object] = []

    def encode(value: object) -> ir.Datum:
        if not callable(value):
            return tensor_codec.encode_constant(value)
        inner[:] = inner or [value]
        if value is inner[0]:
            return NEXT
        chain = _describe(value)
        states, names = [link.state for link in chain], [link.name for link in chain]
        return ir.Collection(ir.CollectionKind.OBJECT, states, names, "compiler")

    try:
        link = ir.Wrapper(name, plain_data.encode(state, encode))
    except plain_data.NotPlainError as error:
        message = f"the state of the compiler {name} holds {error}, which is not plain data."
        raise Error(Code.UNSUPPORTED, f"{message} {_REMEDY}") from None
    return [link, *(_describe(inner[0]) if inner else ())]


def rebuild(chain: list[ir.Wrapper], allow: Collection[str]) -> Any:
    compiler = None
    for link in reversed(chain):
        try:
            compiler = _rebuild(link, compiler, allow)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            message = f"the compiler {link.name!r} cannot be rebuilt: {error!r}"
            raise Error(Code.BAD_FILE, message) from error
    return compiler


def _rebuild(link: ir.Wrapper, inner: Any, allow: Collection[str]) -> Any:
    def decode(datum: ir.Datum) -> Any:
        if isinstance(datum, ir.Collection):
            pairs = zip(datum.keys, datum.items, strict=True)
            return rebuild([ir.Wrapper(*pair) for pair in pairs], allow)
        return inner if datum == NEXT else tensor_codec.decode_constant(datum)

    state = plain_data.decode(link.state, decode)
    if link.name == _PARTIAL:
        if backends.backend_name(state["func"]) == "inductor":
            inductor_options.check_arguments(state["args"], state["keywords"])
        elif isinstance(state["func"], functools.partial):
            raise ValueError("a partial is never directly inside another")
        return functools.partial(state["func"], *state["args"], **state["keywords"])
    if link.name == _AOT_AUTOGRAD:
        return backends.aot_autograd(state)
    if link.name == _BOXED:
        return backends.make_boxed_compiler(inner)
    if link.name == _METHOD:
        method = getattr(inner, state)
        if not inspect.ismethod(method):
            raise ValueError(f"{state!r} is not a method")
        return method
    if ":" not in link.name:
        return registered(link.name)
    found = _resolve(link.name, allow)
    return found if state is None else _instantiate(found, state["state"])


def registered(name: str) -> Any:
    compiler = backends.find_backend(name)
    if compiler is None:
        remedy = "Register it first, or load with backend= or compile=False."
        raise Error(Code.UNSUPPORTED, f"torch has no backend named {name!r}. {remedy}")
    return compiler


def _resolve(name: str, allow: Collection[str]) -> Any:
    module, _, qualified_name = name.partition(":")
    if module not in allow:
        remedy = f"If you trust it, load with allow=[{module!r}]; or use backend= or compile=False."
        raise Error(Code.UNSUPPORTED, f"the compiler {name!r} is not a torch backend. {remedy}")
    try:
        found = _find(importlib.import_module(module), qualified_name)
    except ImportError as error:
        raise Error(Code.UNSUPPORTED, f"the compiler {name!r} is missing: {error}") from error
    # What the module merely imports was not allowed.
    if getattr(found, "__module__", None) != module:
        raise Error(Code.UNSUPPORTED, f"{module} does not define the compiler {qualified_name!r}")
    return found


def _instantiate(kind: Any, state: Any) -> Any:
    """Make an object from its class and its state, as pickle does."""
    instance = kind.__new__(kind)
    if state is not None and hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    elif state is not None:
        members, slots = state if isinstance(state, tuple) else (state, None)
        for name, value in {**(members or {}), **(slots or {})}.items():
            object.__setattr__(instance, name, value)
    return instance
