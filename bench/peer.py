"""Time onnxruntime in a fresh process, and print what `gconv run --json` would, and its memory.

Usage: peer.py MODEL INPUTS THREADS REPEAT
"""

import itertools
import json
import statistics
import sys
import time

import onnxruntime
from safetensors.numpy import load_file
from timing import memory_mib


def main() -> None:
    model, inputs_file, threads, repeat = sys.argv[1:]
    inputs = load_file(inputs_file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)

    before = memory_mib("VmRSS")
    marks = [time.perf_counter()]
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    marks.append(time.perf_counter())
    for _ in range(1 + int(repeat)):
        session.run(None, inputs)
        marks.append(time.perf_counter())

    load, first, *steady = (1000 * (end - start) for start, end in itertools.pairwise(marks))
    report = {"load_ms": load, "first_run_ms": first, "median_ms": statistics.median(steady)}
    print(json.dumps(report | {"peak_mib": memory_mib("VmHWM") - before}))


if __name__ == "__main__":
    main()
