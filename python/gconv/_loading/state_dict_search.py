"""Finds a module's state dict in a file of weights, by names and shapes. It reads no tensor."""

import dataclasses
from collections.abc import Iterator, Mapping

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._model.module_state import join
from gconv._torch.wrappers import uncompiled_path

Members = dict[str, ir.Datum]


@dataclasses.dataclass
class _Candidate:
    """The names in one dict that are a module's, once a prefix is dropped."""

    path: str  # The keys that lead to the dict and then the prefix, with dots between them.
    members: Members
    prefix: str
    sources: set[str] = dataclasses.field(default_factory=set)  # Their whole dotted names.
    # The module's members that they fit. Tied ones count once, since a file may have just one.
    targets: set[object] = dataclasses.field(default_factory=set)


def find_state_dict(state: ir.State, own: Mapping[str, object]) -> tuple[str, Members]:
    """Return the path and the members of the dict that fits most of `own`, a module's own."""
    dicts = list(_dicts(_tree(state)))
    candidates = [each for pair in dicts for each in _candidates(*pair, own, state)]
    if not candidates and state.submodules:
        stored = [entry.name for entry in state.entries[:3]]
        problem = f"its names begin {list(own)[:3]}, and the file's {stored}"
        raise Error(Code.INVALID_INPUT, f"`into` is another model: {problem}")
    if not candidates:
        return dicts[0]  # The module's hooks may know the names.
    best = max(candidates, key=lambda each: len(each.targets))
    parameters = {id(value) for value in own.values() if isinstance(value, nn.Parameter)}
    if alternatives := [each.path for each in candidates if _fits_as_well(each, best, parameters)]:
        problem = f"several of its state dicts fit `into`: {[best.path, *alternatives[:9]]}"
        raise Error(Code.INVALID_INPUT, f"{problem}. {_how_to_choose(best.path)}")
    return best.path, _strip(best)


def _fits_as_well(other: _Candidate, best: _Candidate, parameters: set[int]) -> bool:
    """Only parameters need to match, since averaged weights often come without the buffers."""
    if other.sources <= best.sources:
        return False
    return other.targets >= (best.targets & parameters or best.targets) or (
        len(other.targets) == len(best.targets)
    )


def _tree(state: ir.State) -> ir.Datum:
    if state.submodules:
        return state.submodules[0].extra_state
    tensors: list[ir.Datum] = [entry.tensor for entry in state.entries]
    return ir.Collection(ir.CollectionKind.DICT, tensors, [e.name for e in state.entries], "")


def _dicts(tree: ir.Datum, path: str = "") -> Iterator[tuple[str, Members]]:
    """Yield each dict with its path, as converters/state_dict/pickled_state.h spells that."""
    if isinstance(tree, ir.Collection):
        keys = tree.keys or [None] * len(tree.items)
        names = [str(key if type(key) in (str, int) else i) for i, key in enumerate(keys)]
        members = dict(zip(map(uncompiled_path, names), tree.items, strict=True))
        if tree.kind == ir.CollectionKind.DICT:
            yield path, members
        for name, item in members.items():
            yield from _dicts(item, join(path, name))


def _candidates(
    path: str, members: Members, own: Mapping[str, object], state: ir.State
) -> list[_Candidate]:
    by_prefix: dict[str, _Candidate] = {}
    deepest = max((name.count(".") + 1 for name in own), default=0)
    for stored, value in members.items():
        parts = stored.split(".")
        for split in range(max(len(parts) - deepest, 0), len(parts)):
            prefix, name = ".".join(parts[:split]), ".".join(parts[split:])
            if name not in own:
                continue
            found = by_prefix.setdefault(prefix, _Candidate(join(path, prefix), members, prefix))
            if _can_fill(own[name], value, state):
                found.sources.add(join(path, stored))
                found.targets.add(id(own[name]) if torch.is_tensor(own[name]) else name)
    return list(by_prefix.values())


def _can_fill(target: object, value: ir.Datum, state: ir.State) -> bool:
    if not isinstance(target, torch.Tensor):
        return True
    return isinstance(value, ir.TensorId) and (
        nn.parameter.is_lazy(target) or list(target.shape) == state.tensors[value].sizes
    )


def _strip(candidate: _Candidate) -> Members:
    """Drop the prefix, unless it names a part of the model: a layer, or only some tensors."""
    path, members, prefix = candidate.path, candidate.members, candidate.prefix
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
