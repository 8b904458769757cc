"""gconv.load(into=...) for an archive: gives a module the stored state, and keeps its objects."""

from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import in_place, loaded
from gconv._model import module_state
from gconv._model.compile_settings import Compiler
from gconv._model.module_state import ModuleState, join
from gconv._storage import plain_data
from gconv._torch import nn_internals, wrappers

_REMEDY = "To take only the weights, call load_state_dict(gconv.State(path))."
_MAX_LISTED = 10

_Item = TypeVar("_Item")


def restore(
    into: nn.Module,
    tree: dict[str, ModuleState],
    compilers: dict[str, Compiler],
    device: torch.device | None,
) -> nn.Module:
    """Return `into` with the stored state and compile settings."""
    for path, compiler in compilers.items():
        if path not in tree:
            raise Error(Code.BAD_FILE, f"it has compile settings for {path!r}, which is no module")
        compiler(lambda: None)  # Any refusal comes before the first change.
    root = module_state.without_data_parallel(into)
    # The wrapper's own attributes are about the processes and devices of the run that saved it.
    wrapper_names = set(map(plain_data.type_name, module_state.DATA_PARALLEL))
    if tree[""].type_name in wrapper_names and "module" in tree:
        outermost = {"": compilers[""]} if "" in compilers else {}
        tree, compilers = _inside(tree), _inside(compilers) | outermost
    modules = dict(module_state.walk(root))
    _restore_state(root, tree, device)
    for path, compiler in compilers.items():
        wrappers.wrap_call(wrappers.unwrap(modules[path]), compiler)
        if path:
            parent, _, name = path.rpartition(".")
            bare = wrappers.strip_compile_wrappers(modules[path])
            nn_internals.children(wrappers.unwrap(modules[parent]))[name] = bare
    return wrappers.strip_compile_wrappers(into) if "" in compilers else into


def _inside(by_path: dict[str, _Item]) -> dict[str, _Item]:
    """Keep what belongs to the child `module`, by the paths within that."""
    parts = ((path.partition("."), item) for path, item in by_path.items())
    return {rest: item for (first, _, rest), item in parts if first == "module"}


def _restore_state(
    root: nn.Module, tree: dict[str, ModuleState], device: torch.device | None
) -> None:
    """Put the contents in an existing tree, or change nothing if that fails."""
    in_place.require_usable(device)
    modules = module_state.modules_by_path(root)
    if differences := list(_differences(modules, tree)):
        more = len(differences) - _MAX_LISTED
        listed = "; ".join(differences[:_MAX_LISTED]) + f"; and {more} more" * (more > 0)
        raise Error(Code.INVALID_INPUT, f"`into` is another model: {listed}. {_REMEDY}")
    extra_states = {p: c.extra_state for p, c in tree.items() if c.extra_state is not ir.ABSENT}
    merger = _Merger()
    with in_place.undone_on_failure(modules.values(), at_risk=()):
        merger.merge(modules, tree)
        # Only a module's own code can fail once the elements have changed.
        with in_place.undone_on_failure((), [own for own, _ in merger.writes if extra_states]):
            for own, stored in merger.writes:
                in_place.overwrite(own, stored, device)
            for path, extra_state in extra_states.items():
                modules[path].set_extra_state(extra_state)
    for own, stored in merger.writes:
        if own.is_leaf and not own.is_inference() and (own.is_floating_point() or own.is_complex()):
            own.requires_grad = stored.requires_grad


def _differences(modules: dict[str, nn.Module], tree: dict[str, ModuleState]) -> Iterator[str]:
    yield from (f"only the file has module {path!r}" for path in tree if path not in modules)
    for path, module in modules.items():
        if path in tree:
            yield from _differences_at(path, module, tree)
        else:
            yield f"only the module has module {path!r}"


def _differences_at(path: str, module: nn.Module, tree: dict[str, ModuleState]) -> Iterator[str]:
    contents, shown = tree[path], repr(path) if path else "the root"
    if contents.type_name and _short(contents.type_name) not in _class_names(module):
        yield f"{shown} is a {type(module).__name__}, not a {_short(contents.type_name)!r}"
    if isinstance(module, nn.Sequential) and contents.type_name:
        order = [join(path, name) for name in nn_internals.children(module)]
        if [each for each in tree if each in order] != [each for each in order if each in tree]:
            yield f"the layers of {shown} are in another order"
    present = {name: tensor for name, tensor, _ in nn_internals.registered_tensors(module)}
    saved = {n: t for n, (t, kind) in contents.tensors.items() if kind != ir.EntryKind.ATTRIBUTE}
    for name, tensor in saved.items():
        now = present.get(name)
        # A member that is still None, or lazy, takes any shape.
        unsized = now is None or nn.parameter.is_lazy(now)
        if name not in present or not (unsized or getattr(now, "shape", None) == tensor.shape):
            yield f"only the file has {join(path, name)!r} of shape {list(tensor.shape)}"
    for name, now in present.items():
        if now is not None and name not in saved:
            yield f"only the module has {join(path, name)!r}"
    if contents.extra_state is not ir.ABSENT and not module_state.has_extra_state(module):
        yield f"only the file has extra state in {path!r}"


