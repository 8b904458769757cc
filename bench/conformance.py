"""Count the models of ONNX's test data that gconv takes. The tests check each one's outputs."""

import argparse
from pathlib import Path

import onnx
import onnx_corpus

import gconv

TARGETS = {"cpu": "Run", "python": "Run as readable code"}


def print_row(name: str, models: list[Path]) -> None:
    counts = (
        sum(gconv.examine(model, target=target)["supported"] for model in models)
        for target in TARGETS
    )
    print(f"| {name} |", *(f"{count:,} |" for count in (len(models), *counts)), flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"onnx {onnx.__version__}\n")
    print(f"| Suite | Models | {' | '.join(TARGETS.values())} |\n|---|--:|--:|--:|")
    for suite in onnx_corpus.SUITES:
        print_row(f"`{suite}`", onnx_corpus.models(suite))


if __name__ == "__main__":
    main()
