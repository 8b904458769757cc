"""What every generated file holds, whichever operators it uses.

gconv copies top-level definitions out of the files in this folder into one namespace, so their
names must be unique. It leaves out their imports and whatever else is at the top level.
"""

import array
import inspect
import struct
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor


class Packed(torch.nn.Module):
    """The bytes of a weight whose dtype PyTorch lacks. Few operators take one."""

    def __init__(self, data: Tensor, notes: str) -> None:
        super().__init__()
        self.register_buffer("data", data)
        self.annotation = notes.rpartition("type=")[2].strip("'")


class Opset:
    """The operators of one domain, as they are at one version."""

    def __init__(self, domain: str, version: int | None) -> None:
        self._domain = domain
        self._version = version or 0

    def __getattr__(self, name: str) -> Callable[..., Any]:
        title = f"{self._domain}.{name} at opset {self._version}"
        key = name if self._domain == "onnx" else f"{self._domain}.{name}".replace(".", "_")
        if key not in HELPERS or not 1 <= self._version <= 27:
            raise NotImplementedError(f"this file has no helper for {title}")
        function, signature = HELPERS[key]

        def call(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            keywords = {k: as_attribute(v) for k, v in attributes.items() if v is not None}
            context = {"opset": self._version, "outputs": outputs}
            keywords |= {k: v for k, v in context.items() if k in signature.parameters}
            try:
                signature.bind(*inputs, **keywords)
            except TypeError as error:
                raise NotImplementedError(f"{title}: {error}") from None
            try:
                for x in (*inputs, *keywords.values()):
                    unread = isinstance(x, Packed) and key not in ("Constant", "DequantizeLinear")
                    require(x is not NotImplemented and not unread, "a tensor of this type")
                check_form(function, self._version, len(inputs), list(keywords))
                results = function(*on_one_device(inputs), **keywords)
                results = results if isinstance(results, tuple) else (results,)
                require(outputs <= len(results), f"{outputs} outputs")
            except NotImplementedError as error:
                raise NotImplementedError(f"{title}: {error}") from error
            return results[0] if outputs == 1 else results[:outputs]

        return call


Function = TypeVar("Function", bound=Callable[..., Any])
HELPERS: dict[str, tuple[Callable[..., Any], inspect.Signature]] = {}


def helper(function: Function) -> Function:
    """Register an operator. It is told `opset` and the number of `outputs` if it takes them.

    One from another domain than ONNX's own is named for both: ai_onnx_ml_Binarizer.
    """
    HELPERS[function.__name__] = function, inspect.signature(function)
    return function


def check_form(function: Callable[..., Any], opset: int, inputs: int, keywords: list[str]) -> None:
    """Python lets an input be given by keyword, but to ONNX that is an attribute."""
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[: code.co_argcount]
    if opset < getattr(function, "inputs_since", 0):
        require(inputs == 1, "more than one input")
    else:
        require(set(names).isdisjoint(keywords), f"any of {names} as an attribute")


def on_one_device(inputs: tuple[Any, ...]) -> list[Any]:
    """Literals and shapes start on the CPU, and follow any input that is elsewhere."""
    devices = [x.device for x in inputs if isinstance(x, Tensor) and not x.is_cpu]
    return [x.to(devices[0]) if devices and isinstance(x, Tensor) else x for x in inputs]


def require(supported: object, what: str) -> None:
    if not supported:
        raise NotImplementedError(f"no support for {what}")


def as_attribute(value: Any) -> Any:
    """Round floats to single precision, in which ONNX keeps them."""
    if isinstance(value, list):
        return [as_attribute(item) for item in value]
    return array.array("f", [value])[0] if isinstance(value, float) else value


def default(given: Any, fallback: Any) -> Any:
    return fallback if given is None else given


def from_bits(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("Q", bits))[0])


def onnx_type(text: str) -> str:
    return text
