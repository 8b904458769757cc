"""The command line of a benchmark that prints a row for each published model."""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import published_models
import torch
from timing import hardware


def run(
    description: str,
    columns: Sequence[str],
    measure: Callable[[str, Path, int], list[str]],
    models: Iterable[str],
    rounds: int,
) -> None:
    """`measure` is given a model's name, an empty folder and the number of rounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", help=", ".join(published_models.MODELS))
    parser.add_argument("--rounds", type=int, default=rounds)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*does not keep")

    print(f"{hardware()}, torch {torch.__version__}\n")
    print(f"| Model | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in arguments.models or models:
        with tempfile.TemporaryDirectory() as scratch:
            cells = measure(name, Path(scratch), arguments.rounds)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
