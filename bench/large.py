"""Measure converting a large model in little memory beside a synced copy, and inspecting it."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import harness
import large_models
from timing import hardware, timed

INSPECTIONS = 201


def synced_copy(source: Path, target: Path) -> None:
    subprocess.run(["cp", "--reflink=never", source, target], check=True)
    subprocess.run(["sync", target], check=True)


def inspect(path: Path) -> None:
    subprocess.run([harness.GCONV, "inspect", path], stdout=subprocess.DEVNULL, check=True)


def row(name: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    mine, other = statistics.median(ours), statistics.median(theirs)
    print(f"| {name} | {mine:,.1f} | {peer} | {other:,.1f} | {mine / other:.2f} |")


def measure(folder: Path, gibibytes: float, rounds: int) -> None:
    model, out = large_models.write_model(folder, gibibytes)[0], folder / "out"
    archive, result = out / "model.gmod", out / "model.onnx"
    copies, there, back = [], [], []
    for _ in range(rounds):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()
        copies.append(timed(partial(synced_copy, folder / "weights.bin", out / "copy")))
        (out / "copy").unlink()
        os.sync()
        there.append(timed(partial(large_models.convert_in_little_memory, model, archive)))
        back.append(timed(partial(large_models.convert_in_little_memory, archive, result)))
    row("`.onnx` to `.gmod`", there, "Synced copy", copies)
    row("`.gmod` to `.onnx`", back, "Synced copy", copies)

    tiny = harness.DIGITS / "model.onnx"
    subprocess.run([harness.GCONV, "convert", tiny, folder / "tiny.gmod"], check=True)
    for large, small in ((archive, folder / "tiny.gmod"), (result, tiny)):
        ours, theirs = [], []
        for _ in range(INSPECTIONS):
            ours.append(timed(partial(inspect, large)))
            theirs.append(timed(partial(inspect, small)))
        row(f"`inspect` of the `{large.suffix}`", ours, "The digits model", theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibibytes", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    # The usual folder for temporary files may be in memory, where a sync costs nothing.
    parser.add_argument("--folder", default=harness.BUILD, help="where to put the files")
    arguments = parser.parse_args()
    print(
        f"{hardware()}; {arguments.gibibytes:g} GiB of weights in the page cache, with 512 MiB of "
        f"memory; milliseconds, medians of {arguments.rounds}, and for `inspect` of {INSPECTIONS}\n"
    )
    print("| Task | gconv | Beside | Its time | Ratio |")
    print("|---|--:|---|--:|--:|")

    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        measure(Path(scratch), arguments.gibibytes, arguments.rounds)


if __name__ == "__main__":
    main()
