"""torch's tensors and constants in the IR's state, and back, with ties and views kept."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._native import Storage, copy_storages, upload
from gconv._storage import plain_data

_DTYPES = {dtype: getattr(torch, dtype.name) for dtype in ir.DType if hasattr(torch, dtype.name)}
_CODES = {torch_dtype: dtype for dtype, torch_dtype in _DTYPES.items()}
_SYMBOLS = {
    str(value): value
    for value in vars(torch).values()
    if type(value) in (torch.layout, torch.memory_format)
}
SIZE_TYPE = "torch.Size"


def encode_dtype(dtype: torch.dtype) -> ir.DType:
    if dtype not in _CODES:
        raise Error(Code.UNSUPPORTED, f"gconv has no dtype for {dtype}")
    return _CODES[dtype]


def decode_dtype(dtype: ir.DType) -> torch.dtype:
    if dtype not in _DTYPES:
        raise Error(Code.UNSUPPORTED, f"torch has no dtype for {dtype.name}")
    result: torch.dtype = _DTYPES[dtype]
    return result


def decode_device(device: ir.Device | None) -> torch.device:
    kind, index = (device.kind, device.index) if device else ("cpu", None)
    try:
        return torch.device(kind if index is None else f"{kind}:{index}")
    except RuntimeError:
        raise Error(Code.DEVICE, f"torch does not know {device}") from None


def encode_constant(value: object) -> ir.Datum:
    """Encode a dtype, a device, a layout or a size. This serves as `other` in plain_data.encode."""
    if isinstance(value, torch.dtype) and value in _CODES:
        return _CODES[value]
    if isinstance(value, torch.device):
        return ir.Device(value.type, value.index)
    if isinstance(value, torch.layout | torch.memory_format):
        return ir.Symbol(str(value))
    if isinstance(value, torch.Size):
        return ir.Collection(ir.CollectionKind.TUPLE, list(value), [], SIZE_TYPE)
    return plain_data.refuse(value)


def decode_constant(datum: ir.Datum) -> Any:
    if isinstance(datum, ir.DType):
        return decode_dtype(datum)
    if isinstance(datum, ir.Device):
        return decode_device(datum)
    if isinstance(datum, ir.Symbol) and datum.name in _SYMBOLS:
        return _SYMBOLS[datum.name]
    raise Error(Code.UNSUPPORTED, f"{datum!r} has no meaning in PyTorch")


def require_storable(tensor: torch.Tensor) -> None:
    kind = type(tensor)
    unstorable = {
        f"a {plain_data.type_name(kind)}": kind not in (torch.Tensor, torch.nn.Parameter),
        f"a {tensor.layout} tensor": tensor.layout != torch.strided,
        "a nested tensor": tensor.is_nested,
        "a tensor on the meta device": tensor.is_meta,
    }
    for what in filter(unstorable.get, unstorable):
        raise Error(Code.UNSUPPORTED, f"{what} cannot be stored")


def row_major_bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
    return flat.as_strided([flat.numel()], [1]).view(torch.uint8)


def row_major(tensor: torch.Tensor) -> Storage:
    return Storage(row_major_bytes(tensor))


def from_row_major(dtype: ir.DType, shape: list[int], data: Any) -> torch.Tensor:
    """Return a tensor over a NumPy array of bytes."""
    tensor = torch.empty(0, dtype=decode_dtype(dtype), device="cpu")
    return tensor.set_(torch.from_numpy(data).untyped_storage()).view(shape)


def _upload(device: torch.device, pairs: Sequence[tuple[Storage, torch.Tensor]]) -> bool:
    """Stream each storage into a new tensor on a GPU. Return whether gconv can reach the device."""
    if torch.version.hip:
        return False
    # Torch may have recycled the memory from work that is still queued.
    torch.cuda.current_stream(device).synchronize()
    try:
        upload(device.index, [(storage, tensor.data_ptr()) for storage, tensor in pairs])
    except Error as error:
        if error.code != Code.DEVICE:
            raise
        return False
    return True


class Writer:
    """Adds tensors to a state. Those on the CPU are borrowed, not copied."""

    def __init__(self) -> None:
        self.state = ir.State()
        # Both keep their keys' objects alive, so that no address is used twice.
        self._tensors: dict[int, tuple[torch.Tensor, ir.TensorId]] = {}
        self._storages: dict[object, tuple[torch.Tensor, ir.StorageId]] = {}

    def add(self, tensor: torch.Tensor) -> ir.TensorId:
        if id(tensor) not in self._tensors:
            self.state.tensors.append(self._describe(tensor))
            self._tensors[id(tensor)] = tensor, ir.TensorId(len(self.state.tensors) - 1)
        return self._tensors[id(tensor)][1]

    def add_shape_of(self, tensor: torch.Tensor) -> ir.TensorId:
        """Add a tensor on the meta device, which views one zero."""
        key = self.add(torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape))
        self.state.tensors[key].device = ir.Device("meta", None)
        return key

    def fork(self) -> "Writer":
        """Return a writer that starts with the same tensors, and adds none to this one."""
        other = Writer()
        other.state = ir.State(**{name: list(table) for name, table in vars(self.state).items()})
        other._tensors, other._storages = dict(self._tensors), dict(self._storages)
        return other

    def encode(self, value: object) -> ir.Datum:
        """Encode plain data, tensors included, or raise NotPlainError having added nothing."""
        plain_data.encode(value, lambda other: torch.is_tensor(other) or encode_constant(other))
        return plain_data.encode(
            value, lambda other: (self.add if torch.is_tensor(other) else encode_constant)(other)
        )

    def _describe(self, tensor: torch.Tensor) -> ir.Tensor:
        require_storable(tensor)
        dtype = encode_dtype(tensor.dtype)
        data = tensor.detach().resolve_conj().resolve_neg()
        return ir.Tensor(
            dtype,
            list(data.shape),
            list(data.stride()),
            int(data.storage_offset()),
            self._add_storage(data),
            tensor.requires_grad,
            encode_constant(tensor.device),
        )

    def _add_storage(self, tensor: torch.Tensor) -> ir.StorageId:
        storage = tensor.untyped_storage()
        key = tensor.device, storage.data_ptr(), storage.nbytes()
        if key not in self._storages:
            data = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            self.state.storages.append(Storage(data.cpu()))
            self._storages[key] = tensor, ir.StorageId(len(self.state.storages) - 1)
        return self._storages[key][1]


class Reader:
    """Makes torch tensors from a state, each only once, so that tied tensors stay tied."""

    def __init__(
        self, state: ir.State, device: torch.device | None, mapped: Sequence[Any] = ()
    ) -> None:
        """For the CPU, `mapped` may give each storage an array of bytes to use without a copy."""
        self._state, self._device, self._mapped = state, device, dict(enumerate(mapped))
        self._in_batch = False
        self._tensors: dict[ir.TensorId, torch.Tensor] = {}
        self._storages: dict[ir.StorageId, torch.Tensor] = {}
        self._unfilled: dict[torch.device, list[tuple[Storage, torch.Tensor]]] = {}
        self._parameters = {e.tensor for e in state.entries if e.kind == ir.EntryKind.PARAMETER}

    def tensor(self, key: ir.TensorId) -> torch.Tensor:
        if key not in self._tensors:
            record = self._state.tensors[key]
            tensor = self._make(record)
            if record.requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
                raise Error(Code.BAD_FILE, f"a {tensor.dtype} tensor cannot require gradients")
            wrap = torch.nn.Parameter if key in self._parameters else torch.Tensor.requires_grad_
            self._tensors[key] = wrap(tensor, record.requires_grad)
        return self._tensors[key]

    def decode(self, datum: ir.Datum) -> Any:
        return plain_data.decode(datum, self._decode_other, [SIZE_TYPE])

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """The tensors that are made in the block get their elements at its end, all in one go."""
        self._in_batch = True
        yield
        self._in_batch = False
        self._fill()

    def _fill(self) -> None:
        while self._unfilled:
            device, pairs = self._unfilled.popitem()
            if device.type == "cpu":
                copy_storages(pairs)
            # Torch may run on a driver that is too old for gconv.
            elif device.type != "cuda" or not _upload(device, pairs):
                for storage, data in pairs:
                    on_host = torch.empty_like(data, device="cpu")
                    copy_storages([(storage, on_host)])
                    data.copy_(on_host)

    def _decode_other(self, datum: ir.Datum) -> Any:
        if isinstance(datum, ir.Collection) and datum.type_name == SIZE_TYPE:
            return torch.Size(size for size in datum.items if type(size) is int)
        return self.tensor(datum) if isinstance(datum, ir.TensorId) else decode_constant(datum)

    def _make(self, record: ir.Tensor) -> torch.Tensor:
        if record.storage is None:
            raise Error(Code.UNSUPPORTED, "a sparse tensor cannot be loaded")
        if record.storage not in self._storages:
            device = self._device or decode_device(record.device)
            try:
                self._storages[record.storage] = self._place(record.storage, device)
            except Error:
                raise
            except (AssertionError, ImportError, RuntimeError) as error:
                message = f"cannot use {device}: {error}. Choose another with device=."
                raise Error(Code.DEVICE, message) from error
        data = self._storages[record.storage]
        tensor = torch.empty(0, dtype=decode_dtype(record.dtype), device=data.device)
        return tensor.set_(data.untyped_storage(), record.offset, record.sizes, record.strides)

    def _place(self, key: ir.StorageId, device: torch.device) -> torch.Tensor:
        if (mapped := self._mapped.get(key)) is not None:
            return torch.from_numpy(mapped)
        storage = self._state.storages[key]
        data = torch.empty(storage.size, dtype=torch.uint8, device=device)
        self._unfilled.setdefault(data.device, []).append((storage, data))
        if not self._in_batch:
            self._fill()
        return data
