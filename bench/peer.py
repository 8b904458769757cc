"""Time a peer in a fresh process, and print what `gconv run --json` would, and its memory.

Usage: peer.py {onnxruntime,openvino} MODEL INPUTS THREADS REPEAT
"""

import importlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from safetensors.numpy import load_file
from timing import memory_mib

Run = Callable[[dict[str, Any]], object]


def load_onnxruntime(onnxruntime: Any, model: str, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(openvino: Any, model: str, threads: int) -> Run:
    """It would compute in bf16 by default, and use one thread of each pair that shares a core."""
    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)


LOADERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def main() -> None:
    peer, model, inputs_file, threads, repeat = sys.argv[1:]
    inputs, package = load_file(inputs_file), importlib.import_module(peer)

    before = memory_mib("VmRSS")
    marks = [time.perf_counter()]
    run = LOADERS[peer](package, model, int(threads))
    marks.append(time.perf_counter())
    for _ in range(1 + int(repeat)):
        run(inputs)
        marks.append(time.perf_counter())

    load, first, *steady = (1000 * (end - start) for start, end in itertools.pairwise(marks))
    report = {"load_ms": load, "first_run_ms": first, "median_ms": statistics.median(steady)}
    print(json.dumps(report | {"peak_mib": memory_mib("VmHWM") - before}))


if __name__ == "__main__":
    main()
