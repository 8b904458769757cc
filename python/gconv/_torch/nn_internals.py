"""The private attributes of `nn.Module` and of its state dict."""

from collections.abc import Callable, Iterator
from typing import Any, Final

import torch
from torch import nn

from gconv import _ir as ir

_BARE = vars(nn.Module())
# A recurrent layer derives the last two from its parameters.
MODULE_INTERNALS: set[str] = {*_BARE, "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
_MODULE_HOOKS = [name for name in _BARE if name.endswith("_hooks")]
_TENSOR_HOOKS = ["_backward_hooks", "_post_accumulate_grad_hooks"]
# The attributes through which a module's code goes over its members.
CHILDREN: Final = "_modules"
PARAMETERS: Final = "_parameters"
BUFFERS: Final = "_buffers"
TABLES = (CHILDREN, PARAMETERS, BUFFERS)


def state_dict_metadata(state_dict: Any) -> dict[str, Any]:
    return dict(getattr(state_dict, "_metadata", {}))


def set_state_dict_metadata(state_dict: Any, metadata: dict[str, Any]) -> None:
    state_dict._metadata = metadata


def children(module: nn.Module) -> dict[str, nn.Module | None]:
    return module._modules


def members(module: nn.Module) -> Any:
    """What pickle keeps of a module."""
    return module.__getstate__()


def registered_tensors(
    module: nn.Module,
) -> Iterator[tuple[str, torch.Tensor | None, ir.EntryKind]]:
    for name, parameter in module._parameters.items():
        yield name, parameter, ir.EntryKind.PARAMETER
    for name, buffer in module._buffers.items():
        transient = name in module._non_persistent_buffers_set
        yield name, buffer, ir.EntryKind.NON_PERSISTENT_BUFFER if transient else ir.EntryKind.BUFFER


def hooks(holder: nn.Module | torch.Tensor) -> list[str]:
    """Name each table of hooks that is not empty."""
    tables = _TENSOR_HOOKS if torch.is_tensor(holder) else _MODULE_HOOKS
    return [name for name in tables if getattr(holder, name, None)]


def has_call_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def tables_of_calls(module: nn.Module) -> list[dict[Any, Any]]:
    """The tables of its members, and those of the hooks that a call runs."""
    forward = module._forward_hooks, module._forward_pre_hooks
    backward = module._backward_hooks, module._backward_pre_hooks
    return [*(vars(module)[name] for name in TABLES), *forward, *backward]


def has_global_hooks() -> bool:
    owner = nn.modules.module
    return bool(
        owner._global_forward_hooks
        or owner._global_forward_pre_hooks
        or owner._global_backward_hooks
        or owner._global_backward_pre_hooks
    )


def calls_only_forward(module: nn.Module) -> bool:
    return not (has_call_hooks(module) or has_global_hooks()) and module._compiled_call_impl is None


def finish_standard_layer(layer: nn.Module) -> None:
    """Register the tensors that it lacks, which a file has as attributes that are None."""
    for name in [name for name, value in vars(layer).items() if value is None]:
        if name.startswith("running_") or name == "num_batches_tracked":
            layer._buffers[name] = vars(layer).pop(name)
        elif name.endswith(("weight", "bias", "bias_ih", "bias_hh")):
            is_buffer = isinstance(layer, nn.modules.loss._Loss)
            (layer._buffers if is_buffer else layer._parameters)[name] = vars(layer).pop(name)
    if isinstance(layer, nn.RNNBase):
        layer._init_flat_weights()


def global_hooks() -> list[Any]:
    """Those that every module's call runs, but for torch's own, which only keep count."""
    owner = nn.modules.module
    found = [*owner._global_forward_pre_hooks.values(), *owner._global_forward_hooks.values()]
    found += [*owner._global_backward_pre_hooks.values(), *owner._global_backward_hooks.values()]
    return [hook for hook in found if not str(getattr(hook, "__module__", "")).startswith("torch.")]


class Movable(nn.Module):
    """A module whose `_gconv_moved` is called after `.to()`, `.cuda()` and the like."""

    def _gconv_moved(self, destination: Callable[[torch.device], torch.device]) -> None:
        raise NotImplementedError

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        self._gconv_moved(lambda device: fn(torch.empty(0, device=device)).device)
        return self
