"""What a module's own `train` does besides setting every flag, as when it freezes batch norms."""

import contextlib
from collections.abc import Mapping
from typing import Any

from torch import nn

from gconv._model import snapshots
from gconv._torch import interception, wrappers

# For each mode in which it differs from nn.Module's: the paths, from the module, of those that it
# leaves in the other mode, or None if it changes more than flags.
Overrides = dict[bool, list[str] | None]


def find(module: nn.Module) -> Overrides:
    if getattr(module.train, "__func__", None) is nn.Module.train:
        return {}
    effects = {mode: _exceptions(module, mode) for mode in (False, True)}
    return {mode: paths for mode, paths in effects.items() if paths != []}


def left_behind(by_path: Mapping[str, Overrides], mode: bool) -> set[str]:
    """The paths of the modules that stay in the other mode when the root enters this one."""
    pairs = ((owner, path) for owner, each in by_path.items() for path in each.get(mode) or ())
    return {".".join(filter(None, pair)) for pair in pairs}


def changes_only_flags(by_path: Mapping[str, Overrides], mode: bool) -> bool:
    return all(each.get(mode, []) is not None for each in by_path.values())


def _exceptions(module: nn.Module, mode: bool) -> list[str] | None:
    modules = dict(module.named_modules())
    trainable: list[tuple[Any, bool]] = [(x, x.requires_grad) for x in module.parameters()]
    before = snapshots.Snapshot(modules.values())
    try:
        with contextlib.suppress(Exception), interception.operators_refused():
            module.train(mode)
            changed = {name for each in modules.values() for name in before.changed(each)}
            if changed <= {"training"} and all(x.requires_grad == was for x, was in trainable):
                paths = (path for path, each in modules.items() if each.training != mode)
                return list(dict.fromkeys(map(wrappers.uncompiled_path, paths)))
        return None
    finally:
        before.restore()
        for parameter, was in trainable:
            parameter.requires_grad = was
