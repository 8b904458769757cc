"""Measure start-up, steady latency and memory of gconv and its peers, taking turns in one run."""

import argparse
import json
import statistics
import tempfile
from importlib import metadata
from pathlib import Path

import harness
import numpy
import reference_models
from processes import output_of, report_of, script_report
from timing import hardware, timed

STEADY_SECONDS = 0.5
FEWEST_CALLS = 5
MEASURES = "First result", "Steady", "Peak memory"
PEERS = "onnxruntime", "openvino"

Sample = tuple[float, float, float]


def sample_gconv(run: list[object], calls: int) -> Sample:
    first = timed(lambda: output_of(*run))
    report = report_of(*run, "--repeat", calls)
    return first, report["median_ms"], report["peak_mib"]


def sample_peer(peer: str, *arguments: object) -> Sample:
    report = script_report("peer.py", peer, *arguments)
    return report["load_ms"] + report["first_run_ms"], report["median_ms"], report["peak_mib"]


def measure(folder: Path, archive: Path, threads: int, rounds: int) -> list[list[float]]:
    """Return for each of MEASURES the medians of gconv and of its peers."""
    model, inputs = folder / "model.onnx", folder / "inputs.safetensors"
    run = [harness.GCONV, "run", archive, "--inputs", inputs, "--threads", threads, "--json"]
    # This checks the results. Converting has brought both files into the page cache.
    trial = output_of(*run, "--repeat", 3, "--expect", folder / "expected.safetensors")
    calls = max(round(1000 * STEADY_SECONDS / json.loads(trial)["median_ms"]), FEWEST_CALLS)
    samples = [
        [sample_gconv(run, calls), *(sample_peer(x, model, inputs, threads, calls) for x in PEERS)]
        for _ in range(rounds)
    ]
    first, steady, memory = numpy.median(samples, axis=0).T.tolist()
    return [first[:2], steady, memory[:2]]


def print_table(archives: dict[Path, Path], threads: int, rounds: int) -> None:
    count = "1 thread" if threads == 1 else f"{threads} threads"
    peers = "ORT", "ORT | OpenVINO", "ORT"
    columns = " | ".join(f"{x} | {y} | Ratio" for x, y in zip(MEASURES, peers, strict=True))
    print(f"\n| Model, at {count} | {columns} |")
    print("|---|" + "--:|" * (columns.count("|") + 1))
    ratios = []
    for folder, archive in archives.items():
        figures = measure(folder, archive, threads, rounds)
        ratios.append([ours / min(theirs) for ours, *theirs in figures])
        cells = (
            "".join(f"{x:.1f} | " for x in each) + f"{ratio:.2f} |"
            for each, ratio in zip(figures, ratios[-1], strict=True)
        )
        print(f"| `{folder.name}` |", *cells, flush=True)
    first, steady, memory = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | | | {first:.2f} | | | | {steady:.2f} | | | {memory:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=", ".join(reference_models.RECIPES))
    parser.add_argument("--threads", type=int, help="by default, 1 and then 2")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folders = map(reference_models.folder_of, arguments.models or reference_models.BENCHMARKED)

    versions = ", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS)
    print(f"{hardware()}, {versions}; milliseconds and MiB, medians of {arguments.rounds}")
    with tempfile.TemporaryDirectory() as scratch:
        archives = {folder: Path(scratch) / f"{folder.name}.gmod" for folder in folders}
        for folder, archive in archives.items():
            output_of(harness.GCONV, "convert", folder / "model.onnx", archive)
        for threads in [arguments.threads] if arguments.threads else [1, 2]:
            print_table(archives, threads, arguments.rounds)


if __name__ == "__main__":
    main()
