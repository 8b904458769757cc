"""A session's inputs and results: NumPy arrays, or torch tensors if torch is already in use.

Nothing is copied here but an input that is a list, strided, big-endian or on a device that is no
CUDA GPU, and the elements that NumPy lays out differently: strings, and sub-byte dtypes.
"""

import contextlib
import importlib
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._native import GpuTensor, Storage, copy_storages
from gconv._runtime import gpu

# The names that ml_dtypes has for those that gconv packs, and their widths in bits.
_PACKED = {
    ir.DType.packed_int2: ("int2", 2),
    ir.DType.packed_uint2: ("uint2", 2),
    ir.DType.packed_int4: ("int4", 4),
    ir.DType.packed_uint4: ("uint4", 4),
    ir.DType.packed_float4: ("float4_e2m1fn", 4),
}
_BY_NAME = {**ir.DType.__members__, **{name: dtype for dtype, (name, _) in _PACKED.items()}}
_LENGTH_BYTES = 8  # Before each string.
_PYTHON_DATA = (list, tuple, range, bool, int, float, complex)


class GpuArray:
    """A result on a GPU, for any library's `from_dlpack`. `numpy.asarray` copies it to the host."""

    def __init__(self, tensor: GpuTensor) -> None:
        self._tensor = tensor
        self.shape = tuple(tensor.shape)
        self.dtype = ir.DType(tensor.dtype).name

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on cuda:{self._tensor.device}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return gpu.DLPACK_CUDA, self._tensor.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("gconv only shares a result where it lies. Copy it afterwards.")
        reader = gpu.DEFAULT_STREAM if stream is None or stream == -1 else stream
        versioned = max_version is not None and max_version >= gpu.DLPACK_VERSION
        return self._tensor.to_capsule(reader, versioned)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a result on a GPU must be copied to reach the host")
        storage = self._tensor.download()
        data = np.empty(storage.size, np.uint8)
        copy_storages([(storage, data)])
        return np.asarray(_as_numpy(ir.DType[self.dtype], list(self.shape), data), dtype)

    def item(self) -> Any:
        return self.__array__().item()


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(value)


def as_array(value: Any, declared: ir.Value | None = None) -> Any:
    """Return as an array any other library's tensor, or Python's data for a `declared` tensor.

    Anything else is returned as it is.
    """
    if isinstance(value, _PYTHON_DATA) and not isinstance(value, np.generic):
        if declared is None or declared.type.kind in ir.NUMBERS:
            return value
        return _from_python(declared.name, value, declared.type.dtype)
    if isinstance(value, np.ndarray) or is_torch(value) or not hasattr(value, "__dlpack__"):
        return value
    if gpu.is_on_gpu(value):
        return value if hasattr(value, "shape") else GpuArray(gpu.from_dlpack(value))
    return np.from_dlpack(value)


def decode_constant(datum: ir.Datum) -> Any:
    """A dtype or a device in a signature is torch's, for a caller who has torch."""
    if "torch" not in sys.modules:
        return datum
    from gconv._storage import tensor_codec

    return tensor_codec.decode_constant(datum)


def to_native(name: str, value: Any) -> tuple[ir.DType, list[int], Storage] | GpuTensor:
    """Return a tensor that is on a GPU, or else its dtype, shape and row-major bytes."""
    if is_torch(value):
        torch = sys.modules["torch"]
        if value.layout is not torch.strided or value.is_meta:
            problem = f"input {name!r} is sparse or on the meta device"
            raise Error(Code.INVALID_INPUT, f"{problem}. Pass a dense tensor that has elements.")
        if value.is_cuda and not torch.version.hip:
            return gpu.from_torch(value)
        from gconv._storage import tensor_codec

        dtype = tensor_codec.encode_dtype(value.dtype)
        return dtype, list(value.shape), tensor_codec.row_major(value)
    if gpu.is_on_gpu(value):
        return gpu.from_dlpack(value)
    array = np.asarray(as_array(value))
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "OSTU":
        return ir.DType.string, list(array.shape), Storage(_pack_strings(name, array))
    if array.dtype.name not in _BY_NAME:
        raise Error(Code.INVALID_INPUT, f"input {name!r} has the unknown dtype {array.dtype}")
    dtype, data = _BY_NAME[array.dtype.name], array.ravel().view(np.uint8)
    if dtype in _PACKED:
        bits = np.unpackbits(data[:, None], axis=1, count=_PACKED[dtype][1], bitorder="little")
        data = np.packbits(bits, bitorder="little")
    return dtype, list(array.shape), Storage(data)


