"""The modules that `load` builds. They refuse any change that their graph would not follow."""

from __future__ import annotations

import collections
import copy
import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import call_checks
from gconv._loading.forward import Program
from gconv._model import module_state, snapshots
from gconv._storage import plain_data
from gconv._torch import nn_internals

_REMEDY = "Change the original and save it again, or load it with into=."


@dataclass
class LoadedInfo:
    """What a loaded module holds that the original did not."""

    path: str
    type_name: str
    reads: set[str] | None = None  # What the trace looked up in it, if the file says.
    frozen: set[str] = field(default_factory=set)  # The members that are part of the graph.
    extra_state: Any = ir.ABSENT
    # The rest are the root's alone.
    program: Program | None = None
    devices: list[torch.device] = field(default_factory=list)  # Where each movable device is.
    members: list[call_checks.Member] = field(default_factory=list)  # Of the whole tree.
    ties: list[call_checks.Tie] = field(default_factory=list)


def _refusing_on_children(register: Callable[..., Any]) -> Any:
    @functools.wraps(register)
    def register_hook(module: LoadedModule, *args: Any, **kwargs: Any) -> Any:
        if "forward" in module._gconv.frozen:
            problem = "a method would skip a hook: its graph has the operators of forward"
            if path := module._gconv.path:
                problem = f"a hook on {path!r} would never run: the root has its operators"
            raise Error(Code.UNSUPPORTED, f"{problem}. {_REMEDY}")
        return register(module, *args, **kwargs)

    return register_hook


class LoadedModule(nn_internals.Movable):
    """Holds a saved module's state. Only the root can be called, since it has the whole graph."""

    _gconv: LoadedInfo

    def __init__(self, info: LoadedInfo) -> None:
        super().__init__()
        vars(self)[module_state.INFO_ATTRIBUTE] = info

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if program := self._gconv.program:
            raise Error(Code.UNSUPPORTED, f"forward was not saved. Call {list(program.methods)}.")
        raise Error(Code.UNSUPPORTED, "only the root of a loaded module can be called")

    def train(self, mode: bool = True) -> LoadedModule:
        for module in self.modules():
            require_settable(module, "training", mode)
        return super().train(mode)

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
        return (
            _allocate,
            (info.program, info.extra_state is not ir.ABSENT),
            nn_internals.members(self),
        )


def _is_ignored(info: LoadedInfo, name: str, old: Any, new: Any) -> bool:
    if name in info.frozen:
        return not plain_data.same(old, new, operator.is_)
    if torch.is_tensor(old) and name in (info.reads or ()):
        # Of a tensor that the graph does not use, the trace may still have read the shape.
        return new is not ir.ABSENT and getattr(new, "shape", None) != old.shape
    listed = tuple(kind for table, kind in module_state.TABLES.items() if table in info.frozen)
    if isinstance(old, nn.Module):
        return nn_internals.CHILDREN in info.frozen and new is not old
    return not torch.is_tensor(old) and isinstance(new, listed)


def require_settable(module: nn.Module, name: str, value: Any) -> None:
    """Raise if the module is a loaded one whose graph would ignore the member's new value."""
    info = vars(module).get(module_state.INFO_ATTRIBUTE)
    if info is None or not _is_ignored(info, name, getattr(module, name, ir.ABSENT), value):
        return
    if name == "training":
        saved, wanted = ("train", "eval") if module.training else ("eval", "train")
        problem = f"the graph was captured in {saved} mode, and would differ in {wanted} mode"
        remedy = f"Save the model in {wanted} mode, or load it with into=."
        raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")
    path = module_state.join(info.path, name)
    problem = f"{path!r} cannot be changed, since the graph was traced with it"
    raise Error(Code.UNSUPPORTED, f"{problem}. {_REMEDY}")


def require_unchanged(root: nn.Module) -> None:
    """Raise as a call would, for a change that `require_settable` could not see."""
    info = vars(root)[module_state.INFO_ATTRIBUTE]
    call_checks.check_module(info.members, info.ties)


class _WithExtraState(LoadedModule):
    def get_extra_state(self) -> Any:
        return self._gconv.extra_state

    def set_extra_state(self, state: Any) -> None:
        self._gconv.extra_state = state


