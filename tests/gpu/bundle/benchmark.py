"""The models: first checked and prepared side by side, then timed one at a time."""

import importlib.util
import itertools
import json
import time

from checks import in_parallel
from machine import HERE

GCONV = HERE / "bin/gconv"
TIMED = list(itertools.product(["resnet18", "bert"], [1, 32], ["float32", "bfloat16"]))
VIT = "vit", 32, "bfloat16"
ONLY_CHECKED = [VIT, ("vit", 2, "float32"), ("llama", 2, "float32"), ("llama", 2, "float16")]
REHEARSED = [("resnet18", 1, "float32"), ("bert", 2, "bfloat16")]

FIRST = "First result of a new process, in ms (target: 20 times sooner than warm torch.compile)"
STEADY = "Steady call, in ms (target: no slower than reduce-overhead)"
LARGE = "4 GB of weights onto the device, in ms (target: 3 times faster than safetensors)"
DECODING = "Tokens a second of a bf16 decoder, through generate (target: twice the compiled rate)"
TUNING = "Candidates, as a steady call's or a token's time in ms"
TF32 = "f32 convolutions beside PyTorch's default of TF32, in ms"
PRECOMPILED = "A precompiled module in a new process, after import torch, in ms"
ONNXRUNTIME = "Steady call from the host, beside onnxruntime's CUDA provider, in ms"

# The other candidates of src/backends/cuda/tuning.h, for each model that they may change.
CANDIDATES = {
    "resnet18": ["CONVOLUTION_RANK=1", "CONVOLUTION_RANK=2", "LIBRARY_EPILOGUES=0"],
    "bert": ["MATMUL_RANK=1", "MATMUL_RANK=2", "LIBRARY_EPILOGUES=0", "ATTENTION_BLOCKS=0"],
    "vit": ["UPGRADE_AFTER=0"],
    "decoder": ["ATTENTION_BLOCKS=1", "ATTENTION_BLOCKS=4", "MAT_VEC_ROWS=0", "TINY_MATMUL=0"],
}

# For each setting, how torch's first compilation went, and how precompiling did.
warmed, built = {}, {}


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
        succeed(
            machine.python(
                "tasks.py", *arguments, until=machine.shared_until, env={"OMP_NUM_THREADS": "2"}
            )
        )

    settings = REHEARSED if machine.stand_in else TIMED + ONLY_CHECKED
    problems = [*itertools.chain(*in_parallel(lambda setting: attempt(check, setting), settings))]
    report.count("Reference models", len(settings) - len(problems), problems)


def warm_torchs_cache(machine, _report):
    """A failure here is reported in place of the model's times."""

    def compile_once(setting):
        env = {"OMP_NUM_THREADS": "2"}
        warmed[setting] = machine.python(
            "tasks.py", "warm", *setting, until=machine.shared_until, env=env
        )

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

    steady = {
        name: times[name] for name in ("gconv", "gconv, no capture", "eager", "reduce-overhead")
    }
    steady["Of eager"] = times["gconv"] / times["eager"]
    steady["Of reduce-overhead"] = times["gconv"] / times["reduce-overhead"]
    report.add_row(STEADY, labels_of(setting), steady)


def measure_each(report, part, function, settings):
    problems = [problem for setting in settings for problem in attempt(function, setting)]
    note = "Passed means measured, whether or not a target was met."
    report.count(part, len(settings) - len(problems), problems, note)


def timed(machine, keep=lambda setting: True):
    return list(filter(keep, REHEARSED if machine.stand_in else TIMED))


def is_present(package, report, part):
    if not (found := importlib.util.find_spec(package)):
        report.count(part, 0, note=f"Not run: {package} is not installed.")
    return found


def timings(machine, report):
    settings = REHEARSED[:1] if machine.stand_in else TIMED
    measure_each(report, "Speed", lambda setting: time_model(machine, report, setting), settings)


def large_load(machine, report):
    def measure(_):
        succeed(machine.python("tasks.py", "write_large", machine.scratch))
        figures = {}
        for loader in ("gconv", "safetensors"):
            figures |= figures_of(machine.python("tasks.py", "load_large", machine.scratch, loader))
        if "safetensors" in figures:
            figures["Times faster"] = figures["safetensors"] / figures["gconv"]
        report.add_row(LARGE, {"Files": "in the page cache"}, figures)

    measure_each(report, "Upload", measure, [["large archive"]])