def check_dtype(value: Any, declared: ir.Value) -> None:
    if declared.type.kind == ir.TypeKind.TENSOR:
        native = to_native(declared.name, value)
        dtype = ir.DType(native.dtype if isinstance(native, GpuTensor) else native[0])
        if dtype != declared.type.dtype:
            problem = f"{declared.name} must be {declared.type.dtype.name}, not {dtype.name}"
            raise Error(Code.INVALID_INPUT, problem)


def from_native(
    result: tuple[int, list[int], NDArray[np.uint8]] | GpuTensor, for_torch: bool
) -> Any:
    """Return a torch tensor if `for_torch` is set and torch has the dtype, and else an array."""
    if isinstance(result, GpuTensor):
        return gpu.to_torch(result) if for_torch else GpuArray(result)
    code, shape, data = result
    if not for_torch or code == ir.DType.string or code in _PACKED:
        return _as_numpy(ir.DType(code), shape, data)
    from gconv._storage import tensor_codec

    return tensor_codec.from_row_major(ir.DType(code), shape, data)


def overwrite(name: str, target: Any, value: Any) -> None:
    """Give an input that the model wrote its new value."""
    if is_torch(target):
        target.detach().copy_(value)
    elif isinstance(target, np.ndarray) and target.flags.writeable:
        target[...] = np.asarray(value.cpu() if is_torch(value) else value)
    else:
        message = f"the model writes input {name!r}. Pass a torch tensor or a writable NumPy array."
        raise Error(Code.INVALID_INPUT, message)


def _as_numpy(dtype: ir.DType, shape: list[int], data: NDArray[np.uint8]) -> Any:
    if dtype == ir.DType.string:
        return _unpack_strings(data.tobytes(), math.prod(shape)).reshape(shape)
    if dtype in _PACKED:
        width = _PACKED[dtype][1]
        bits = np.unpackbits(data, count=math.prod(shape) * width, bitorder="little")
        data = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
    return data.view(_numpy_name(dtype)).reshape(shape)


def _numpy_name(dtype: ir.DType) -> str:
    name = _PACKED[dtype][0] if dtype in _PACKED else dtype.name
    if name not in np.sctypeDict:
        with contextlib.suppress(ImportError):
            importlib.import_module("ml_dtypes")  # This teaches NumPy bfloat16 and smaller dtypes.
    if name not in np.sctypeDict:
        message = f"NumPy has no {name}. Pass torch tensors, or install ml_dtypes."
        raise Error(Code.UNSUPPORTED, message)
    return name


def _from_python(name: str, value: Any, dtype: ir.DType) -> NDArray[Any]:
    """The array is read-only, since the caller would never see what a model wrote to it."""
    try:
        if dtype == ir.DType.undefined:
            array = np.array(value)
        elif dtype == ir.DType.string:
            array = np.array(value, object)
        else:
            array = _convert(value, _numpy_name(dtype))
    except (OverflowError, TypeError, ValueError) as error:
        message = f"input {name!r} cannot be made an array of {dtype.name}: {error}"
        raise Error(Code.INVALID_INPUT, message) from None
    array.flags.writeable = False
    return array


def _convert(value: Any, dtype: str) -> NDArray[Any]:
    """Raise ValueError if a number would change by more than a float's rounding."""
    given = np.array(value)
    if not np.can_cast(given.dtype, np.complex128 if "complex" in dtype else np.float64):
        raise ValueError("it holds something other than real numbers of up to 64 bits")
    with np.errstate(all="ignore"):
        if "float" in dtype or "complex" in dtype:
            array = given.astype(dtype)
            changed = np.isfinite(given) != np.isfinite(array)
        else:
            # NumPy may have rounded large integers, to give them one dtype with the rest.
            given = given if given.dtype.kind in "biu" else np.array(value, object)
            array = given.astype(dtype)
            changed = given.astype(object) != array.astype(object)
    if changed.any():
        raise ValueError(f"that cannot hold {given[changed].flat[0]}")
    return array


def _pack_strings(name: str, array: NDArray[Any]) -> NDArray[np.uint8]:
    packed = bytearray()
    for item in array.flat:
        if not isinstance(item, str | bytes):
            message = f"input {name!r} holds {type(item).__name__} objects, which are not strings"
            raise Error(Code.INVALID_INPUT, message)
        text = item.encode(errors="surrogateescape") if isinstance(item, str) else item
        packed += len(text).to_bytes(_LENGTH_BYTES, "little") + text
    return np.frombuffer(packed, np.uint8)


def _unpack_strings(data: bytes, count: int) -> NDArray[np.object_]:
    strings, end = np.empty(count, object), 0
    for i in range(count):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        strings[i] = data[start:end].decode(errors="surrogateescape")
    return strings
