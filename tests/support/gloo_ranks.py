"""Ranks of torch.distributed, which meet through a file and the loopback device."""

import contextlib
import os

from torch import distributed


@contextlib.contextmanager
def process_group(store_path, rank, size):
    """A rank that raises leaves at once, since the others may be dead."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = distributed.FileStore(str(store_path), size)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    yield
    distributed.barrier()  # So that gloo frees its tensors before the interpreter shuts down.
    distributed.destroy_process_group()
