"""What the scripts that run one task share. Their first argument is torch's device."""

import contextlib
import json
import os
import statistics
import sys
import time

import torch

DEVICE = sys.argv[1]
REHEARSAL = DEVICE == "cpu"


def synchronize():
    if not REHEARSAL:
        torch.cuda.synchronize()


def median_ms(function, *arguments):
    times = []
    for _ in range(3 if REHEARSAL else 60):
        start = time.perf_counter()
        function(*arguments)
        synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[len(times) // 6 :])


@contextlib.contextmanager
def tuned(candidate):
    """`candidate` is "usual", or NAME=VALUE for one of the backend's choices."""
    name, _, value = f"GCONV_CUDA_{candidate}".partition("=")
    os.environ[name] = value
    yield
    del os.environ[name]


def run_task(*tasks):
    """Run the task that the second argument names, and print as JSON what it returns."""
    with torch.no_grad():
        print(json.dumps({task.__name__: task for task in tasks}[sys.argv[2]](*sys.argv[3:])))
