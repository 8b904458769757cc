"""Measure generation in gconv and in onnxruntime-genai, on the same files, taking turns."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import generation_task
import numpy as np
import transformers
from processes import script_report
from timing import hardware, timed

import gconv.transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PEER_VERSION = metadata.version("onnxruntime-genai")
TASK = "generation_task.py"
LENGTHS = 128, 1024
MEASURES = "tokens_per_second", "prefill_ms", "peak_mib"
TEXT = Path(__file__).parents[1] / "docs" / "trust.md"
TEXT_TOKENS = 512


def prepare() -> dict[str, Path]:
    """Return the peer's folders and gconv's archive, which the build cache keeps."""
    cache = Path(os.environ["GCONV_BUILD_CACHE"]) / f"genai-{PEER_VERSION}"
    # The builder imports conda's torch after libraries that would load an older libstdc++.
    environment = {**os.environ, "LD_PRELOAD": str(Path(sys.prefix, "lib", "libstdc++.so.6"))}
    paths = {"f32": cache / "fp32", "4 bits": cache / "int4"}
    for folder in paths.values():
        if not (folder / "tokenizer.json").exists():
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", MODEL]
            command += ["-e", "cpu", "-p", folder.name, "-o", str(folder), "-c", str(cache / "hub")]
            command += ["--extra_options", "hf_token=false"]
            subprocess.run(command, env=environment, check=True, capture_output=True)
    if not (archive := cache / "bf16.gmod").exists():
        gconv.transformers.save(MODEL, archive)
    return paths | {"bf16": archive}


def print_table(paths: dict[str, Path], threads: int, rounds: int) -> None:
    headings = "Tokens a second", "Prefill", "Peak memory"
    print("\n| Weights | Prompt |", *(f"{x} | Peer | Ratio |" for x in headings), "Of GB/s |")
    print("|---|" + "--:|" * 11)
    for (name, path), length in itertools.product(paths.items(), LENGTHS):
        if path.suffix == ".gmod":
            sides = ("transformers", path), ("genai", paths["f32"])
            bytes_read = path.stat().st_size + cache_bytes(length, width=2)
        else:
            sides = ("gconv", path), ("genai", path)
            bytes_read = (path / "model.onnx.data").stat().st_size + cache_bytes(length, width=4)
        samples, bandwidth = [], 0.0
        for _ in range(rounds):
            samples.append([script_report(TASK, *side, length, threads) for side in sides])
            bandwidth = max(bandwidth, read_bandwidth(threads))
        medians = [
            [statistics.median(x[i][key] for x in samples) for i in (0, 1)] for key in MEASURES
        ]
        cells = (f"{ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |" for ours, theirs in medians)
        share = medians[0][0] * bytes_read / bandwidth
        print(
            f"| {name} | {length} |", *cells, f"{share:.0%} of {bandwidth / 1e9:.0f} |", flush=True
        )


def read_bandwidth(threads: int) -> float:
    """Return the most bytes a second that the threads read from memory together, in ten tries."""
    parts = [np.ones(1 << 28, np.uint8) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        milliseconds = min(timed(lambda: list(pool.map(np.max, parts))) for _ in range(10))
    return 1000 * sum(part.size for part in parts) / milliseconds


def cache_bytes(length: int, width: int) -> int:
    config = transformers.AutoConfig.from_pretrained(MODEL)
    per_token = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    return int(per_token * (length + generation_task.STEPS // 2) * width)


def print_accuracy(paths: dict[str, Path], threads: int) -> None:
    """Compare the 4-bit logits of a text with those of the f32 file in the peer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(TEXT.read_text()).input_ids[:TEXT_TOKENS]

    def peer_logits(folder: Path) -> Any:
        model = generation_task.genai_model(folder, threads)
        generator = generation_task.genai_generator(model, len(ids) + 1)
        generator.append_tokens(ids)
        return generator.get_output("logits")

    exact = peer_logits(paths["f32"])
    session = generation_task.carried_session(paths["4 bits"] / "model.onnx", threads)
    results = session([ids], np.ones((1, len(ids)), np.int64)), peer_logits(paths["4 bits"])
    ours, theirs = (np.sqrt(np.mean((x - exact) ** 2)) for x in results)
    print(f"\nRMS distance of the 4-bit logits from f32's: {ours:.3f}, and the peer's {theirs:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, paths = parser.parse_args(), prepare()
    print(f"{hardware()}, genai {PEER_VERSION}; ms and MiB, medians of {arguments.rounds}")
    print_table(paths, arguments.threads, arguments.rounds)
    print_accuracy(paths, arguments.threads)


if __name__ == "__main__":
    main()
