"""Takes the state of a tree of modules, optimisers, tensors and plain data."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from gconv import _ir as ir
from gconv._capture.to_ir import unique_name
from gconv._error import Code, Error
from gconv._model import checkpoints, module_state
from gconv._model.checkpoints import make_record
from gconv._model.module_state import join
from gconv._saving.capture import CapturedModel
from gconv._storage import plain_data, tensor_codec
from gconv._torch import nn_internals, wrappers

_SEQUENCES = (list, tuple)
_DICTS = (dict, collections.OrderedDict, collections.Counter)


def capture(tree: Any) -> CapturedModel:
    writer = tensor_codec.Writer()
    root = ir.Submodule("", checkpoints.ROOT_TYPE, training=False)
    writer.state.submodules.append(root)
    encoder = _Encoder(writer)
    datum = encoder.encode(tree, "" if type(tree) in (*_DICTS, *_SEQUENCES) else "value", 0)
    # As attributes, a dict's items are listed by `inspect` and compared one by one by `diff`.
    if type(tree) is dict:
        root.attributes = datum
    else:
        root.extra_state = datum
    return CapturedModel(writer, settings=[], graphs=[], omitted=encoder.omitted)


class _Encoder:
    """Names each tensor by its path in the tree, which is how a base's tensors are paired."""

    def __init__(self, writer: tensor_codec.Writer) -> None:
        self.omitted: list[str] = []
        self._writer = writer

    def encode(self, value: Any, path: str, depth: int) -> ir.Datum:
        try:
            return self._encode(value, path, depth)
        except plain_data.NotPlainError as error:
            remedy = "Store plain data in its place, or give it state_dict and load_state_dict."
            message = f"a checkpoint cannot keep {path[:200]!r}, which is or holds {error}"
            raise Error(Code.UNSUPPORTED, f"{message}. {remedy}") from None

    def _encode(self, value: Any, path: str, depth: int) -> ir.Datum:
        plain_data.require_depth(depth)
        if torch.is_tensor(value):
            return self._tensor(value, path)
        if isinstance(value, nn.Module):
            return self._module(value, path)
        if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._array(value, path)
        if type(value) is int and not plain_data.fits_int64(value):
            return make_record(checkpoints.BIG_INT, hex=hex(value))
        if type(value) in (*_DICTS, *_SEQUENCES):
            return self._container(value, path, depth)
        if access := checkpoints.state_access(value):
            state = self.encode(access.get(), path, depth + 1)
            return make_record(checkpoints.OBJECT, type=type(value).__name__, state=state)
        return _constant(value, depth)

    def _container(self, value: Any, path: str, depth: int) -> ir.Datum:
        container: ir.Collection = _constant(type(value)(), depth)
        items = value if isinstance(value, dict) else dict(enumerate(value))
        for name, item in zip(_distinct_names(items), items.values(), strict=True):
            container.items.append(self.encode(item, join(path, name), depth + 1))
        if isinstance(value, dict):
            container.keys = [_constant(key, depth + 1) for key in value]
        return _with_versions(container, nn_internals.state_dict_metadata(value))

    def _tensor(self, tensor: torch.Tensor, path: str) -> ir.TensorId:
        try:
            key = self._writer.add(tensor)
        except Error as error:
            raise Error(error.code, f"{path}: {error}") from None
        is_parameter = isinstance(tensor, nn.Parameter)
        kind = ir.EntryKind.PARAMETER if is_parameter else ir.EntryKind.BUFFER
        self._writer.state.entries.append(ir.Entry(path, key, kind))
        return key

    def _array(self, value: Any, path: str) -> ir.Datum:
        array = np.require(value, requirements=["C", "W", "E"])
        if array.dtype.kind not in "biufcmMSU":
            raise plain_data.NotPlainError(f"NumPy data of dtype {array.dtype}")
        if isinstance(value, np.generic):
            data = _constant(array.tobytes())
            return make_record(checkpoints.SCALAR, dtype=array.dtype.str, data=data)
        try:
            tensor = torch.from_numpy(array)
        except (TypeError, ValueError):  # Torch lacks strings, dates and other byte orders.
            tensor = torch.from_numpy(np.frombuffer(bytearray(array.tobytes()), np.uint8))
        shape, data = _constant(array.shape), self._tensor(tensor, path)
        return make_record(checkpoints.ARRAY, dtype=array.dtype.str, shape=shape, data=data)

    def _module(self, module: nn.Module, path: str) -> ir.Datum:
        """Store all that a saved module has, and its state dict as references to those tensors."""
        state = self._writer.state
        entry_count, module_count = len(state.entries), len(state.submodules)
        try:
            self.omitted += (join(path, x) for x in module_state.collect(module, self._writer))
            own = module.state_dict(keep_vars=True)
            items = self._writer.encode(collections.OrderedDict(_uncompiled(own.items())))
        except Error as error:
            raise Error(error.code, f"{path}: {error}") from None
        for entry in state.entries[entry_count:]:
            entry.name = join(path, entry.name)
        for submodule in state.submodules[module_count:]:
            submodule.path = join(path, submodule.path)
        versions = _uncompiled(nn_internals.state_dict_metadata(own).items())
        return make_record(checkpoints.MODULE, path=path, state=_with_versions(items, versions))


def _constant(value: Any, depth: int = 0) -> ir.Datum:
    return plain_data.encode(value, tensor_codec.encode_constant, depth)


def _uncompiled(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {wrappers.uncompiled_path(name): value for name, value in pairs}


def _with_versions(items: ir.Datum, versions: dict[str, Any]) -> ir.Datum:
    """Without its modules' versions, `load_state_dict` would assume their oldest layouts."""
    if not versions:
        return items
    return make_record(checkpoints.STATE_DICT, items=items, metadata=_constant(versions))


def _distinct_names(keys: Iterable[Any]) -> list[str]:
    """Return a name for each key, such that no name equals another or is a path inside it."""
    texts = [str(key).strip(".") or "_" for key in keys]
    present = set(texts)
    parents = [list(itertools.accumulate(text.split(".")[:-1], join)) for text in texts]
    # A name that has to change must not become a parent of one that does not.
    reserved = set(itertools.chain.from_iterable(parents)) - present
    return [
        unique_name(text.replace(".", "_") if present.intersection(above) else text, reserved)
        for text, above in zip(texts, parents, strict=True)
    ]
