"""Another library's GPU tensors, made with the driver alone. For a process on the stand-in."""

import collections
import contextlib
import ctypes
import re
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path

import numpy as np

CUDA = 2
# Where the DLTensor lies in each kind of capsule. It starts with its address, then its device.
OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

python = ctypes.pythonapi
python.PyCapsule_GetName.restype, python.PyCapsule_GetPointer.restype = c_char_p, c_void_p
driver = ctypes.CDLL("libcuda.so.1")
context, own_stream = c_void_p(), c_void_p()


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxPushCurrent_v2", context)
call("cuStreamCreate", byref(own_stream), 1)


def counters():
    """Return the stand-in's totals by name."""
    header = (Path(__file__).parents[1] / "backends/cuda/standin/context.h").read_text()
    names = re.findall(r"int64_t (\w+) = 0;", header)
    driver.ReadCountersInto(values := (ctypes.c_int64 * len(names))())
    return collections.Counter(dict(zip(names, values, strict=True)))


@contextlib.contextmanager
def counted():
    """Yield a Counter that, afterwards, says by how much each total grew."""
    before, growth = counters(), collections.Counter()
    yield growth
    growth.update(counters() - before)


def tensor_in(capsule):
    name = python.PyCapsule_GetName(py_object(capsule))
    return python.PyCapsule_GetPointer(py_object(capsule), name) + OFFSETS[name]


def read(address, like):
    array = np.empty_like(like)
    target, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    call("cuMemcpyDtoHAsync_v2", target, c_uint64(address), size, own_stream)
    call("cuStreamSynchronize", own_stream)
    return array


def address_of(result, **options):
    capsule = result.__dlpack__(stream=own_stream.value, **options)
    assert c_int32.from_address(tensor_in(capsule) + 8).value == CUDA
    return c_uint64.from_address(tensor_in(capsule)).value


class Tensor:
    """Its writes are only queued, so a consumer that does not wait for them misses them."""

    def __init__(self, array):
        self.address = c_uint64()
        call("cuMemAlloc_v2", byref(self.address), c_size_t(max(array.nbytes, 1)))
        self.write(array)

    def write(self, array):
        self.array = array
        source, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        call("cuMemcpyHtoDAsync_v2", self.address, source, size, own_stream)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream, **options):
        event = c_void_p()
        call("cuEventCreate", byref(event), 2)
        call("cuEventRecord", event, own_stream)
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        call("cuEventDestroy_v2", event)
        capsule = self.array.__dlpack__(**options)
        c_uint64.from_address(tensor_in(capsule)).value = self.address.value
        c_int32.from_address(tensor_in(capsule) + 8).value = CUDA
        return capsule


class OldTensor(Tensor):
    """From before DLPack 1.0."""

    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)