def _short(type_name: str) -> str:
    """A class keeps its name when its file moves, or stops being `__main__`."""
    return type_name.rpartition(".")[2]


def _class_names(module: nn.Module) -> set[str]:
    """Name the classes that the module is an instance of, was loaded from or will lazily become."""
    kinds = filter(None, (*type(module).__mro__, getattr(module, "cls_to_become", None)))
    return {_short(module_state.class_name(module)), *(kind.__name__ for kind in kinds)}


class _Merger:
    """Gives modules the stored values, in their own objects wherever those can hold them.

    It changes attributes and containers at once, and only lists the writes to tensors.
    """

    def __init__(self) -> None:
        self.writes: list[tuple[torch.Tensor, torch.Tensor]] = []
        # By the id of a stored object, what takes its place, so that ties hold.
        self._merged: dict[int, Any] = {}
        # By the id of an object of the modules: the object, its stored value, and its path.
        self._given: dict[int, tuple[Any, Any, str]] = {}

    def merge(self, modules: dict[str, nn.Module], tree: dict[str, ModuleState]) -> None:
        # Tensors come first, since a container may hold one of them too.
        for path, contents in tree.items():
            self._merge_tensors(path, modules[path], contents)
        for path, contents in tree.items():
            module = modules[path]
            taken = {*(name for name, _, _ in nn_internals.registered_tensors(module))}
            taken |= {*contents.tensors, *nn_internals.children(module)}
            for name in (name for name in contents.attributes if name not in taken):
                stored = contents.attributes[name]
                loaded.require_settable(module, name, stored)
                vars(module)[name] = self._value(vars(module).get(name), stored, join(path, name))
            module.training = contents.training

    def _merge_tensors(self, path: str, module: nn.Module, contents: ModuleState) -> None:
        present = module_state.tensors_and_attributes(module)
        for name, (stored, kind) in contents.tensors.items():
            merged = self._value(present.get(name), stored, join(path, name))
            if merged is not present.get(name):
                module_state.put_tensor(module, name, merged, kind)

    def _value(self, own: Any, stored: Any, place: str) -> Any:
        if type(own) is type(stored) is tuple and len(own) == len(stored):
            return tuple(self._value(*pair, place) for pair in zip(own, stored, strict=True))
        if not isinstance(stored, torch.Tensor | dict | list | set):
            return stored
        if id(stored) not in self._merged:
            self._merged[id(stored)] = self._shared(own, stored, place)
        return self._merged[id(stored)]

    def _shared(self, own: Any, stored: Any, place: str) -> Any:
        """Merge into an object that other places may hold, and return the value for this place."""
        if own is not None and id(own) in self._given:
            _, earlier, first = self._given[id(own)]
            if plain_data.same(earlier, stored, torch.equal):
                return self._merged[id(earlier)]
            problem = f"{first!r} and {place!r} are one object, but differ in the file"
            raise Error(Code.INVALID_INPUT, f"`into` is another model: {problem}")
        self._given[id(own)] = own, stored, place
        if torch.is_tensor(stored):
            return self._tensor(own, stored)
        if not isinstance(own, type(stored)):
            own = type(stored)()
        if isinstance(own, dict):
            items: Any = {key: self._value(own.get(key), x, place) for key, x in stored.items()}
        elif isinstance(own, list):
            padded = zip([*own, *[None] * len(stored)], stored, strict=False)
            items = [self._value(*pair, place) for pair in padded]
        else:
            items = stored
        own.clear()
        (own.extend if isinstance(own, list) else own.update)(items)
        return own

    def _tensor(self, own: Any, stored: torch.Tensor) -> torch.Tensor:
        if torch.is_tensor(own) and in_place.is_writable(own) and own.shape == stored.shape:
            self.writes.append((own, stored))
            return own
        return stored