def slowest_steps(machine, report):
    def measure(setting):
        folder = folder_of(machine, setting)
        options = "--inputs", folder / "inputs.safetensors", "--trace", folder / "trace.json"
        succeed(
            machine.run(
                GCONV, "run", folder / "model.gmod", "--device=cuda", "--repeat=2", *options
            )
        )
        events = json.loads((folder / "trace.json").read_text())["traceEvents"]
        steps = [(event["name"], event["dur"]) for event in events if event["cat"] == "step"]
        report.add_steps(labels_of(setting), steps[len(steps) * 2 // 3 :])

    measure_each(report, "Steps", measure, timed(machine))


def save_decoder(machine, report):
    if is_present("transformers", report, "Saving a decoder"):
        outcome = machine.python(
            "decoder.py", "prepare", machine.scratch, until=machine.shared_until
        )
        problems = [outcome.problem()] if outcome.code != 0 else []
        report.count("Saving a decoder", 1 - len(problems), problems)


def generation(machine, report):
    rates = {}

    def measure(setting):
        figures = figures_of(machine.python("decoder.py", "generate", machine.scratch, *setting))
        rates[setting[0]] = figures["rate"]
        if "steps" in figures:
            report.add_steps(labels_of(("decoder", 1, "bfloat16")), figures["steps"])

    if is_present("transformers", report, "Generation"):
        measure_each(report, "Generation", measure, [["gconv"], ["eager"], ["compiled"]])
        if {"gconv", "compiled"} <= rates.keys():
            rates["Times compiled"] = rates["gconv"] / rates["compiled"]
        report.add_row(DECODING, {"Batch": 1}, rates)


def tuning(machine, report):
    def measure(setting):
        script, folder = "tasks.py", folder_of(machine, setting)
        if setting[0] == "decoder":
            script, folder = "decoder.py", machine.scratch
        outcome = machine.python(script, "tune", folder, *setting, *CANDIDATES[setting[0]])
        for candidate, milliseconds in figures_of(outcome).items():
            report.add_row(
                TUNING, {**labels_of(setting), "Candidate": candidate}, {"Time": milliseconds}
            )

    settings = timed(machine, lambda setting: machine.stand_in or setting[2] == "bfloat16")
    settings += [] if machine.stand_in else [VIT]
    settings += [("decoder", 1, "bfloat16")] if (machine.scratch / "decoder.gmod").exists() else []
    measure_each(report, "Tuning", measure, settings)


def tabulate(machine, report, part, title, task, settings):
    def measure(setting):
        outcome = machine.python("tasks.py", task, folder_of(machine, setting), *setting)
        report.add_row(title, labels_of(setting), figures_of(outcome))

    measure_each(report, part, measure, settings)


def tf32(machine, report):
    settings = timed(machine, lambda setting: setting[::2] == ("resnet18", "float32"))
    tabulate(machine, report, "TF32", TF32, "measure_tf32", settings)


def onnxruntime(machine, report):
    if is_present("onnxruntime", report, "onnxruntime"):
        settings = timed(machine, lambda setting: setting[2] == "float32")
        tabulate(machine, report, "onnxruntime", ONNXRUNTIME, "measure_onnxruntime", settings)


def precompiled_settings(machine):
    return REHEARSED[:1] if machine.stand_in else [x for x in TIMED if x[1:] == (1, "bfloat16")]


def precompile(machine, _report):
    """A failure here is reported in place of the model's times."""

    def build(setting):
        arguments = "precompile", folder_of(machine, setting), *setting
        built[setting] = machine.python("tasks.py", *arguments, until=machine.shared_until)

    in_parallel(build, precompiled_settings(machine))


def precompiled(machine, report):
    def measure(setting):
        succeed(built[setting])
        outcome = machine.python(
            "tasks.py", "measure_precompiled", folder_of(machine, setting), *setting
        )
        report.add_row(PRECOMPILED, labels_of(setting), figures_of(outcome))

    measure_each(report, "Precompiled modules", measure, precompiled_settings(machine))
