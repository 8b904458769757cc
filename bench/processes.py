"""Run the programs that the benchmarks measure."""

import json
import subprocess
import sys
from pathlib import Path

# A process inherits the peak memory of the one that starts it, so a small one stands between.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def script_report(name: str, *arguments: object) -> dict[str, float]:
    """Return the JSON object that a script in this folder prints."""
    return dict(json.loads(output_of(sys.executable, Path(__file__).with_name(name), *arguments)))


def report_of(*command: object) -> dict[str, float]:
    """Return the JSON object that a command prints, with its peak memory as `peak_mib`."""
    report, peak = output_of(sys.executable, "-S", "-c", WITH_PEAK, *command).splitlines()
    return {**json.loads(report), "peak_mib": float(peak)}
