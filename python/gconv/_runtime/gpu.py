"""Tensors on a GPU, which pass to and from other libraries by DLPack and never through the host."""

import os
import sys
from typing import Any

from gconv import _native

DLPACK_CUDA = 2  # DLPack's device type.
DEFAULT_STREAM = 1  # CUDA's legacy one, to both DLPack and the driver.
DLPACK_VERSION = (1, 0)


def find_libraries() -> None:
    """Let the backend load the CUDA libraries that pip installed."""
    for folder in sys.path:
        _native.search_for_libraries_in(os.fsencode(folder))


def prepare(device: str) -> str:
    """Return the device for a new session. torch may have a current GPU before it has a context."""
    if device != "cpu":
        find_libraries()
    torch = sys.modules.get("torch")
    if device == "cuda" and torch is not None and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return device


def is_on_gpu(value: Any) -> bool:
    """Whether another library's tensor is on a GPU."""
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_CUDA


def from_dlpack(value: Any) -> _native.GpuTensor:
    """The producer makes the default stream wait for its work, and a session waits for that."""
    try:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM, max_version=DLPACK_VERSION)
    except TypeError:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM)
    return _native.GpuTensor.from_capsule(capsule, DEFAULT_STREAM)


def from_torch(tensor: Any) -> _native.GpuTensor:
    """Share a torch tensor, such that a session first waits for torch's current stream."""
    torch = sys.modules["torch"]
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return _native.GpuTensor.from_capsule(torch.utils.dlpack.to_dlpack(dense), stream)


def to_torch(tensor: _native.GpuTensor) -> Any:
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return torch.from_dlpack(tensor.to_capsule(stream, False))
