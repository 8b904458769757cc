"""The reference models: first checked side by side, then timed one at a time."""

import itertools
import json
import time

from checks import UNTIL, in_parallel
from machine import HERE

GCONV = HERE / "bin/gconv"
TIMED = list(itertools.product(["resnet18", "bert"], [1, 32], ["float32", "bfloat16"]))
ONLY_CHECKED = [("vit", 2, "float32"), ("llama", 2, "float32"), ("llama", 2, "float16")]
REHEARSED = [("resnet18", 1, "float32"), ("bert", 2, "bfloat16")]

FIRST = "First result of a new process, in ms (target: 10 times sooner than warm torch.compile)"
STEADY = "Steady call, in ms (targets: 0.5 of eager at batch 1, and 1.1 of reduce-overhead)"
LARGE = "4 GB of weights onto the device, in ms (target: 3 times faster than safetensors)"

warmed = {}  # For each setting, how torch's first compilation went.


def folder_of(machine, setting):
    return machine.scratch / "-".join(map(str, setting))


def labels_of(setting):
    return dict(zip(["Model", "Batch", "Dtype"], setting, strict=True))


def succeed(outcome):
    if outcome.code != 0:
        raise RuntimeError(outcome.problem())
    return outcome


def figures_of(outcome):
    return json.loads(succeed(outcome).output.splitlines()[-1])


def attempt(function, setting):
    """Return a list of the problem, if there is one."""
    try:
        function(setting)
    except RuntimeError as error:
        return [f"{' '.join(map(str, setting))}: {error}"]
    return []


def reference_models(machine, report):
    def check(setting):
        arguments = "prepare", folder_of(machine, setting), *setting
        succeed(machine.python("tasks.py", *arguments, until=UNTIL, env={"OMP_NUM_THREADS": "2"}))

    settings = REHEARSED if machine.stand_in else TIMED + ONLY_CHECKED
    problems = [*itertools.chain(*in_parallel(lambda setting: attempt(check, setting), settings))]
    report.count("Reference models", len(settings) - len(problems), problems)


def warm_torchs_cache(machine, _report):
    """A failure here is reported in place of the model's times."""

    def compile_once(setting):
        env = {"OMP_NUM_THREADS": "2"}
        warmed[setting] = machine.python("tasks.py", "warm", *setting, until=UNTIL, env=env)

    in_parallel(compile_once, REHEARSED[:1] if machine.stand_in else TIMED)


def time_model(machine, report, setting):
    succeed(warmed[setting])
    folder = folder_of(machine, setting)

    def first_result():
        command = GCONV, "run", folder / "model.gmod", "--device", "cuda"
        inputs = "--inputs", folder / "inputs.safetensors"
        cache = {"XDG_CACHE_HOME": str(folder / "cache")}
        return 1000 * succeed(machine.run(*command, *inputs, env=cache, await_answer=True)).seconds

    first = {"gconv, empty cache": first_result(), "gconv": first_result()}
    start = time.time()
    times = figures_of(machine.python("tasks.py", "measure", folder, *setting))
    first["torch.compile"] = 1000 * (times["first_result_at"] - start)
    first["Its first call alone"] = times["first_call"]
    first["Times sooner"] = first["torch.compile"] / first["gconv"]
    report.add_row(FIRST, labels_of(setting), first)

    steady = {name: times[name] for name in ("gconv", "eager", "reduce-overhead")}
    steady["Of eager"] = times["gconv"] / times["eager"]
    steady["Of reduce-overhead"] = times["gconv"] / times["reduce-overhead"]
    report.add_row(STEADY, labels_of(setting), steady)


def time_large_load(machine, report):
    succeed(machine.python("tasks.py", "write_large", machine.scratch))
    figures = {}
    for loader in ("gconv", "safetensors"):
        outcome = machine.python("tasks.py", "load_large", machine.scratch, loader)
        figures.update(figures_of(outcome))
    if "safetensors" in figures:
        figures["Times faster"] = figures["safetensors"] / figures["gconv"]
    report.add_row(LARGE, {"Files": "in the page cache"}, figures)


def timings(machine, report):
    problems = attempt(lambda _: time_large_load(machine, report), ["large archive"])
    settings = REHEARSED[:1] if machine.stand_in else TIMED
    for setting in settings:
        problems += attempt(lambda each: time_model(machine, report, each), setting)
    note = "Passed means measured, whether or not the target was met."
    report.count("Benchmark", 1 + len(settings) - len(problems), problems, note)
