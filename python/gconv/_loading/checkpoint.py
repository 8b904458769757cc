"""gconv.load for a checkpoint: returns its tree, and restores the objects that it is given."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import in_place, into_module
from gconv._model import checkpoints, module_state, snapshots
from gconv._model.checkpoints import field, is_record
from gconv._storage import plain_data, tensor_codec
from gconv._torch import nn_internals

_CONTAINERS = (dict, list, tuple)
_SEQUENCE_KINDS = (ir.CollectionKind.LIST, ir.CollectionKind.TUPLE)


def load(
    state: ir.State, reader: tensor_codec.Reader, into: Any, device: torch.device | None
) -> Any:
    root = state.submodules[0]
    tree = root.attributes if root.extra_state is ir.ABSENT else root.extra_state
    decoder = _Decoder(state, reader)
    restorer = _Restorer(decoder, device)
    with torch.inference_mode(False), reader.batch():
        if into is None:
            return decoder.decode(tree)
        if not _holds_objects(into) and not isinstance(into, _CONTAINERS):
            problem = f"`into` is a {type(into).__name__}"
            raise Error(Code.INVALID_INPUT, f"{problem}. Pass a tree like the one that was saved.")
        result = restorer.plan(into, _part_for(into, tree), "into")
    restorer.apply()
    return result


def _part_for(into: Any, tree: ir.Datum) -> ir.Datum:
    """A module that is passed alone gets the checkpoint's only module."""
    if not isinstance(into, nn.Module) or not isinstance(tree, ir.Collection):
        return tree
    found = {
        key: item
        for key, item in zip(tree.keys or range(len(tree.items)), tree.items, strict=True)
        if isinstance(key, str | int)
        and (is_record(item, checkpoints.MODULE) or is_record(item, checkpoints.STATE_DICT))
    }
    if len(found) > 1:
        remedy = f"Choose one, as in into={{{next(iter(found))!r}: model}}."
        raise Error(Code.INVALID_INPUT, f"it has the modules {list(found)}. {remedy}")
    return next(iter(found.values()), tree)


def _is_object(value: Any) -> bool:
    """Whether it is restored in place, as opposed to plain data, which is replaced."""
    return isinstance(value, torch.Tensor | np.ndarray) or bool(checkpoints.state_access(value))


def _holds_objects(value: Any) -> bool:
    return any(map(_is_object, snapshots.contained([value])))


class _Decoder:
    """Gives a module or any other object as its state."""

    def __init__(self, state: ir.State, reader: tensor_codec.Reader) -> None:
        self._state, self._reader = state, reader
        self._array_reader = tensor_codec.Reader(state, torch.device("cpu"))

    def decode(self, datum: ir.Datum) -> Any:
        return plain_data.decode(datum, self._decode_other, [tensor_codec.SIZE_TYPE])

    def module_tree(self, record: ir.Collection) -> dict[str, module_state.ModuleState]:
        prefix = field(record, "path", str) + "."
        entries = [
            replace(each, name=each.name.removeprefix(prefix))
            for each in self._state.entries
            if each.name.startswith(prefix)
        ]
        submodules = [
            replace(each, path=each.path[len(prefix) :])
            for each in self._state.submodules
            if f"{each.path}.".startswith(prefix)
        ]
        return module_state.read(ir.State(entries=entries, submodules=submodules), self._reader)

    def _decode_other(self, datum: ir.Datum) -> Any:
        if not isinstance(datum, ir.Collection) or datum.kind != ir.CollectionKind.OBJECT:
            return self._reader.decode(datum)
        try:
            return self._decode_record(datum)
        except (AttributeError, TypeError, ValueError, SyntaxError) as error:
            raise Error(Code.BAD_FILE, f"a {datum.type_name!r} in it is damaged: {error}") from None

    def _decode_record(self, record: ir.Collection) -> Any:
        match record.type_name:
            case checkpoints.MODULE:
                state = self.decode(field(record, "state"))
                state.update({k: v.detach() for k, v in state.items() if torch.is_tensor(v)})
                return state
            case checkpoints.OBJECT:
                return self.decode(field(record, "state"))
            case checkpoints.STATE_DICT:
                items = self.decode(field(record, "items"))
                nn_internals.set_state_dict_metadata(items, self.decode(field(record, "metadata")))
                return items
            case checkpoints.BIG_INT:
                return int(field(record, "hex", str), 16)
            case checkpoints.SCALAR:
                data = self.decode(field(record, "data", ir.Blob))
                return np.frombuffer(data, field(record, "dtype", str)).reshape(())[()]
            case checkpoints.ARRAY:
                tensor = self._array_reader.tensor(field(record, "data", ir.TensorId))
                raw = tensor_codec.row_major_bytes(tensor).numpy()
                shape = self.decode(field(record, "shape"))
                return raw.view(field(record, "dtype", str)).reshape(shape)
        raise Error(Code.UNSUPPORTED, f"it holds a {record.type_name!r}. Upgrade gconv.")


