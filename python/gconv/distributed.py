"""A writer and a reader of .gmod shards, for `torch.distributed.checkpoint`.

A checkpoint is a folder. Each rank writes one shard, under a name that is new for each save, and
then `index.gmod`, which lists them, is replaced in one step.
"""

import collections
import contextlib
import io
import os
import pickle
import re
import secrets
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

from gconv import _extras

_extras.require("torch", __name__)

import torch
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
    WriteItem,
    WriteItemType,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from gconv import _ir as ir
from gconv import _native
from gconv._error import Code, Error
from gconv._storage import files, plain_data, tensor_codec
from gconv._storage.folders import Folder
from gconv._storage.urls import INDEX

__all__ = ["Reader", "Writer"]

_Path = str | os.PathLike[str]
_Result = TypeVar("_Result")

_INDEX_TYPE = "gconv.distributed.Index"
_SHARD = re.compile(r"shard-\d+\.[0-9a-f]{16}\.gmod")
_CPU = torch.device("cpu")


class Writer(StorageWriter):
    """Saves to the folder `path`, which every rank must see. A checkpoint there is replaced.

    With `base`, another checkpoint or this one, each shard is a difference from that rank's there.
    """

    def __init__(self, path: _Path, *, compress: bool = False, base: _Path | None = None) -> None:
        self._base = None if base is None else Folder(base)
        self._folder, self._compress, self._rank = Folder(path), compress, 0

    def reset(self, checkpoint_id: _Path | None = None) -> None:
        self._folder = Folder(checkpoint_id) if checkpoint_id else self._folder

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: _Path) -> bool:
        return files.is_path(checkpoint_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise Error(Code.UNSUPPORTED, "without collectives, no rank could commit a checkpoint")
        self._rank = kwargs.get("rank", 0)

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        self._folder.create()
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        # The name is no part of the plan, since a planner may cache that from one save to the next.
        name = f"shard-{self._rank}.{secrets.token_hex(8)}.gmod"
        items: list[ir.Datum] = []
        writer, sizes = tensor_codec.Writer(), []
        for item in plan.items:
            data = planner.resolve_data(item)
            if item.type == WriteItemType.BYTE_IO:
                assert isinstance(data, io.BytesIO)
                size, datum = data.getbuffer().nbytes, _encode_object(item.index.fqn, data, writer)
            else:
                assert isinstance(data, torch.Tensor)
                size, datum = data.nbytes, writer.add(_compact(data))
                writer.state.entries.append(ir.Entry(_label(item), datum, ir.EntryKind.BUFFER))
            sizes.append(size)
            items.append(datum)
        if not items:
            return _finished([])
        record = _record(name, ir.Collection(ir.CollectionKind.LIST, items), writer.state)
        base, offered = self._adopt_base()
        self._folder.write(name, record, self._compress, base)
        needed = _shard_names(files.open_model(self._folder / name, whole=False)) if base else []
        return _finished(
            [
                WriteResult(item.index, size, _Written(_Place(name, position), needed, offered))
                for position, (item, size) in enumerate(zip(plan.items, sizes, strict=True))
            ]
        )

    def _adopt_base(self) -> tuple[_native.Module | None, list[str]]:
        """Return this rank's shard in the base, if it has one, and the names of its chain."""
        names = _shards(_read_index(self._base).storage_data) if self._base else ()
        name = next((each for each in names if each.startswith(f"shard-{self._rank}.")), None)
        if self._base is None or name is None:
            return None, []
        base = files.open_model(self._base / name)
        chain = _shard_names(base)
        self._folder.adopt(self._base, chain)
        return base, chain

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        written = {result.index: result.storage_data for rank in results for result in rank}
        places = {index: astuple(each.place) for index, each in written.items()}
        needed = {name for each in written.values() for name in each.needed}
        old = {name for each in written.values() for name in each.offered}
        with contextlib.suppress(Error):
            old |= _files_of(self._folder)
        writer = tensor_codec.Writer()
        try:
            index = writer.encode(_describe(metadata, places) | {"chains": sorted(needed)})
        except plain_data.NotPlainError as error:
            raise Error(Code.UNSUPPORTED, f"the planner's data holds {error}") from None
        self._folder.write(INDEX, _record(_INDEX_TYPE, index, writer.state), False, None)
        for name in old - needed:
            self._folder.discard(name)


class Reader(StorageReader):
    """Loads from the folder `path`, on any number of ranks. Each reads only the parts it needs."""

    def __init__(self, path: _Path) -> None:
        self._folder = Folder(path)
        self._places: dict[MetadataIndex, _Place] = {}

    def reset(self, checkpoint_id: _Path | None = None) -> None:
        self._folder = Folder(checkpoint_id) if checkpoint_id else self._folder

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: _Path) -> bool:
        return files.is_path(checkpoint_id)

    def read_metadata(self) -> Metadata:
        return _read_index(self._folder)

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        self._places = metadata.storage_data

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        requests = collections.defaultdict(list)
        for item in plan.items:
            requests[self._places[item.storage_index].shard].append(item)
        for name, items in requests.items():
            contents, reader = _read(self._folder / name, name)
            for item in items:
                with _reported_as_malformed(self._folder / name):
                    value = reader.decode(contents.items[self._places[item.storage_index].position])
                    if item.type == LoadItemType.TENSOR:
                        spans = zip(item.storage_offsets, item.lengths, strict=True)
                        value = value[tuple(slice(start, start + count) for start, count in spans)]
                        if value.shape != item.lengths:
                            raise ValueError("a tensor is smaller than the index says")
                _deliver(item, value, planner)
        return _finished(None)


