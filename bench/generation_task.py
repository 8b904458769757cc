"""Generate with one runtime in a fresh process, and print its speed and memory as JSON.

Usage: generation_task.py {gconv,genai,transformers} MODEL PROMPT_LENGTH THREADS
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import memory_mib

STEPS = 64
WARM_UP_STEPS = 3

# Takes a prompt, a number of steps, and what to call after the prefill and after each step.
Decoder = Callable[[list[int], int, Callable[[], None]], None]


def carried_session(model: Path, threads: int) -> Any:
    import gconv

    outputs = [each["name"] for each in gconv.inspect(model)["outputs"]]
    carry = {x: x.replace("present", "past_key_values") for x in outputs if x != "logits"}
    return gconv.Session(model, threads=threads, carry=carry)


def load_gconv(model: Path, threads: int) -> Decoder:
    session = carried_session(model / "model.onnx", threads)

    def decode(prompt: list[int], steps: int, tick: Callable[[], None]) -> None:
        session.reset()
        ids = np.array([prompt])
        for length in range(len(prompt), len(prompt) + steps + 1):
            ids = session(ids, np.ones((1, length), np.int64))[:, -1:].argmax(-1)
            tick()

    return decode


def genai_model(model: Path, threads: int) -> Any:
    import onnxruntime_genai as genai

    config = genai.Config(str(model))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    return genai.Model(config)


def genai_generator(loaded: Any, length: int) -> Any:
    import onnxruntime_genai as genai

    parameters = genai.GeneratorParams(loaded)
    parameters.set_search_options(min_length=length, max_length=length)
    return genai.Generator(loaded, parameters)


def load_genai(model: Path, threads: int) -> Decoder:
    loaded = genai_model(model, threads)

    def decode(prompt: list[int], steps: int, tick: Callable[[], None]) -> None:
        generator = genai_generator(loaded, len(prompt) + steps + 2)
        generator.append_tokens(prompt)
        for _ in range(steps + 1):
            generator.generate_next_token()
            tick()

    return decode


def load_transformers(model: Path, threads: int) -> Decoder:
    import torch

    import gconv.transformers

    torch.set_num_threads(threads)
    loaded = gconv.transformers.load(model)
    loaded.generation_config.eos_token_id = None

    def decode(prompt: list[int], steps: int, tick: Callable[[], None]) -> None:
        def note(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            tick()
            return scores

        ids, count = torch.tensor([prompt]), steps + 1
        loaded.generate(ids, logits_processor=[note], max_new_tokens=count)

    return decode


# What each imports before its memory is counted, and how it loads a model.
RUNTIMES = {
    "gconv": ("gconv", load_gconv),
    "genai": ("onnxruntime_genai", load_genai),
    "transformers": ("gconv.transformers", load_transformers),
}


def main() -> None:
    runtime, model, length, threads = sys.argv[1:]
    package, load = RUNTIMES[runtime]
    importlib.import_module(package)
    prompt = np.random.default_rng(0).integers(1000, 30000, int(length)).tolist()
    before = memory_mib("VmRSS")
    decode = load(Path(model), int(threads))
    # This prompt is shorter, so that the time of the next includes its planning.
    decode(prompt[:16], WARM_UP_STEPS, lambda: None)
    marks = [time.perf_counter()]
    decode(prompt, STEPS, lambda: marks.append(time.perf_counter()))
    report = {
        "prefill_ms": 1000 * (marks[1] - marks[0]),
        "tokens_per_second": STEPS / (marks[-1] - marks[1]),
        "peak_mib": memory_mib("VmHWM") - before,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
