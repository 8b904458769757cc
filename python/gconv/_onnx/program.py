"""All of an ONNX model that a module does not change: its graph, and the graph's constants."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from gconv import _ir as ir
from gconv import _native
from gconv._error import Code, Error
from gconv._onnx import inputs, operators, planning, sizes, tensor_roles, weights
from gconv._onnx.support.core import Packed
from gconv._storage import files, tensor_codec
from gconv._storage.temporary import temporary_path

_CPU = torch.device("cpu")
_MAX_LISTED = 10


class Program:
    """It keeps nothing of the file open, and has no copy of the weights."""

    def __init__(self, stored: _native.Module, record: ir.Module) -> None:
        _require_runnable(stored)
        state = record.state
        self.plan = planning.make_plan(record)
        self.inputs = inputs.describe(record.functions[0])
        self.weights = _describe_weights(record)
        held = {weight.tensor for weight in self.weights}
        reader = tensor_codec.Reader(replace(state, entries=[]), _CPU)
        keys = [key for key in range(len(state.tensors)) if key not in held]
        constants = {key: _read(state, ir.TensorId(key), reader) for key in keys}
        self._constants = {key: _as_operand(state.tensors[key], x) for key, x in constants.items()}

        zeros = {x.tensor: torch.zeros((), dtype=x.dtype, device=_CPU) for x in self.weights}
        self._state = _with_elements(state, constants | zeros)
        self._notes, self._producers = record.notes, record.producers
        self._source = stored.revised(self.record({}))

    def constants_on(self, device: torch.device) -> dict[int, Any]:
        return {key: _moved(x, device) for key, x in self._constants.items()}

    def record(self, tensors: Mapping[int, torch.Tensor]) -> ir.Module:
        """Describe the model, apart from its functions, with these as its weights."""
        state = _with_elements(self._state, tensors)
        return ir.Module([], state, notes=replace(self._notes), producers=self._producers)

    def complete(self, record: ir.Module) -> _native.Module:
        """Add the functions to such a record."""
        return self._source.revised(record)

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        with temporary_path("model.gmod", "a loaded ONNX model") as local:
            self._source.save(local, False, False, 0, None)
            return _from_archive, (local.read_bytes(),)


def _from_archive(archive: bytes) -> Program:
    stored = files.open_model(archive)
    return Program(stored, stored.record())


def _require_runnable(stored: _native.Module) -> None:
    rows = json.loads(stored.examine("python"))["unsupported"]
    if rows:
        named = (f"{row['operator']} ({'; '.join(row['reasons'])})" for row in rows[:_MAX_LISTED])
        more = f", and {len(rows) - _MAX_LISTED} more" * (len(rows) > _MAX_LISTED)
        remedy = "gconv.examine says whether a Session can run the model."
        problem = f"PyTorch cannot run {', '.join(named)}{more}"
        raise Error(Code.UNSUPPORTED, f"{problem}. {remedy}")


def _describe_weights(record: ir.Module) -> tuple[weights.Weight, ...]:
    """Entries that are tied become one weight."""
    entries = (record.state.entries[i] for i in tensor_roles.state_entries(record))
    names = {int(entry.tensor): entry.name for entry in entries}
    described = []
    for key, route in zip(names, weights.routes(list(names.values())), strict=True):
        tensor = record.state.tensors[key]
        dtype = tensor_codec.decode_dtype(tensor.dtype)
        described.append(weights.Weight(key, route, dtype, tuple(tensor.sizes)))
    return tuple(described)


def _is_opaque(tensor: ir.Tensor) -> bool:
    return not hasattr(torch, tensor.dtype.name)


def _read(state: ir.State, key: ir.TensorId, reader: tensor_codec.Reader) -> torch.Tensor:
    """A tensor whose dtype PyTorch lacks is read as its bytes."""
    tensor = state.tensors[key]
    if tensor.storage is None or not _is_opaque(tensor):
        return reader.tensor(key).detach()
    storage = state.storages[tensor.storage]
    data = torch.empty(storage.size, dtype=torch.uint8, device=_CPU)
    _native.copy_storages([(storage, data)])
    return data


def _as_operand(tensor: ir.Tensor, data: torch.Tensor) -> Any:
    if sizes.fits(tensor):
        return sizes.Sizes(data.reshape(-1).tolist(), tuple(data.shape), data.dtype)
    if _is_opaque(tensor):
        return Packed(data, operators.annotation(tensor.dtype, tensor.sizes))
    return data


def _moved(operand: Any, device: torch.device) -> Any:
    if isinstance(operand, Packed):
        return Packed(operand.get_buffer("data").to(device), operand.annotation)
    return operand.to(device) if isinstance(operand, torch.Tensor) else operand


def _with_elements(state: ir.State, elements: Mapping[int, torch.Tensor]) -> ir.State:
    """Give each tensor a storage of its own. One that is given a scalar repeats that."""
    result = ir.State(entries=state.entries)
    for key, tensor in enumerate(state.tensors):
        if key in elements:
            data = elements[key].detach().contiguous()
            storage = tensor_codec.row_major(data)
            if not _is_opaque(tensor):
                strides = torch.empty(data.shape, device="meta").expand(tensor.sizes).stride()
                tensor = replace(tensor, strides=list(strides), offset=0)
        else:
            assert tensor.storage is not None
            storage = state.storages[tensor.storage]
        result.tensors.append(replace(tensor, storage=ir.StorageId(key)))
        result.storages.append(storage)
    return result
