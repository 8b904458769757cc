"""The modules that `load` builds. They refuse any change that their graph would not follow."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import call_checks
from gconv._loading.program import Program
from gconv._model import module_calls, module_state
from gconv._model.train_overrides import Overrides
from gconv._storage import plain_data
from gconv._torch import nn_internals

_REMEDY = "Change the original and save it again, or load it with into=."


@dataclass
class LoadedInfo:
    """What a loaded module holds that the original did not."""

    path: str
    type_name: str
    program: Program
    devices: list[torch.device]  # Where each movable device is.
    extra_state: Any = ir.ABSENT
    train_overrides: Overrides = field(default_factory=dict)
    members: list[call_checks.Member] = field(default_factory=list)  # What its own code read.
    frozen: set[str] = field(default_factory=set)  # Its members that are part of a graph.
    # The rest are the root's alone. They are what its graphs, taken as flat ones, depend on.
    flat_members: list[call_checks.Member] = field(default_factory=list)
    ties: list[list[call_checks.Route]] = field(default_factory=list)

    def signature(self) -> inspect.Signature | None:
        return self.program.signature(self.path)


def _refusing_on_children(register: Callable[..., Any]) -> Any:
    @functools.wraps(register)
    def register_hook(module: LoadedModule, *args: Any, **kwargs: Any) -> Any:
        if module_calls.INLINED in module._gconv.frozen:
            problem = "a method would skip a hook: its graph has the operators of forward"
            if path := module._gconv.path:
                problem = f"a hook on {path!r} would never run: its caller has its operators"
            raise Error(Code.UNSUPPORTED, f"{problem}. {_REMEDY}")
        return register(module, *args, **kwargs)

    return register_hook


class LoadedModule(nn_internals.Movable):
    """Stands for a module whose class is not one of torch.nn's own."""

    _gconv: LoadedInfo

    def __init__(self, info: LoadedInfo) -> None:
        super().__init__()
        vars(self)[module_state.INFO_ATTRIBUTE] = info

    forward = call_checks.stored_forward

    def train(self, mode: bool = True) -> LoadedModule:
        nn.Module().train(mode)  # This refuses what is not a bool.
        flags = _flags_after_train(self, mode)
        for module, flag in flags.items():
            require_settable(module, "training", flag)
        for module, flag in flags.items():
            module.training = flag
        # A module that was put into the tree may have a `train` of its own.
        for module, flag in flags.items():
            if type(module).train not in (nn.Module.train, LoadedModule.train):
                module.train(flag)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        require_settable(self, name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        require_settable(self, name, ir.ABSENT)
        super().__delattr__(name)

    def add_module(self, name: str, module: nn.Module | None) -> None:
        require_settable(self, name, module)
        super().add_module(name, module)

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        require_settable(self, name, param)
        super().register_parameter(name, param)

    def register_buffer(
        self, name: str, tensor: torch.Tensor | None, persistent: bool = True
    ) -> None:
        require_settable(self, name, tensor)
        super().register_buffer(name, tensor, persistent)

    register_backward_hook = _refusing_on_children(nn.Module.register_backward_hook)
    register_forward_hook = _refusing_on_children(nn.Module.register_forward_hook)
    register_forward_pre_hook = _refusing_on_children(nn.Module.register_forward_pre_hook)
    register_full_backward_hook = _refusing_on_children(nn.Module.register_full_backward_hook)
    register_full_backward_pre_hook = _refusing_on_children(
        nn.Module.register_full_backward_pre_hook
    )

    def _gconv_moved(self, destination: Callable[[torch.device], torch.device]) -> None:
        # torch leaves plain tensor attributes behind, but the graph's constants are among them.
        for name, value in vars(self).items():
            if isinstance(value, torch.Tensor):
                vars(self)[name] = value.to(destination(value.device))
        self._gconv.devices = [destination(device) for device in self._gconv.devices]

    def __getitem__(self, key: int | str) -> Any:
        """Index the children, as a Sequential or a ModuleDict does, or else the parameters."""
        parameters = dict(self.named_parameters(recurse=False, remove_duplicate=False))
        items: Mapping[str, Any] = nn_internals.children(self) or parameters
        return items[key] if isinstance(key, str) else list(items.values())[key]

    def extra_repr(self) -> str:
        return repr(self._gconv.type_name)

    def __reduce__(self) -> tuple[Any, ...]:
        info = self._gconv
        arguments = None if info.path else info.program, info.extra_state is not ir.ABSENT
        return allocate, arguments, nn_internals.members(self)


def _flags_after_train(root: nn.Module, mode: bool) -> dict[nn.Module, bool]:
    flags = dict.fromkeys(root.modules(), mode)
    for module in [x for x in flags if isinstance(x, LoadedModule)]:
        info = module._gconv
        exceptions = info.train_overrides.get(mode, [])
        if exceptions is None and module.training != mode:
            problem = f"{info.type_name} has a train() that changes more than the flags"
            raise Error(Code.UNSUPPORTED, f"{problem}, and a file keeps no code. {_REMEDY}")
        found = (call_checks.follow(module, call_checks.route(x)) for x in exceptions or ())
        flags |= {each: not mode for each in found if isinstance(each, nn.Module)}
    return flags


def _is_ignored(info: LoadedInfo, name: str, old: Any, new: Any) -> bool:
    if name in info.frozen and not torch.is_tensor(old):
        return not plain_data.same(old, new, operator.is_)
    if name in info.frozen:
        return new is not ir.ABSENT and getattr(new, "shape", None) != old.shape
    listed = tuple(kind for table, kind in module_state.TABLES.items() if table in info.frozen)
    if isinstance(old, nn.Module):
        return nn_internals.CHILDREN in info.frozen and not isinstance(new, nn.Module)
    return not torch.is_tensor(old) and isinstance(new, listed)


def require_settable(module: nn.Module, name: str, value: Any) -> None:
    """Raise if the module is a loaded one whose graph would ignore the member's new value."""
    info = vars(module).get(module_state.INFO_ATTRIBUTE)
    if info is None or not _is_ignored(info, name, getattr(module, name, ir.ABSENT), value):
        return
    if name == "training":
        raise call_checks.wrong_mode(info.path, module.training)
    path = module_state.join(info.path, name)
    problem = f"{path!r} cannot be changed, since the graph was traced with it"
    raise Error(Code.UNSUPPORTED, f"{problem}. {_REMEDY}")


def require_unchanged(root: nn.Module) -> None:
    """Raise unless its graphs, as the flat ones that other formats run, still describe it."""
    info = vars(root)[module_state.INFO_ATTRIBUTE]
    call_checks.check_members(root, info.flat_members)
    call_checks.check_ties(root, info.ties)


class _WithExtraState(LoadedModule):
    def get_extra_state(self) -> Any:
        return self._gconv.extra_state

    def set_extra_state(self, state: Any) -> None:
        self._gconv.extra_state = state


def is_free_for_method(name: str) -> bool:
    taken = hasattr(_WithExtraState, name) or name in nn_internals.MODULE_INTERNALS
    return name == ir.FORWARD or not (taken or name.startswith(module_state.INFO_ATTRIBUTE))


def allocate(program: Program | None, has_extra_state: bool) -> LoadedModule:
    """A root, which is given its program, gets a class whose methods are ordinary ones."""
    kind: type[Any] = _WithExtraState if has_extra_state else LoadedModule
    if program is not None:
        kind = type("LoadedModule", (kind,), program.methods)
    module: LoadedModule = object.__new__(kind)
    return module
