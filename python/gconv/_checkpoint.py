"""Finds a module's state dict in a file of weights, by names and shapes. It reads no tensor."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _torch_private as private
from gconv._error import Code, Error

_Members = dict[str, ir.Datum]


@dataclasses.dataclass
class StateDict:
    path: str  # The keys that lead to it and the prefix of its names, with dots between them.
    members: _Members  # By their names without that prefix.


def uncompiled(name: str) -> str:
    """Drop from a dotted name what torch.compile's wrappers add."""
    return ".".join(part for part in name.split(".") if part != private.COMPILED_CHILD)


def dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def find_state_dict(state: ir.State, own: Mapping[str, object]) -> StateDict:
    """Return the one that fits most of `own`, a module's state dict with `uncompiled` names."""
    dicts = list(_dicts(_tree(state)))
    fits: dict[tuple[int, str], set[object]] = collections.defaultdict(set)
    for position, (_, members) in enumerate(dicts):
        for prefix, name, value in _readings(members, own):
            fitting = fits[position, prefix]
            if _can_fill(own[name], value, state):
                # Tied names count once, since a file may have just one of them.
                fitting.add(id(own[name]) if torch.is_tensor(own[name]) else name)
    if not fits:
        raise Error(Code.INVALID_INPUT, _describe_mismatch(state, own))
    most = max(map(len, fits.values()))
    best = [key for key, fitting in fits.items() if len(fitting) == most]
    paths = [dotted(dicts[position][0], prefix) for position, prefix in best]
    if len(best) > 1 and most > 0:
        problem = f"several of its state dicts fit `into`: {paths[:10]}"
        raise Error(Code.INVALID_INPUT, f"{problem}. {_how_to_choose(paths[-1])}")
    position, prefix = best[0]
    return StateDict(paths[0], _strip(dicts[position][1], prefix, paths[0]))


def _tree(state: ir.State) -> ir.Datum:
    if state.submodules:
        return state.submodules[0].extra_state
    tensors: list[ir.Datum] = [entry.tensor for entry in state.entries]
    return ir.Collection(ir.CollectionKind.DICT, tensors, [e.name for e in state.entries], "")


def _dicts(tree: ir.Datum, path: str = "") -> Iterator[tuple[str, _Members]]:
    """Yield each dict with its path, as converters/state_dict/pickled_state.h spells that."""
    if isinstance(tree, ir.Collection):
        keys = tree.keys or [None] * len(tree.items)
        names = [str(key if type(key) in (str, int) else i) for i, key in enumerate(keys)]
        members = dict(zip(map(uncompiled, names), tree.items, strict=True))
        if tree.kind == ir.CollectionKind.DICT:
            yield path, members
        for name, item in members.items():
            yield from _dicts(item, dotted(path, name))


def _readings(members: _Members, own: Mapping[str, object]) -> Iterator[tuple[str, str, ir.Datum]]:
    """Yield each way to read a stored name as a prefix and one of the module's names."""
    deepest = max((name.count(".") + 1 for name in own), default=0)
    for stored, value in members.items():
        parts = stored.split(".")
        for split in range(max(len(parts) - deepest, 0), len(parts)):
            if (name := ".".join(parts[split:])) in own:
                yield ".".join(parts[:split]), name, value


def _can_fill(target: object, value: ir.Datum, state: ir.State) -> bool:
    if not isinstance(target, torch.Tensor):
        return True
    return isinstance(value, ir.TensorId) and (
        nn.parameter.is_lazy(target) or list(target.shape) == state.tensors[value].sizes
    )


def _strip(members: _Members, prefix: str, path: str) -> _Members:
    """A prefix is a wrapper's only if all tensors have it. A number is that of one layer."""
    if not prefix:
        return members
    others = (item for name, item in members.items() if not name.startswith(f"{prefix}."))
    if prefix.rpartition(".")[2].isdigit() or any(isinstance(o, ir.TensorId) for o in others):
        problem = f"`into` is another model: it has the names of only the part {path!r}"
        raise Error(Code.INVALID_INPUT, f"{problem}. {_how_to_choose(path)}")
    return {name.removeprefix(f"{prefix}."): value for name, value in members.items()}


def _how_to_choose(path: str) -> str:
    start = f"{path}." if path else ""
    state = f"{{name: state[{start!r} + name] for name in model.state_dict()}}"
    return f"To load {path!r}: state = gconv.State(path); model.load_state_dict({state})"


def _describe_mismatch(state: ir.State, own: Mapping[str, object]) -> str:
    stored = [entry.name for entry in state.entries[:3]]
    return f"`into` is another model: its names begin {list(own)[:3]}, and the file's {stored}"
