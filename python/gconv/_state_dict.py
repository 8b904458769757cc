"""gconv.load(into=...) for weights that came from safetensors or torch.save.

Such a file names tensors but no modules, so PyTorch's own `load_state_dict` takes it in.
"""

import collections
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _state, _tensors
from gconv import _torch_private as private
from gconv._error import Code, Error
from gconv._snapshot import Snapshot

# As converters/state_dict/pickled_state.h has them.
_CHECKPOINT_TYPE = "checkpoint"
_VERSIONS_KEY = "torch.state_dict_metadata"


def is_state_dict(record: ir.Module) -> bool:
    modules = record.state.submodules
    return not record.functions and all(each.type_name == _CHECKPOINT_TYPE for each in modules)


def restore(root: nn.Module, record: ir.Module, device: torch.device | None) -> nn.Module:
    """Give `root` the tensors, on `device` or else where its own are, or change nothing."""
    modules = {path: private.unwrap(module) for path, module in _state.walk(root)}
    own = root.state_dict(keep_vars=True)
    # The tensors are copies, since torch.save may yet overwrite the file in place.
    with torch.inference_mode(False):
        prefix, stored = _choose(_contents(record), {_uncompiled(name) for name in own})
        values = _match(stored, own, device)
    private.set_state_dict_metadata(values, _versions(record, prefix, own))
    snapshot = Snapshot(root.modules())
    try:
        _put_unlisted(modules, stored, values, own, device)
        root.load_state_dict(values, assign=True)
    except BaseException as error:
        snapshot.restore()
        if isinstance(error, RuntimeError):
            raise Error(Code.INVALID_INPUT, f"`into` is another model: {error}") from None
        raise
    return root


def _uncompiled(name: str) -> str:
    """Drop from a dotted name what torch.compile's wrappers add."""
    return ".".join(part for part in name.split(".") if part != private.COMPILED_CHILD)


def _contents(record: ir.Module) -> Any:
    reader = _tensors.Reader(record.state, torch.device("cpu"))
    if record.state.submodules:
        return reader.decode(record.state.submodules[0].extra_state)
    return {entry.name: reader.tensor(entry.tensor) for entry in record.state.entries}


def _choose(contents: Any, wanted: set[str]) -> tuple[str, dict[str, Any]]:
    """Return the state dict, and its key if it is one member of a checkpoint."""
    members = contents.items() if isinstance(contents, Mapping) else ()
    fitting = {
        str(key): {_uncompiled(str(name)): value for name, value in member.items()}
        for key, member in (("", contents), *members)
        if isinstance(member, Mapping)
    }
    shared = {key: len(wanted & member.keys()) for key, member in fitting.items()}
    best = [key for key in shared if shared[key] == max(shared.values())]
    if not best:
        raise Error(Code.INVALID_INPUT, "it holds no state dict")
    if len(best) > 1 and "" not in best:
        raise Error(Code.INVALID_INPUT, f"several of its state dicts fit `into`: {best}")
    return best[0], fitting[best[0]]


def _match(
    stored: dict[str, Any], own: dict[str, Any], device: torch.device | None
) -> collections.OrderedDict[str, Any]:
    """Return the stored values under the module's names, as parameters where it has such."""
    values = collections.OrderedDict[str, Any]()
    placed: dict[tuple[int, bool], torch.Tensor] = {}
    by_own_tensor: dict[int, torch.Tensor] = {}
    for name in (name for name in own if _uncompiled(name) in stored):
        value, now = stored[_uncompiled(name)], own[name]
        if torch.is_tensor(value) and torch.is_tensor(now):
            key = id(value), isinstance(now, nn.Parameter)
            if key not in placed:
                placed[key] = _place(value, now, device)
            # The module's own ties hold, unless the file contradicts them.
            tied = by_own_tensor.setdefault(id(now), placed[key])
            value = tied if tied is placed[key] or tied.equal(placed[key]) else placed[key]
        values[name] = value
    # Most writers of safetensors keep only one name of a tied tensor.
    for name, now in own.items():
        if name not in values and id(now) in by_own_tensor:
            values[name] = by_own_tensor[id(now)]
    return values


def _place(tensor: torch.Tensor, now: torch.Tensor, device: torch.device | None) -> torch.Tensor:
    target = device or (tensor.device if now.is_meta else now.device)
    try:
        data = tensor.detach().to(target)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise Error(Code.DEVICE, f"cannot use {target}: {error}") from error
    return nn.Parameter(data, requires_grad=False) if isinstance(now, nn.Parameter) else data


def _put_unlisted(
    modules: dict[str, nn.Module],
    stored: dict[str, Any],
    values: dict[str, Any],
    own: dict[str, Any],
    device: torch.device | None,
) -> None:
    """Set the tensors that a state dict omits, such as buffers that are not persistent.

    Any other name goes among `values`, for the module's hooks to take or to refuse.
    """
    listed = {_uncompiled(name) for name in own}
    for name in (name for name in stored if name not in listed):
        path, _, member = name.rpartition(".")
        now, value = getattr(modules.get(path), member, None), stored[name]
        if torch.is_tensor(now) and torch.is_tensor(value) and now.shape == value.shape:
            setattr(modules[path], member, _place(value, now, device))
        else:
            values[name] = value


def _versions(record: ir.Module, prefix: str, own: dict[str, Any]) -> dict[str, Any]:
    """Return what `state_dict` recorded of each module, which tells old layouts from new."""
    stored: dict[str, Any] = {}
    try:
        for text in (text for key, text in record.notes.metadata if key == _VERSIONS_KEY):
            stored |= {_uncompiled(path): dict(item) for path, item in json.loads(text).items()}
    except (AttributeError, TypeError, ValueError):
        raise Error(Code.BAD_FILE, f"its metadata under {_VERSIONS_KEY!r} is damaged") from None
    usual = {"version": 1} if stored else {}
    return {
        path: stored.get(".".join(filter(None, (prefix, _uncompiled(path)))), usual).copy()
        for path in private.state_dict_metadata(own)
    }