def is_free_for_method(name: str) -> bool:
    taken = hasattr(_WithExtraState, name) or name in nn_internals.MODULE_INTERNALS
    return name == ir.FORWARD or not (taken or name.startswith(module_state.INFO_ATTRIBUTE))


def _allocate(program: Program | None, has_extra_state: bool) -> LoadedModule:
    """A root gets a class of its own, so that its methods are ordinary ones."""
    kind: type[Any] = _WithExtraState if has_extra_state else LoadedModule
    if program is not None:
        kind = type("LoadedModule", (kind,), program.methods)
    module: LoadedModule = object.__new__(kind)
    return module


def _make(info: LoadedInfo, contents: module_state.ModuleState) -> LoadedModule:
    module = _allocate(info.program, info.extra_state is not ir.ABSENT)
    LoadedModule.__init__(module, info)
    vars(module).update(contents.attributes, training=contents.training)
    for name, (tensor, kind) in contents.tensors.items():
        module_state.put_tensor(module, name, tensor, kind)
    return module


def build(
    tree: dict[str, module_state.ModuleState],
    functions: list[ir.Function],
    weights: list[dict[ir.ValueId, str]],
    compilers: dict[str, Any],
    devices: list[torch.device],
) -> LoadedModule:
    """The arguments between `tree` and `devices` are those of `Program`."""
    members = {*tree, *tree[""].tensors, *tree[""].attributes}
    for name in (each.name.name for each in functions if each.name.name):
        if name in members or not is_free_for_method(name):
            raise Error(Code.BAD_FILE, f"{name!r} cannot name a method, since it names a member")
    program = Program(functions, weights, compilers, checks_dtypes=tree[""].reads is not None)
    modules: dict[str, LoadedModule] = {}
    for path, contents in tree.items():
        info = LoadedInfo(
            path, contents.type_name or "Module", contents.reads, set(), contents.extra_state
        )
        if not path:
            info.program, info.devices = program, devices
        try:
            modules[path] = modules.get(contents.same_as or path) or _make(info, contents)
            if path:
                parent, _, name = path.rpartition(".")
                modules[parent].add_module(name, modules[path])
        except KeyError as error:
            raise Error(Code.BAD_FILE, f"module {path!r} cannot be rebuilt: {error}") from None
    _freeze(modules, tree, program)
    return modules[""]


def _as_traced(module: LoadedModule, name: str) -> Any:
    """What each call compares a member with. A container is copied, as it can change in place."""
    value = call_checks.member(module, name)
    if name in module_state.TABLES:
        return dict(value) if name == nn_internals.CHILDREN else set(value)
    if isinstance(value, dict | list | set | tuple):
        tensors = {id(x): x for x in snapshots.contained([value]) if torch.is_tensor(x)}
        return copy.deepcopy(value, tensors)
    return value.shape if torch.is_tensor(value) else value


def _freeze(
    modules: dict[str, LoadedModule], tree: dict[str, module_state.ModuleState], program: Program
) -> None:
    """The graph looks its weights up in each call, so any that has one name may be replaced."""
    distinct = {path: contents for path, contents in tree.items() if contents.same_as is None}
    places: dict[torch.Tensor, call_checks.Tie] = collections.defaultdict(dict)
    for path, contents in distinct.items():
        for name, (tensor, _) in contents.tensors.items():
            places[tensor][module_state.join(path, name)] = modules[path], name
    root = modules[""]._gconv
    in_graph = set.intersection(*(set(paths.values()) for paths in program.weights))
    root.ties = [tie for x, tie in places.items() if len(tie) > 1 and isinstance(x, nn.Parameter)]
    for path, contents in distinct.items():
        module = modules[path]
        everything = {*contents.attributes, "forward", "training", nn_internals.CHILDREN}
        reads = everything if contents.reads is None else contents.reads
        frozen = reads - contents.tensors.keys()
        frozen |= {name for name, (x, _) in contents.tensors.items() if len(places[x]) > 1}
        if all(function.mode == ir.Mode.ANY for function in program.functions):
            frozen.discard("training")
        if not path and module_state.CALLED_BY_METHOD not in reads:
            frozen.discard("forward")
        module._gconv.frozen = frozen
        for name in sorted(frozen | (reads & contents.tensors.keys())):
            place = module_state.join(path, name)
            if place not in in_graph and place not in program.methods:
                root.members.append((module, name, place, _as_traced(module, name)))
