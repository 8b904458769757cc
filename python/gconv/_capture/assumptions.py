"""Notes what a model's Python code reads while it is traced.

Export records operators alone. A branch on a dtype, a gradient written in Python and a
`contiguous()` that had nothing to do leave no mark on the graph, which then holds only for calls
like its example.
"""

import contextlib
import dis
import functools
import itertools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn
from torch.utils import checkpoint

from gconv._capture import backward, call_recorder, number_operands, other_device
from gconv._capture.call_recorder import CallRecorder
from gconv._codegen import check_ops
from gconv._model import snapshots
from gconv._torch import autograd, fx_nodes, interception, symbolic

_aten = torch.ops.aten
_Proceed = Callable[[], Any]

_CASTS = "bfloat16 bool byte char double float half int long short to type type_as"
_DTYPE_READS = "dtype element_size is_signed itemsize new new_tensor"
_ELEMENT_READS = "__bool__ __float__ __index__ __int__ item numpy tolist"
_LAYOUT_READS = "dim_order is_contiguous stride"
_GRADIENT_HOOKS = "grad_fn register_hook"
# Reads of where a tensor's memory is and of its history, which differ from call to call.
_UNCHECKABLE_READS = "_version data_ptr is_set_to storage untyped_storage"
# With more terms in a dynamic size's formula, torch takes many seconds for each further layer.
_MAX_TERMS = 100
# The hooks that these put on saved tensors give the same values back.
_EXACT_HOOKS = ("torch.autograd.graph", "torch.utils.checkpoint")


@dataclass(frozen=True, kw_only=True)
class Answers:
    """What the model is told, if it asks."""

    size_oblivious: bool = False  # Sizes of 0 and 1 are not special, and none was declared.
    inference_mode: bool = False
    autocast: bool = False
    device: str | None = None  # A type of device that every tensor claims to be on.
    compiling: bool = True  # Installed libraries are always told that they are being compiled.
    same_object: bool = False  # A cast or a submodule that does nothing returns its operand.
    checks_identity: bool = False  # Each call is to check whether it does.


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
    # The values, as text, that each of `check_ops.PROPERTIES` that was read may have.
    properties: dict[tuple[fx.Node, str], list[str]] = field(default_factory=dict)
    devices: dict[fx.Node, str] = field(default_factory=dict)  # The type of each that was read.
    device_types: set[str] = field(default_factory=set)  # Those that the code may look for.
    uncheckable: str | None = None  # Something that was read, and that no check can cover.
    # Whether any code, and whether the user's own, was told that it is being compiled.
    told_compiling: bool = False
    told_user_compiling: bool = False
    new_objects: bool = False  # Whether a call gave a new tensor where eager gives its operand.
    # Tensors whose gradient a hook may change, each with a phrase for the hook.
    hooked: dict[fx.Node, str] = field(default_factory=dict)
    custom_gradients: list[backward.CustomGradient] = field(default_factory=list)
    is_reentrant: bool = False  # Whether a checkpoint is.
    recorder: CallRecorder | None = None

    def backwards(self) -> list[fx.GraphModule]:
        return [each.backward.module for each in self.custom_gradients if each.backward]

    def gradient_count(self) -> int:
        checkpoints = self.recorder.checkpoints if self.recorder else []
        return len(self.hooked) + len(self.custom_gradients) + len(checkpoints)


