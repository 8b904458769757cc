"""gconv.load(into=...) for weights that came from safetensors or torch.save.

Such a file names tensors but no modules, so PyTorch's own `load_state_dict` takes it in.
"""

import collections
import json
from collections.abc import Container
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import in_place
from gconv._loading.state_dict_search import Members, find_state_dict
from gconv._model import module_state
from gconv._storage import tensor_codec
from gconv._torch import nn_internals
from gconv._torch.wrappers import uncompiled_path

# These must match converters/state_dict/pickled_state.h.
_CHECKPOINT_TYPE = "checkpoint"
_VERSIONS_KEY = "torch.state_dict_metadata"

_EXTRA_STATE = "_extra_state"
_CPU = torch.device("cpu")


def is_state_dict(record: ir.Module) -> bool:
    modules = record.state.submodules
    return not record.functions and all(each.type_name == _CHECKPOINT_TYPE for each in modules)


def restore(root: nn.Module, record: ir.Module, device: torch.device | None) -> nn.Module:
    """Copy the tensors into those of `root`, and move them to `device` if there is one."""
    in_place.require_usable(device)
    model = module_state.without_data_parallel(root)
    own = model.state_dict(keep_vars=True)
    wanted = {uncompiled_path(name): now for name, now in own.items()}
    path, members = find_state_dict(record.state, wanted)
    bookkeeping = {name for name, datum in members.items() if _is_bookkeeping(name, datum)}
    with torch.inference_mode(False):
        stored = _read(path, members, record.state, wanted)
        unlisted = _find_unlisted(model, stored, own)
        targets = own | unlisted
        values = _match(stored, targets)
        listed = collections.OrderedDict((n, v) for n, v in values.items() if n not in unlisted)
        nn_internals.set_state_dict_metadata(listed, _versions(record, path, own))
        at_risk = () if _fits_exactly(listed, own) else own.values()
        with in_place.undone_on_failure(model.modules(), at_risk):
            targets = _replace_unwritable(model, targets, values, device or _CPU)
            tensors = [now for now in targets.values() if torch.is_tensor(now)]
            _load_state_dict(model, listed, tensors, bookkeeping)
        for name in unlisted:
            in_place.overwrite(targets[name], values[name], device)
        for tensor in tensors if device else ():
            in_place.overwrite(tensor, tensor.detach(), device)
    return root


def _read(path: str, members: Members, state: ir.State, wanted: Container[str]) -> dict[str, Any]:
    reader, stored = tensor_codec.Reader(state, _CPU), {}
    for name, datum in members.items():
        skipped = next(ir.leaves(datum, ir.Symbol), None)
        if skipped is None:
            stored[name] = reader.decode(datum)
        elif name in wanted or not _is_bookkeeping(name, datum):
            place = module_state.join(path, name)
            problem = f"{place!r} holds an object, which gconv does not build"
            raise Error(Code.UNSUPPORTED, f"{problem}: {skipped.name}. Use torch.load.")
    return stored


def _is_bookkeeping(name: str, datum: ir.Datum) -> bool:
    """Whether it is no module's state, but something like an epoch, saved beside the tensors."""
    return not list(ir.leaves(datum, ir.TensorId)) and not name.endswith(_EXTRA_STATE)


def _find_unlisted(
    model: nn.Module, stored: dict[str, Any], own: dict[str, Any]
) -> dict[str, torch.Tensor]:
    """Return the stored tensors' targets that a state dict omits, such as some buffers."""
    modules = module_state.modules_by_path(model)
    unlisted = {}
    for name in stored.keys() - map(uncompiled_path, own):
        path, _, member = name.rpartition(".")
        now, value = getattr(modules.get(path), member, None), stored[name]
        if torch.is_tensor(now) and torch.is_tensor(value) and now.shape == value.shape:
            unlisted[name] = now
    return unlisted


