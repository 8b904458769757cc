"""The checks of correctness, which but for the main job run side by side."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

from machine import HERE

SAMPLE = 30  # The stand-in takes one case in so many.


def in_parallel(function, items):
    with ThreadPoolExecutor(max(len(items), 1)) as pool:
        return list(pool.map(function, items))


def run_table(machine, shards, prefix=()):
    """Return how many of the table's cases passed, and the problems."""

    def run(shard):
        total = SAMPLE if machine.stand_in else shards
        env = {"GTEST_TOTAL_SHARDS": str(total), "GTEST_SHARD_INDEX": str(shard)}
        outcome = machine.run(
            *prefix, HERE / "bin/operator_table", until=machine.shared_until, env=env
        )
        ended = re.findall(
            r"\[ RUN +\] (\S+)\n([^\0]*?)\[ +(OK|FAILED|SKIPPED) +\]", outcome.output
        )
        problems = [
            f"{name}: {' '.join(said.split())[:400]}"
            for name, said, end in ended
            if end == "FAILED"
        ]
        if findings := re.findall(r"^={9} (.+)", outcome.output, re.MULTILINE)[1:-1]:
            problems.append(" ".join(findings)[:1200])
        if outcome.code is None or (outcome.code != 0 and not problems):
            problems.append(outcome.problem())
        return sum(end == "OK" for *_, end in ended), problems

    counts, problems = zip(*in_parallel(run, range(shards)), strict=True)
    return sum(counts), [problem for some in problems for problem in some]


def operator_table(machine, report):
    report.count("Operator table", *run_table(machine, 2))


def sanitizers(machine, report):
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )

    def run(tool):
        check = f"Operator table under compute-sanitizer's {tool}"
        if machine.stand_in:
            report.count(check, 0, note="Not run: it needs a GPU.")
        elif program is None:
            report.count(check, 0, ["compute-sanitizer is not installed"])
        else:
            # The libraries make calls that are meant to fail.
            options = "--tool", tool, "--error-exitcode", 1, "--report-api-errors", "no"
            report.count(check, *run_table(machine, 2, [program, *options]))

    in_parallel(run, ["memcheck", "racecheck"])


def onnx_cases(machine, report):
    cases = sorted((HERE / "cases").iterdir())[:: SAMPLE if machine.stand_in else 1]

    def run(pending):
        verdicts = []
        while pending:
            outcome = machine.run(
                HERE / "bin/run_cases", "cuda", *pending, until=machine.shared_until
            )
            lines = outcome.output.splitlines()
            if outcome.code is None:
                lines += ["ran out of time"] * (len(pending) - len(lines))
            elif outcome.code not in (0, 1) or not lines:
                lines.append(outcome.problem())
            verdicts += zip(pending, lines, strict=False)
            pending = pending[len(lines) :]
        return verdicts

    shards = max(machine.cores // 4, 1)
    parts = in_parallel(run, [cases[shard::shards] for shard in range(shards)])
    problems = [f"{case.name}: {line}" for part in parts for case, line in part if line != "ok"]
    report.count("ONNX's cases", len(cases) - len(problems), problems)


def main_job(machine, report):
    """The command on a small model, and then what most users do first."""
    case = HERE / "cases/digits"
    data = "--inputs", case / "inputs.safetensors", "--expect", case / "expected.safetensors"
    outcomes = (
        machine.run(HERE / "bin/gconv", "run", case / "model.onnx", "--device=cuda", *data),
        machine.python("tasks.py", "main_job", machine.scratch),
    )
    problems = [outcome.problem() for outcome in outcomes if outcome.code != 0]
    report.count("The main job", len(outcomes) - len(problems), problems)


def large_indices(machine, report):
    outcome = machine.python(
        "tasks.py", "large_indices", machine.scratch, until=machine.shared_until
    )
    note = "A rehearsal's tensor is small." if machine.stand_in else ""
    problems = [outcome.problem()] if outcome.code != 0 else []
    report.count("A tensor that needs 64-bit indices", 1 - len(problems), problems, note)


def exchange(machine, report):
    outcome = machine.python("exchange.py", machine.scratch, until=machine.shared_until)
    verdicts = re.findall(r"^(ok|skipped|failed) (.*)", outcome.output, re.MULTILINE)
    named = {kind: [t for k, t in verdicts if k == kind] for kind in ("ok", "skipped", "failed")}
    problems = named["failed"] + ([] if outcome.code == 0 else [outcome.problem()])
    note = f"Not run without a GPU: {', '.join(named['skipped'])}." if named["skipped"] else ""
    report.count("Exchange with PyTorch", len(named["ok"]), problems, note)