@dataclass(frozen=True)
class _Place:
    shard: str
    position: int


@dataclass(frozen=True)
class _Written:
    """What a rank tells the one that commits the checkpoint."""

    place: _Place
    needed: list[str]  # If its shard is a difference, the files that it is read from.
    offered: list[str]  # The files that it might have needed.


def _shard_names(shard: _native.Module) -> list[str]:
    """Its own name and its bases', but for those that only a hidden link keeps."""
    return list(filter(_SHARD.fullmatch, (each.rpartition("/")[2] for each in shard.chain())))


def _finished(result: _Result) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def _label(item: WriteItem) -> str:
    """Name a whole tensor as the state dict does, and a part of one with its slices."""
    assert item.tensor_data is not None
    chunk = item.tensor_data.chunk
    if chunk.sizes == item.tensor_data.size:
        return item.index.fqn
    spans = zip(chunk.offsets, chunk.sizes, strict=True)
    return f"{item.index.fqn}[{', '.join(f'{start}:{start + count}' for start, count in spans)}]"


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """A view would bring all of its storage along."""
    data = tensor.detach().cpu()
    return data if data.untyped_storage().nbytes() == data.nbytes else data.clone()


def _encode_object(name: str, pickled: io.BytesIO, writer: tensor_codec.Writer) -> ir.Datum:
    """The planner has just pickled the object. What is stored is the plain data itself."""
    try:
        return writer.encode(torch.load(io.BytesIO(pickled.getvalue()), weights_only=True))
    except (pickle.UnpicklingError, plain_data.NotPlainError) as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        what = f"a {named[1]}" if named else error
        message = f"{name!r} holds {what}, and a checkpoint holds only tensors and plain data"
        raise Error(Code.UNSUPPORTED, message) from None


def _deliver(item: ReadItem, value: Any, planner: LoadPlanner) -> None:
    if item.type == LoadItemType.TENSOR:
        target = planner.resolve_tensor(item).detach()
        target.copy_(value)
        planner.commit_tensor(item, target)
    else:
        # The planner unpickles what it is given, so that is made here, out of plain data.
        pickled = io.BytesIO()
        torch.save(value, pickled)
        planner.load_bytes(item, io.BytesIO(pickled.getvalue()))


def _record(kind: str, contents: ir.Datum, state: ir.State) -> ir.Module:
    state.submodules.append(ir.Submodule("", kind, training=False, extra_state=contents))
    return ir.Module(state=state, producers=[("torch", str(torch.__version__))])


def _read(path: _Path, kind: str) -> tuple[ir.Datum, tensor_codec.Reader]:
    """Open what `_record` described. A shard's kind is its name, so no other passes for it."""
    state = files.open_model(path, whole=False).record().state
    if [submodule.type_name for submodule in state.submodules] != [kind]:
        raise Error(Code.BAD_FILE, f"{path} is no part of this checkpoint")
    return state.submodules[0].extra_state, tensor_codec.Reader(state, _CPU)


@contextlib.contextmanager
def _reported_as_malformed(path: _Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Error(Code.BAD_FILE, f"{path} is malformed: {error!r}") from error


def _describe(metadata: Metadata, places: dict[MetadataIndex, Any]) -> dict[str, Any]:
    """Return the index, as plain data."""
    items: dict[str, Any] = {}
    for name, item in metadata.state_dict_metadata.items():
        if isinstance(item, TensorStorageMetadata):
            items[name] = {
                "dtype": item.properties.dtype,
                "requires_grad": item.properties.requires_grad,
                "size": item.size,
                "chunks": [
                    (chunk.offsets, chunk.sizes, places[MetadataIndex(name, chunk.offsets)])
                    for chunk in item.chunks
                ],
            }
        else:
            items[name] = {"place": places[MetadataIndex(name)]}
    return {"items": items, "planner": metadata.planner_data}


def _files_of(folder: Folder) -> set[str]:
    """The shards of the checkpoint in the folder, and their bases."""
    contents, reader = _read(folder / INDEX, _INDEX_TYPE)
    with _reported_as_malformed(folder / INDEX):
        chains = set(filter(_SHARD.fullmatch, reader.decode(contents).get("chains", ())))
    return _shards(_read_index(folder).storage_data) | chains


def _read_index(folder: Folder) -> Metadata:
    contents, reader = _read(folder / INDEX, _INDEX_TYPE)
    with _reported_as_malformed(folder / INDEX):
        index = reader.decode(contents)
        places: dict[MetadataIndex, _Place] = {}
        metadata = Metadata({}, index["planner"], places)
        for name, item in index["items"].items():
            if "place" in item:
                places[MetadataIndex(name)] = _Place(*item["place"])
                metadata.state_dict_metadata[name] = BytesStorageMetadata()
                continue
            chunks = []
            for offsets, sizes, place in item["chunks"]:
                places[MetadataIndex(name, offsets)] = _Place(*place)
                chunks.append(ChunkStorageMetadata(offsets, sizes))
            properties = TensorProperties(item["dtype"], requires_grad=item["requires_grad"])
            stored = TensorStorageMetadata(properties, item["size"], chunks)
            metadata.state_dict_metadata[name] = stored
        if not all(map(_SHARD.fullmatch, _shards(places))):
            raise ValueError("it names a file that is not a shard")
    return metadata


def _shards(places: dict[MetadataIndex, _Place]) -> set[str]:
    return {place.shard for place in places.values()}
