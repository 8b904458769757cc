"""What `forward` may call besides PyTorch.

gconv copies the top-level definitions that a model needs out of the files in this folder, and
leaves out their imports. torch.compile must be able to trace all that is here.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

import collections
import functools
import importlib
import math
import struct
from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten


class UnfitCallError(ValueError):
    """A graph has refused a call before it ran any operator."""


def require(holds: object, condition: str = "the sizes pass its guards") -> None:
    if not holds:
        raise UnfitCallError(f"this graph holds only if {condition}")


def expect_constant(given: Any, constant: Any) -> None:
    """An argument that is no tensor is part of the graph."""
    if not is_same(given, constant):
        raise UnfitCallError(f"this graph holds only for the argument {constant!r}, not {given!r}")


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(is_same(x, y) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict) and isinstance(b, dict):
        return len(a) == len(b) and all(key in a and is_same(a[key], b[key]) for key in b)
    if isinstance(a, torch.Tensor):
        return a is b
    if type(a) is not type(b):
        return False
    return a == b or (isinstance(b, float) and math.isnan(a) and math.isnan(b))


def expect_length(given: Any, length: int) -> None:
    if len(given) != length:
        raise UnfitCallError(f"this graph holds only for {length} items, not {len(given)}")


def accept_keywords(forward: Callable[..., Any], names: dict[str, str]) -> Callable[..., Any]:
    """Let a call use the parameters' own names, where the code had to choose others."""

    @functools.wraps(forward)
    def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return forward(module, *arguments, **{names.get(k, k): v for k, v in keywords.items()})

    return call


def first_fitting(model: type, name: str, count: int) -> Any:
    """Return a method that calls the first of its variants which takes the arguments."""
    names = [name, *(f"{name}_variant_{number}" for number in range(2, count + 1))]
    variants = [getattr(model, each) for each in names if hasattr(model, each)]

    def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
        for variant in variants[:-1]:
            try:
                return variant(module, *arguments, **keywords)
            except UnfitCallError:
                continue
        return variants[-1](module, *arguments, **keywords)

    return functools.wraps(variants[0])(call) if variants else None


def by_mode(model: type, name: str, *, training: bool) -> Any:
    """Return a method that calls its variant for this mode, when the module is in that mode."""
    usual: Any = getattr(model, name, None)
    other = getattr(model, f"{name}_in_{'train' if training else 'eval'}_mode", usual)

    @functools.wraps(usual)
    def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return (other if module.training == training else usual)(module, *arguments, **keywords)

    return call


def run_cond(predicate: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """torch.cond, which on its own would compile its branches even in an eager call."""
    if torch.compiler.is_compiling():
        return torch.cond(predicate, then, otherwise, ())
    return then() if predicate else otherwise()


def run_while_loop(condition: Callable[..., Any], body: Callable[..., Any], carried: Any) -> Any:
    if torch.compiler.is_compiling():
        return torch._higher_order_ops.while_loop(condition, body, carried)
    while condition(*carried):
        carried = body(*carried)
    return carried


def run_flex_attention(*arguments: Any) -> Any:
    """The operator, given lists for its tuples and functions that return a tuple of one."""
    if not torch.compiler.is_compiling():
        importlib.import_module("torch._higher_order_ops.flex_attention")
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


def sole_result(result: Any) -> Any:
    """The one result of an operator that may return it in a list."""
    return result[0] if isinstance(result, list | tuple) else result


def refused_operator(domain: str, name: str, overload: str) -> Callable[..., Any]:
    raise NotImplementedError(f"a model may not call {domain}.{name}.{overload or 'default'}")


class Fields(dict[Any, Any]):
    """A dict whose items are also attributes and have positions, like a Hugging Face output."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, int | slice):
            raise KeyError(key)
        return tuple(self.values())[key]


def typed_data(kind: str, name: str, items: Any) -> Any:
    """Plain data of a named class. Only these classes are rebuilt, since none is imported."""
    if (kind, name) == ("tuple", "torch.Size"):
        return torch.Size(items)
    if (kind, name) == ("dict", "collections.OrderedDict"):
        return collections.OrderedDict(items)
    return frozenset(items) if name == "builtins.frozenset" else items


def from_bits(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("Q", bits))[0])


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def torch_symbol(name: str) -> str:
    """Stands for something that is known only by name, and is never looked up."""
    return name


def stored_tensor(index: int) -> int:
    """Stands for a tensor of the weights file."""
    return index