class Observer:
    """Watches one call of a model under export.

    `reads` gets the names that are looked up in each module, by the id of its `__dict__`.
    """

    def __init__(
        self, root: nn.Module, reads: Mapping[int, set[str]], answers: Answers, calls: CallRecorder
    ) -> None:
        self.assumptions, self._reads, self._answers = Assumptions(), reads, answers
        self._calls = self.assumptions.recorder = calls
        self._state = set(map(id, (*root.parameters(), *root.buffers())))
        # Export leaves these real, so that Python can read their elements.
        members = snapshots.contained(map(vars, root.modules()))
        self._attributes = {id(x) for x in members if torch.is_tensor(x)} - self._state
        self._no_grads: list[torch.no_grad] = []
        # For each open block of hooks on saved tensors, the nodes before it. None if it is exact.
        self._hook_blocks: list[set[fx.Node] | None] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        reads = f"{check_ops.PROPERTIES} {_UNCHECKABLE_READS}".split()
        devices = {name: functools.partial(self._read_device, name) for name in other_device.READS}
        handlers: dict[Any, dict[str, Callable[..., Any]]] = {
            interception.FakeTensor: {
                _CASTS: self._cast,
                _DTYPE_READS: self._read_dtype,
                _LAYOUT_READS: self._read_layout,
                _GRADIENT_HOOKS: self._hook,
                call_recorder.RANK_READS: self._calls.read_rank,
                call_recorder.SHAPE_READS: self._read_shape,
                call_recorder.INDEXING: self._calls.index,
                number_operands.ARITHMETIC: self._calls.number_operands.compute,
                "__bool__": _truth,
                "contiguous": self._contiguous,
                "nbytes": self._read_bytes,
                "requires_grad": self._read_requires_grad,
                **{name: functools.partial(self._read_property, name) for name in reads},
                **devices,
            },
            torch.Tensor: {
                "dtype": self._read_dtype,
                "to": self._cast_constant,
                _ELEMENT_READS: self._read_elements,
                "device": devices["device"],
            },
            torch: {
                "result_type": self._read_dtypes,
                "is_same_size numel": self._calls.read_shape,
                "is_autocast_enabled": self._ask_autocast,
                "is_inference_mode_enabled": self._ask_inference_mode,
            },
            checkpoint: {autograd.CHECKPOINT_GENERATOR: self._checkpoint},
            nn.functional: {"scaled_dot_product_attention": _attend},
            torch.SymInt: {"__round__": _round},
            torch.inference_mode: {"__enter__": self._enter, "__exit__": self._exit},
            torch.autograd.graph.saved_tensors_hooks: {
                "__enter__": self._enter_hooks,
                "__exit__": self._exit_hooks,
            },
        }
        with contextlib.ExitStack() as stack:
            for owner, table in handlers.items():
                by_name = {name: table[names] for names in table for name in names.split()}
                stack.enter_context(interception.intercepted(owner, by_name))
            stack.enter_context(interception.autograd_functions_intercepted(self._apply))
            stack.enter_context(interception.module_reads_reported(self._read_member))
            stack.enter_context(interception.compiling_answered(self._ask_compiling))
            stack.enter_context(interception.module_calls_intercepted(self._calls.call))
            yield
        self.assumptions.new_objects |= self._calls.has_split
        self._calls.numbers = self._calls.number_operands.found()

    def _read_member(self, members: dict[str, Any], name: str) -> None:
        self._reads[id(members)].add(name)
        self._calls.read_member(members, name)

    def _read_dtype(self, proceed: _Proceed, tensor: Any, *_: Any, **__: Any) -> Any:
        self._assume_dtypes([tensor])
        return proceed()

    def _read_shape(self, proceed: _Proceed, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        # Give up soon on a model whose formulas multiply, layer by layer, as in "same" padding.
        sizes = tensor.shape if self._answers.size_oblivious else ()
        if any(symbolic.size_complexity(size) > _MAX_TERMS for size in sizes):
            raise ValueError("a size has too long a formula to stay dynamic")
        return self._calls.read_shape(proceed, tensor, *args, **kwargs)

    def _read_bytes(self, proceed: _Proceed, tensor: Any) -> Any:
        self._assume_dtypes([tensor])
        return self._read_shape(proceed, tensor)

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

    def _read_property(self, name: str, proceed: _Proceed, tensor: Any, *_: Any, **__: Any) -> Any:
        value, nodes = proceed(), interception.nodes_of([tensor])
        if not nodes or interception.called_by_torch():
            return value
        if name in _UNCHECKABLE_READS.split() or torch.is_tensor(value):
            self.assumptions.uncheckable = name
        elif name != "storage_offset":
            self.assumptions.properties[nodes[0], name] = [str(value)]
        else:  # A view's offset follows from the sizes, the strides and its base's offset.
            self.assumptions.layouts = True
            if (base := fx_nodes.base_of(nodes[0])).op == "placeholder":
                offset = symbolic.concrete(base.meta["val"].storage_offset())
                self.assumptions.properties[base, name] = [str(offset)]
        return value

    def _read_device(self, name: str, proceed: _Proceed, tensor: Any) -> Any:
        if interception.called_by_torch():
            return proceed()
        for node in interception.nodes_of([tensor]):
            self.assumptions.devices[node] = tensor.device.type
            _, code = next(interception.callers())
            self.assumptions.device_types |= other_device.types_to_try(name, code)
        told = self._answers.device
        return other_device.answer(name, told) if told else proceed()

    def _ask_compiling(self) -> bool:
        is_users = "-packages" not in next(interception.callers())[1].co_filename
        answer = self._answers.compiling or not is_users
        self.assumptions.told_compiling |= answer
        self.assumptions.told_user_compiling |= answer and is_users
        return answer

    # A mode that is on during the trace is the graph's own, and so on in every call.

    def _ask_autocast(self, proceed: _Proceed, *_: Any, **__: Any) -> bool:
        self.assumptions.no_autocast |= not proceed()
        return bool(proceed() or self._answers.autocast)

    def _ask_inference_mode(self, proceed: _Proceed) -> bool:
        if not proceed():
            self.assumptions.inference_mode = self._answers.inference_mode
        return bool(proceed() or self._answers.inference_mode)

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
        self.assumptions.hooked |= dict.fromkeys(interception.nodes_of([tensor]), "a tensor's hook")
        return proceed()

    def _enter_hooks(self, proceed: _Proceed, block: Any) -> None:
        """The user's hooks are not run, so that their operators stay out of the graph."""
        is_exact = getattr(block.pack_hook, "__module__", None) in _EXACT_HOOKS
        self._hook_blocks.append(proceed() if is_exact else set(interception.traced_nodes()))

    def _exit_hooks(self, proceed: _Proceed, *_: Any) -> None:
        """Any gradient that is computed in the block goes on to a tensor from before it."""
        if (before := self._hook_blocks.pop()) is None:
            proceed()
            return
        for node in filter(before.__contains__, interception.traced_nodes()):
            value, is_used = node.meta.get("val"), not before.issuperset(node.users)
            if is_used and backward.is_differentiable(value):
                self.assumptions.hooked[node] = "saved_tensors_hooks"

    def _cast(self, proceed: _Proceed, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        before = interception.nodes_of([tensor])
        result = proceed()
        recorded = interception.nodes_of([result])
        if isinstance(result, str):  # What `type()` gives without an argument.
            self._assume_dtypes([tensor])
        elif not any(node.target is _aten.type_as.default for node in recorded):
            self._assume_dtypes([*args, *kwargs.values()])  # `to(other)` records a dtype.
        if before and self._identity_matters():
            self.assumptions.dtypes[before[0]] = tensor.dtype
            if any(isinstance(x, str | torch.device) for x in (*args, *kwargs.values())):
                self.assumptions.properties[before[0], "device"] = [tensor.device.type]
            if "memory_format" in kwargs:
                self._assume_contiguity(tensor)
            return result
        if result is not tensor or not before or self._answers.same_object:
            return result
        if id(tensor) in self._state:
            # A new object would make `self.table = self.table.to(...)` a write.
            self.assumptions.dtypes[before[0]] = tensor.dtype
            return result
        self.assumptions.new_objects = True
        return interception.split_from_operand(tensor, before[0])

    def _contiguous(self, proceed: _Proceed, tensor: Any, **kwargs: Any) -> Any:
        before = interception.nodes_of([tensor])
        result = proceed()
        if identity_matters := self._identity_matters():
            self._assume_contiguity(tensor)
        if result is not tensor or not before:
            return result
        _aten.contiguous.default(tensor, **kwargs)
        # Naming the format tells lowering that this one need not have copied.
        (node,) = interception.nodes_of([tensor])
        node.kwargs = {"memory_format": torch.contiguous_format} | kwargs
        if identity_matters or self._answers.same_object or id(tensor) in self._state:
            return tensor
        self.assumptions.new_objects = True
        return interception.split_from_operand(tensor, before[0])

    def _identity_matters(self) -> bool:
        """Nothing can intercept `is`, so this looks for it in the code that gets the result."""
        codes = (
            code for package, code in interception.callers() if package not in ("torch", "gconv")
        )
        return self._answers.checks_identity or any(map(_compares_identities, codes))

    def _assume_contiguity(self, tensor: torch.Tensor) -> None:
        self.assumptions.layouts = True
        for size in filter(symbolic.is_backed_size, tensor.shape):
            bool(size == 1)  # This adds a guard. An axis of size 1 is contiguous with any stride.

    def _apply(self, proceed: _Proceed, function: type, *operands: Any) -> Any:
        if function is checkpoint.CheckpointFunction:
            run, preserves_rng, *arguments = operands
            self.assumptions.is_reentrant = True
            with self._calls.checkpointed(preserves_rng, stops_early=False):
                return run(*arguments)
        result, gradient = backward.apply(proceed, function, *operands)
        self.assumptions.custom_gradients += [gradient] * bool(gradient.results)
        if gradient.backward:
            self._calls.read_all_axes(gradient.backward.module.graph, [*operands, result])
        return result

    def _checkpoint(self, proceed: _Proceed, *args: Any, **kwargs: Any) -> Iterator[None]:
        settings = autograd.checkpoint_settings(*args, **kwargs)
        with self._calls.checkpointed(*settings) if settings else contextlib.nullcontext():
            yield from [None] if settings else proceed()

    def _assume_dtypes(self, values: Iterable[Any]) -> None:
        for value in filter(torch.is_tensor, values):
            traced = _aten.alias.default(value) if id(value) in self._attributes else value
            self.assumptions.dtypes |= dict.fromkeys(interception.nodes_of([traced]), value.dtype)


def _attend(proceed: _Proceed, *args: Any, **kwargs: Any) -> Any:
    """`length > 1 and causal` is a symbolic bool at a length of 1, which torch does not take."""
    if not isinstance(kwargs.get("is_causal"), torch.SymBool):
        return proceed()
    kwargs["is_causal"] = bool(kwargs["is_causal"])
    return nn.functional.scaled_dot_product_attention(*args, **kwargs)


def _truth(proceed: _Proceed, tensor: torch.Tensor) -> Any:
    """LayerDrop asks whether a uniform draw is below its rate, even if that is 0."""
    for node in interception.nodes_of([tensor]):
        is_below_zero = node.target is _aten.lt.Scalar and node.args[1] == 0 and not tensor.dim()
        if is_below_zero and node.all_input_nodes[0].target is _aten.rand.default:
            return False
    return proceed()


def _round(proceed: _Proceed, size: torch.SymInt, digits: int | None = None) -> Any:
    """torch would ignore the digits. Reading the size fixes it instead."""
    return round(int(size), digits) if digits and digits < 0 else proceed()


@functools.lru_cache(maxsize=1024)
def _compares_identities(code: types.CodeType) -> bool:
    """Whether it has an `is` before a variable or a call, as opposed to a constant or a global."""
    pairs = itertools.pairwise(each.opname for each in dis.get_instructions(code))
    return any(b == "IS_OP" and a.startswith(("LOAD_FAST", "LOAD_DEREF", "CALL")) for a, b in pairs)
