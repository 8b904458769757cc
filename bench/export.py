"""Measure loading and ONNX export of PyTorch models, by gconv and by torch, in turns in one run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import seeded_models
import torch
from safetensors.numpy import load_file
from timing import hardware, timed


def in_python(task: str, *files: Path) -> list[float]:
    """Return the milliseconds that export_task.py reports."""
    script = Path(__file__).with_name("export_task.py")
    command = [sys.executable, *map(str, (script, task, *files))]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [float(word) for word in printed.splitlines()[-1].split()]


def measure(folder: Path, scratch: Path, rounds: int) -> list[str]:
    """Return the cells for the first load, the second, and the export."""
    program, exported = folder / "model.pt2", scratch / "model.onnx"
    archive = harness.convert(program, scratch / "model.gmod")
    harness.convert(program, exported)
    outputs = harness.run_onnxruntime(exported, load_file(folder / "inputs.safetensors"))
    harness.assert_close(
        outputs["output_0"], load_file(folder / "expected.safetensors")["output_0"]
    )

    ours, theirs = [], []
    for _ in range(rounds):
        # Neither side should pay to free an earlier file, or to flush the other's.
        for earlier in scratch.glob("*.onnx*"):
            earlier.unlink()
        os.sync()
        loads = in_python("gconv.load", archive)
        ours.append([*loads, timed(lambda: harness.convert(program, exported))])
        theirs.append(in_python("torch", program, scratch / "peer.onnx"))
    medians = (map(statistics.median, zip(*rows, strict=True)) for rows in (ours, theirs))
    return [f"{a:.0f} | {b:.0f} | {b / a:.1f}" for a, b in zip(*medians, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=", ".join(seeded_models.MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print(f"{hardware()}, torch {torch.__version__}; milliseconds, medians of {arguments.rounds}\n")
    columns = ("First load", "Second load", "To ONNX")
    print(f"| Model | {' | '.join(f'{name} | torch | Speed-up' for name in columns)} |")
    print("|---|" + "--:|" * 3 * len(columns))
    for name in arguments.models or seeded_models.MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            cells = measure(seeded_models.folder_of(name), Path(scratch), arguments.rounds)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
