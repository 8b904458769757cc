"""Measure start-up, steady latency and memory of gconv and onnxruntime, taking turns in one run."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import harness
import onnxruntime
import reference_models
from processes import output_of, report_of
from timing import hardware, timed

STEADY_SECONDS = 0.5
FEWEST_CALLS = 5
MEASURES = "First result", "Steady", "Peak memory"

Sample = tuple[float, float, float]


def sample_gconv(run: list[object], calls: int) -> Sample:
    first = timed(lambda: output_of(*run))
    report = report_of(*run, "--repeat", calls)
    return first, report["median_ms"], report["peak_mib"]


def sample_peer(run: list[object], calls: int) -> Sample:
    report = json.loads(output_of(*run, calls))
    return report["load_ms"] + report["first_run_ms"], report["median_ms"], report["peak_mib"]


def measure(folder: Path, archive: Path, threads: int, rounds: int) -> list[tuple[float, float]]:
    """Return the medians of gconv and of onnxruntime for each of MEASURES."""
    model, inputs = folder / "model.onnx", folder / "inputs.safetensors"
    run = [harness.GCONV, "run", archive, "--inputs", inputs, "--threads", threads, "--json"]
    peer = [sys.executable, Path(__file__).with_name("peer.py"), model, inputs, threads]
    # This checks the results. Converting has brought both files into the page cache.
    trial = output_of(*run, "--repeat", 3, "--expect", folder / "expected.safetensors")
    calls = max(round(1000 * STEADY_SECONDS / json.loads(trial)["median_ms"]), FEWEST_CALLS)
    samples = [(sample_gconv(run, calls), sample_peer(peer, calls)) for _ in range(rounds)]
    return [
        (
            statistics.median(ours[i] for ours, _ in samples),
            statistics.median(theirs[i] for _, theirs in samples),
        )
        for i in range(len(MEASURES))
    ]


def print_table(archives: dict[Path, Path], threads: int, rounds: int) -> None:
    count = "1 thread" if threads == 1 else f"{threads} threads"
    print(f"\n| Model, at {count} |", *(f"{x} | Peer | Ratio |" for x in MEASURES))
    print("|---|" + "--:|" * 3 * len(MEASURES))
    ratios = []
    for folder, archive in archives.items():
        pairs = measure(folder, archive, threads, rounds)
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = (f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |" for ours, theirs in pairs)
        print(f"| `{folder.name}` |", *cells, flush=True)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("| Geometric mean |", *(f"| | {mean:.2f} |" for mean in means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=", ".join(reference_models.RECIPES))
    parser.add_argument("--threads", type=int, help="by default, 1 and then 2")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folders = map(reference_models.folder_of, arguments.models or reference_models.BENCHMARKED)

    print(
        f"{hardware()}, onnxruntime {onnxruntime.__version__}; "
        f"milliseconds and MiB, medians of {arguments.rounds}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        archives = {folder: Path(scratch) / f"{folder.name}.gmod" for folder in folders}
        for folder, archive in archives.items():
            output_of(harness.GCONV, "convert", folder / "model.onnx", archive)
        for threads in [arguments.threads] if arguments.threads else [1, 2]:
            print_table(archives, threads, arguments.rounds)


if __name__ == "__main__":
    main()