class _Restorer:
    """Matches a tree of objects to the stored one, and then changes all of them or none."""

    def __init__(self, decoder: _Decoder, device: torch.device | None) -> None:
        self._decoder, self._device = decoder, device
        self._modules: list[nn.Module] = []
        self._tensors: list[torch.Tensor] = []
        # An optimiser puts its state where its parameters are, so these come before the objects.
        self._tensor_steps: list[tuple[str, Callable[[], object]]] = []
        self._objects: list[tuple[str, checkpoints.StateAccess, Any]] = []
        self._final_steps: list[Callable[[], object]] = []  # None of these can fail.

    def plan(self, own: Any, datum: ir.Datum, place: str) -> Any:
        """Return what the loaded tree has at this place."""
        if isinstance(own, nn.Module):
            self._plan_module(own, datum, place)
        elif isinstance(own, torch.Tensor | np.ndarray):
            self._plan_array(own, self._decoder.decode(datum), place)
        elif access := checkpoints.state_access(own):
            saved = field(datum, "type") if is_record(datum, checkpoints.OBJECT) else None
            if saved not in (None, type(own).__name__):
                remedy = "To restore it anyway, pass its part of gconv.load(path) to it yourself."
                problem = f"{place} is a {type(own).__name__}, and the file has a {saved!r}"
                raise Error(Code.INVALID_INPUT, f"{problem}. {remedy}")
            self._objects.append((place, access, self._decoder.decode(datum)))
        elif isinstance(own, _CONTAINERS) and _holds_objects(own):
            return self._plan_container(own, datum, place)
        else:
            return self._refilled(own, self._decoder.decode(datum))
        return own

    def apply(self) -> None:
        in_place.require_usable(self._device)
        members = (module_state.tensors_and_attributes(each).values() for each in self._modules)
        at_risk = snapshots.contained([self._tensors, *map(list, members)])
        with contextlib.ExitStack() as undo:
            with in_place.undone_on_failure(self._modules, at_risk):
                for place, step in self._tensor_steps:
                    with _reported(place):
                        step()
                for place, access, state in self._objects:
                    with _reported(place):
                        undo.callback(access.set, copy.deepcopy(access.get()))
                        access.set(state)
            undo.pop_all()
        for step in self._final_steps:
            step()

    def _plan_module(self, own: nn.Module, datum: ir.Datum, place: str) -> None:
        self._modules += own.modules()
        step: Callable[[], object]
        if is_record(datum, checkpoints.MODULE):
            tree = self._decoder.module_tree(datum)
            step = functools.partial(into_module.restore, own, tree, {}, self._device)
        else:
            step = functools.partial(
                _load_state_dict, own, self._decoder.decode(datum), self._device
            )
        self._tensor_steps.append((place, step))

    def _plan_array(self, own: Any, stored: Any, place: str) -> None:
        is_tensor = torch.is_tensor(own)
        kind = torch.Tensor if is_tensor else np.ndarray
        if not isinstance(stored, kind) or (stored.dtype, stored.shape) != (own.dtype, own.shape):
            problem = f"{place} is {_describe(own)}, and the file has {_describe(stored)}"
            raise Error(Code.INVALID_INPUT, f"{problem}. Leave it out to get the stored one.")
        if not (in_place.is_writable(own) if is_tensor else own.flags.writeable):
            problem = f"{place} cannot be written to"
            raise Error(Code.INVALID_INPUT, f"{problem}. Leave it out to get the stored one.")
        if isinstance(stored, torch.Tensor):
            self._tensors.append(own)
            step = functools.partial(in_place.overwrite, own, stored, self._device)
            self._tensor_steps.append((place, step))
        else:
            self._final_steps.append(lambda: np.copyto(own, stored))

    def _plan_container(self, own: Any, datum: ir.Datum, place: str) -> Any:
        is_dict = isinstance(own, dict)
        datum = field(datum, "items") if is_record(datum, checkpoints.STATE_DICT) else datum
        kinds = [ir.CollectionKind.DICT] if is_dict else _SEQUENCE_KINDS
        if not isinstance(datum, ir.Collection) or datum.kind not in kinds:
            problem = f"{place} is a {type(own).__name__}, and the file has something else there"
            raise Error(Code.INVALID_INPUT, problem)
        given = own if is_dict else dict(enumerate(own))
        keys = self._decoder.decode(replace(datum, items=[None] * len(datum.items)))
        stored = dict(zip(keys if is_dict else range(len(keys)), datum.items, strict=True))
        for key in (key for key in given if key not in stored and _holds_objects(given[key])):
            problem = f"the file has nothing for {place}[{key!r}]"
            raise Error(Code.INVALID_INPUT, f"{problem}. It has {list(stored)[:20]}.")
        items = given | {
            key: self.plan(given.get(key), item, f"{place}[{key!r}]")
            for key, item in stored.items()
        }
        if isinstance(own, tuple):
            return getattr(own, "_make", tuple)(items.values())
        return self._refilled(own, items if is_dict else list(items.values()))

    def _refilled(self, own: Any, stored: Any) -> Any:
        """Others may hold a list or a dict too, so it is kept and given the stored items."""
        for kind, add in ((dict, "update"), (list, "extend"), (set, "update")):
            if isinstance(own, kind) and isinstance(stored, kind):
                self._final_steps += (own.clear, functools.partial(getattr(own, add), stored))
                return own
        return stored


def _load_state_dict(module: nn.Module, state: Any, device: torch.device | None) -> None:
    if any(each.is_meta for each in (*module.parameters(), *module.buffers())):
        raise Error(Code.INVALID_INPUT, "it is on the meta device. Call to_empty() first.")
    module.to(device).load_state_dict(state)


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor | np.ndarray):
        return f"{value.dtype} of shape {list(value.shape)}"
    return f"a {type(value).__name__}"


@contextlib.contextmanager
def _reported(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(error.code, f"{place}: {error}") from error.__cause__
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        problem = f"{place} does not take the stored state ({type(error).__name__}: {error})"
        raise Error(Code.INVALID_INPUT, problem) from error
