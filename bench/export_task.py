"""Time work on a PyTorch model in a fresh process that has imported torch, in milliseconds.

Usage: export_task.py gconv.load MODEL.gmod          prints the times of two loads
       export_task.py torch MODEL.pt2 [OUTPUT.onnx]  prints those, and the time of any export
"""

import importlib
import sys

import torch
from timing import timed


def time_gconv(model: str) -> list[float]:
    return [timed(lambda: importlib.import_module("gconv").load(model)) for _ in range(2)]


def time_torch(model: str, output: str | None = None) -> list[float]:
    loads = [timed(lambda: torch.export.load(model).module()) for _ in range(2)]
    if output is None:
        return loads
    program = torch.export.load(model)
    return [*loads, timed(lambda: torch.onnx.export(program, f=output, verbose=False))]


if __name__ == "__main__":
    task, *files = sys.argv[1:]
    print(*(time_torch(*files) if task == "torch" else time_gconv(*files)))
