"""Start a model in a fresh process that has imported torch, and call it once.

Usage: startup_task.py gconv MODEL.gmod INPUTS.pt
       startup_task.py compile PUBLISHED_NAME INPUTS.pt
       startup_task.py package MODEL.pt2 INPUTS.pt

It prints the milliseconds that this took, and the MiB by which peak memory grew.
"""

import importlib
import json
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import published_models
import torch
from timing import timed


def start(route: str, source: str) -> Any:
    if route == "gconv":
        return importlib.import_module("gconv").load(source, trust_kernels=True)
    if route == "package":
        return importlib.import_module("torch._inductor").aoti_load_package(source)
    published_models.disable_cache(model := published_models.download(source))
    return torch.compile(model)


def peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


if __name__ == "__main__":
    route, source, stored_inputs = sys.argv[1:]
    warnings.filterwarnings("error", "the stored code")
    inputs, before = torch.load(stored_inputs), peak_mebibytes()
    with torch.no_grad():
        milliseconds = timed(lambda: start(route, source)(**inputs))
    print(json.dumps([milliseconds, peak_mebibytes() - before]))
