"""Notes what a model's Python code reads while it is traced.

Export records operators alone. A branch on a dtype, a gradient written in Python and a
`contiguous()` that had nothing to do leave no mark on the graph, which then holds only for calls
like its example.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from gconv._model import snapshots
from gconv._torch import interception

_aten = torch.ops.aten
_Proceed = Callable[[], Any]

_CASTS = "bfloat16 bool byte char double float half int long short to type type_as"
_DTYPE_READS = "dtype element_size is_signed itemsize nbytes new new_tensor"
_ELEMENT_READS = "__bool__ __float__ __index__ __int__ item numpy tolist"
_LAYOUT_READS = "dim_order is_contiguous stride"
_GRADIENT_HOOKS = "grad_fn register_hook"


@dataclass
class Assumptions:
    """What one trace assumed, by the nodes of its graph."""

    dtypes: dict[fx.Node, torch.dtype] = field(default_factory=dict)
    requires_grad: dict[fx.Node, bool] = field(default_factory=dict)
    # Aliases of a tensor attribute whose elements were read, and of a copy of that.
    elements: list[list[fx.Node]] = field(default_factory=list)
    layouts: bool = False  # Whether strides matter.
    grad_enabled: bool | None = None
    inference_mode: bool | None = None
    no_autocast: bool = False
    # Tensors with a hook on their gradient.
    hooked: list[fx.Node] = field(default_factory=list)
    # An alias of each result of an autograd.Function, with the function's name and operands.
    custom_gradients: dict[fx.Node, tuple[str, list[fx.Node]]] = field(default_factory=dict)

    def gradient_count(self) -> int:
        return len(self.hooked) + len(self.custom_gradients)


class Observer:
    """Watches one call of a model under export.

    `reads` gets the names that are looked up in each module, by the id of its `__dict__`. The two
    flags are what the model is told of its caller's modes.
    """

    def __init__(
        self, root: nn.Module, reads: Mapping[int, set[str]], inference_mode: bool, autocast: bool
    ) -> None:
        self.assumptions, self._reads = Assumptions(), reads
        self._inference_mode, self._autocast = inference_mode, autocast
        self._state = set(map(id, (*root.parameters(), *root.buffers())))
        # Export leaves these real, so that Python can read their elements.
        members = snapshots.contained(map(vars, root.modules()))
        self._attributes = {id(x) for x in members if torch.is_tensor(x)} - self._state
        self._no_grads: list[torch.no_grad] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        handlers: dict[Any, dict[str, Callable[..., Any]]] = {
            interception.FakeTensor: {
                _CASTS: self._cast,
                _DTYPE_READS: self._read_dtype,
                _LAYOUT_READS: self._read_layout,
                _GRADIENT_HOOKS: self._hook,
                "contiguous": self._contiguous,
                "requires_grad": self._read_requires_grad,
            },
            torch.Tensor: {
                "dtype": self._read_dtype,
                "to": self._cast_constant,
                _ELEMENT_READS: self._read_elements,
            },
            torch: {
                "result_type": self._read_dtypes,
                "is_autocast_enabled": self._ask_autocast,
                "is_inference_mode_enabled": self._ask_inference_mode,
            },
            torch.SymInt: {"__round__": _round},
            torch.inference_mode: {"__enter__": self._enter, "__exit__": self._exit},
        }
        with contextlib.ExitStack() as stack:
            for owner, table in handlers.items():
                by_name = {name: table[names] for names in table for name in names.split()}
                stack.enter_context(interception.intercepted(owner, by_name))
            stack.enter_context(interception.autograd_functions_intercepted(self._apply))
            stack.enter_context(interception.module_reads_reported(self._read_member))
            yield

    def _read_member(self, members: dict[str, Any], name: str) -> None:
        self._reads[id(members)].add(name)

    def _read_dtype(self, proceed: _Proceed, tensor: Any, *_: Any, **__: Any) -> Any:
        self._assume_dtypes([tensor])
        return proceed()

    def _read_dtypes(self, proceed: _Proceed, *args: Any, **kwargs: Any) -> Any:
        self._assume_dtypes([*args, *kwargs.values()])
        return proceed()

    def _cast_constant(self, proceed: _Proceed, _: Any, *args: Any, **kwargs: Any) -> Any:
        return self._read_dtypes(proceed, *args, **kwargs)

    def _read_elements(self, proceed: _Proceed, tensor: Any, *_: Any, **__: Any) -> Any:
        if id(tensor) in self._attributes:
            pair = tensor, interception.copy_untraced(tensor)
            self.assumptions.elements.append(interception.nodes_of(map(_aten.alias.default, pair)))
        return proceed()

    def _read_layout(self, proceed: _Proceed, *_: Any, **__: Any) -> Any:
        self.assumptions.layouts = True
        return proceed()

    def _read_requires_grad(self, proceed: _Proceed, tensor: Any) -> Any:
        flag: bool = proceed()
        self.assumptions.requires_grad |= dict.fromkeys(interception.nodes_of([tensor]), flag)
        return flag

    # A mode that is on during the trace is the graph's own, and so on in every call.

    def _ask_autocast(self, proceed: _Proceed, *_: Any, **__: Any) -> bool:
        self.assumptions.no_autocast |= not proceed()
        return bool(proceed() or self._autocast)

    def _ask_inference_mode(self, proceed: _Proceed) -> bool:
        if not proceed():
            self.assumptions.inference_mode = self._inference_mode
        return bool(proceed() or self._inference_mode)

    def _enter(self, proceed: _Proceed, block: torch.inference_mode) -> None:
        """Export does not see that inference mode stops gradients."""
        if block.mode:
            self._no_grads.append(torch.no_grad())
            self._no_grads[-1].__enter__()
        proceed()

    def _exit(self, proceed: _Proceed, block: torch.inference_mode, *exception: Any) -> None:
        proceed()
        if block.mode:
            self._no_grads.pop().__exit__(*exception)

    def _hook(self, proceed: _Proceed, tensor: Any, *_: Any, **__: Any) -> Any:
        self.assumptions.hooked += interception.nodes_of([tensor])
        return proceed()

    def _cast(self, proceed: _Proceed, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        before = interception.nodes_of([tensor])
        result = proceed()
        recorded = interception.nodes_of([result])
        if isinstance(result, str):  # What `type()` gives without an argument.
            self._assume_dtypes([tensor])
        elif not any(node.target is _aten.type_as.default for node in recorded):
            self._assume_dtypes([*args, *kwargs.values()])  # `to(other)` records a dtype.
        if result is not tensor or not before:
            return result
        if id(tensor) in self._state:
            # A new object would make `self.table = self.table.to(...)` a write.
            self.assumptions.dtypes[before[0]] = tensor.dtype
            return result
        return interception.split_from_operand(tensor, before[0])

    def _contiguous(self, proceed: _Proceed, tensor: Any, **kwargs: Any) -> Any:
        before = interception.nodes_of([tensor])
        result = proceed()
        if result is not tensor or not before:
            return result
        _aten.contiguous.default(tensor, **kwargs)
        # Naming the format tells lowering that this one need not have copied.
        (node,) = interception.nodes_of([tensor])
        node.kwargs = {"memory_format": torch.contiguous_format} | kwargs
        return (
            tensor
            if id(tensor) in self._state
            else interception.split_from_operand(tensor, before[0])
        )

    def _apply(self, proceed: _Proceed, function: type, *operands: Any) -> Any:
        name, sources = f"{function.__qualname__}.backward", interception.nodes_of(operands)

        results = proceed()
        for result in results if type(results) is tuple else [results]:
            if interception.nodes_of([result]) and _is_differentiable(result):
                interception.substitute(result, _aten.alias.default(result))
                self.assumptions.custom_gradients[interception.nodes_of([result])[0]] = (
                    name,
                    sources,
                )
        return results

    def _assume_dtypes(self, values: Iterable[Any]) -> None:
        for value in filter(torch.is_tensor, values):
            traced = _aten.alias.default(value) if id(value) in self._attributes else value
            self.assumptions.dtypes |= dict.fromkeys(interception.nodes_of([traced]), value.dtype)


def _round(proceed: _Proceed, size: torch.SymInt, digits: int | None = None) -> Any:
    """torch would ignore the digits. Reading the size fixes it instead."""
    return round(int(size), digits) if digits and digits < 0 else proceed()


def _is_differentiable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()
