"""The clock, the memory in use, and the hardware."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path


def timed(work: Callable[[], object]) -> float:
    """Return the milliseconds that `work` takes, without those of freeing its result."""
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return 1000 * elapsed


def memory_mib(field: str) -> float:
    """Return a field of this process's status, such as VmRSS."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def hardware() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {processor[1] if processor else 'an unknown processor'}"
