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
