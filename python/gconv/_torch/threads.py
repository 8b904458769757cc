"""Keeps torch's OpenMP threads from spinning on the cores that gconv's own threads need."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """It concerns the calling thread alone, whereas `torch.set_num_threads` reaches later ones."""
    if not torch.backends.openmp.is_available():
        yield
        return
    before, set_threads = (
        torch.get_num_threads(),
        ctypes.CDLL(torch._C.__file__).omp_set_num_threads,
    )
    set_threads(1)
    try:
        yield
    finally:
        set_threads(before)
