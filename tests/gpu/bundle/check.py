"""Check gconv on this machine's GPU, measure it beside its peers, and write one report.

It needs a driver, Python 3.12 and PyTorch with CUDA, but no network. It carries on past failures,
and exits with 1 if there were any.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

import benchmark
import checks
from machine import Machine
from report import Report

# Each part has steps that run side by side with other parts', and then steps that are timed alone.
PARTS = {
    "main": ([], []),  # It comes first, and alone.
    "operators": ([checks.operator_table], []),
    "sanitizers": ([checks.sanitizers], []),
    "cases": ([checks.onnx_cases], []),
    "exchange": ([checks.exchange], []),
    "models": ([benchmark.reference_models], []),
    "large": ([checks.large_indices], []),
    "generation": ([benchmark.save_decoder], [benchmark.generation]),
    "steps": ([benchmark.reference_models], [benchmark.slowest_steps]),
    "upload": ([], [benchmark.large_load]),
    "speed": ([benchmark.reference_models, benchmark.warm_torchs_cache], [benchmark.timings]),
    "tuning": ([benchmark.reference_models, benchmark.save_decoder], [benchmark.tuning]),
    "tf32": ([benchmark.reference_models], [benchmark.tf32]),
    "precompiled": ([benchmark.precompile], [benchmark.precompiled]),
    "onnxruntime": ([benchmark.reference_models], [benchmark.onnxruntime]),
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument(
        "--report", type=Path, help="gpu-report.md by default, or gpu-report-PART.md"
    )
    parser.add_argument("--seconds", type=float, default=540, help="when to stop; 540 by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}. Choose from: {', '.join(PARTS)}")
    arguments.report = arguments.report or Path("-".join(["gpu-report", *arguments.parts]) + ".md")
    return arguments


def carry_out(parts, machine, report):
    def attempt(step):
        try:
            step(machine, report)
        except Exception:
            report.count(step.__name__, 0, [" ".join(traceback.format_exc().split())])

    if "main" in parts:
        attempt(checks.main_job)
    together = list(dict.fromkeys(step for name in parts for step in PARTS[name][0]))
    alone = [(name, step) for name in parts for step in PARTS[name][1]]
    machine.shared_until = 0.45 if len(alone) > 1 else 0.8 if alone else 1
    checks.in_parallel(attempt, together)
    for position, (_, step) in enumerate(alone):
        if machine.elapsed() >= machine.seconds:
            left = " ".join(name for name, _ in alone[position:])
            report.count("Parts that were not reached", 0, [f"run check.py {left}"])
            break
        attempt(step)


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(scratch), arguments.seconds)
        report = Report(arguments.report, machine.describe(), machine.stand_in)
        if machine.card.startswith("none"):
            report.count("Finding a GPU", 0, [machine.card])
        else:
            carry_out(
                [name for name in PARTS if name in (arguments.parts or PARTS)], machine, report
            )
        passed = report.finish(machine.elapsed())
    print(f"\n{arguments.report.read_text()}\nThis report is in {arguments.report}.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