def _match(stored: dict[str, Any], targets: dict[str, Any]) -> dict[str, Any]:
    """Return the stored values under the module's names. Any others are for its hooks."""
    names = {uncompiled_path(name): name for name in targets}
    values = {names.get(name, name): value for name, value in stored.items()}
    first_names: dict[int, str] = {}
    for name, now in targets.items():
        if torch.is_tensor(now) and torch.is_tensor(values.get(name)):
            first = first_names.setdefault(id(now), name)
            if not _same(values[first], values[name]):
                problem = f"it ties {first!r} and {name!r}, which differ in the file"
                raise Error(Code.INVALID_INPUT, f"`into` is another model: {problem}")
    # Most writers of safetensors keep only one name of a tied tensor.
    tied = {n: values[first_names[id(now)]] for n, now in targets.items() if id(now) in first_names}
    return tied | values


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Compares bits, so that NaN equals itself."""
    if a is b or (a.dtype, a.shape) != (b.dtype, b.shape):
        return a is b
    return torch.equal(*(each.detach().flatten().contiguous().view(torch.uint8) for each in (a, b)))


def _fits_exactly(values: dict[str, Any], own: dict[str, Any]) -> bool:
    """Whether names and shapes match. If not, the module's hooks may still accept the values."""
    return values.keys() == own.keys() and all(
        torch.is_tensor(now)
        and torch.is_tensor(values[name])
        and (nn.parameter.is_lazy(now) or now.shape == values[name].shape)
        for name, now in own.items()
    )


def _replace_unwritable(
    model: nn.Module, targets: dict[str, Any], values: dict[str, Any], device: torch.device
) -> dict[str, Any]:
    """Put real tensors in place of meta, lazy and expanded ones, and return the new targets."""
    replacements: dict[int, torch.Tensor] = {}
    made: dict[tuple[int, bool], torch.Tensor] = {}  # The file's ties hold among them.
    for name, now in targets.items():
        if not torch.is_tensor(now) or in_place.is_writable(now) or id(now) in replacements:
            continue
        value, is_lazy = values.get(name), nn.parameter.is_lazy(now)
        if torch.is_tensor(value) and (is_lazy or value.shape == now.shape):
            key = id(value), isinstance(now, nn.Parameter)
            if key not in made:
                made[key] = _in_place_of(now, value, device)
            replacements[id(now)] = made[key]
        elif not is_lazy:  # A hook may yet fill it from another name.
            replacements[id(now)] = _in_place_of(now, torch.zeros_like(now, device=_CPU), device)
    for module in model.modules():
        for name, now in module_state.tensors_and_attributes(module).items():
            if id(now) in replacements:
                setattr(module, name, replacements[id(now)])
    return {name: replacements.get(id(now), now) for name, now in targets.items()}


def _in_place_of(now: torch.Tensor, value: torch.Tensor, device: torch.device) -> torch.Tensor:
    data = value.detach().to(device if now.is_meta else now.device)
    data = data if in_place.is_writable(data) else data.contiguous()
    if not isinstance(now, nn.Parameter):
        return data
    return nn.Parameter(data, now.requires_grad and (data.is_floating_point() or data.is_complex()))


def _load_state_dict(
    model: nn.Module, values: dict[str, Any], tensors: list[torch.Tensor], bookkeeping: set[str]
) -> None:
    inference = any(not nn.parameter.is_lazy(each) and each.is_inference() for each in tensors)
    try:
        with torch.inference_mode(inference):
            missing, unexpected = model.load_state_dict(values, strict=False)
    except RuntimeError as error:
        raise Error(Code.INVALID_INPUT, f"`into` is another model: {error}") from None
    surplus = [name for name in unexpected if name not in bookkeeping]
    if missing or surplus:
        sides = (("the file", missing), ("`into`", surplus))
        problem = ", and ".join(f"{side} lacks {names[:10]}" for side, names in sides if names)
        raise Error(Code.INVALID_INPUT, f"`into` is another model: {problem}")


def _versions(record: ir.Module, prefix: str, own: dict[str, Any]) -> dict[str, Any]:
    """Return what `state_dict` recorded of each module, which tells old layouts from new."""
    stored: dict[str, Any] = {}
    try:
        for text in (text for key, text in record.notes.metadata if key == _VERSIONS_KEY):
            stored |= {uncompiled_path(path): dict(item) for path, item in json.loads(text).items()}
    except (AttributeError, TypeError, ValueError):
        raise Error(Code.BAD_FILE, f"its metadata under {_VERSIONS_KEY!r} is damaged") from None
    # A file that was once loaded with assign=True says so here, and would replace the tensors.
    for item in stored.values():
        item.pop("assign_to_params_buffers", None)
    usual = {"version": 1} if stored else {}
    return {
        path: stored.get(module_state.join(prefix, uncompiled_path(path)), usual).copy()
        for path in nn_internals.state_dict_metadata(own)
    }
