"""Measure how soon a precompiled model gives a result, beside torch.compile and AOTInductor."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import warnings
from pathlib import Path

import published_models
import published_table
import torch
import torch._inductor.config
from timing import timed

import gconv

MODELS = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k", "distilbert/distilgpt2"


def start(route: str, source: str | Path, folder: Path, cache: str) -> tuple[float, float]:
    """Return the milliseconds and the MiB that startup_task.py reports, with that cache."""
    script = Path(__file__).with_name("startup_task.py")
    command = [sys.executable, *map(str, (script, route, source, folder / "inputs.pt"))]
    # Inductor keeps its precompiled headers in TMPDIR, whichever cache it is given.
    (temporary := folder / cache).mkdir(exist_ok=True)
    settings = {"TMPDIR": str(temporary), "TORCHINDUCTOR_CACHE_DIR": str(temporary / "inductor")}
    environment = {**os.environ, **settings, "HF_HUB_OFFLINE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    milliseconds, mebibytes = json.loads(result.stdout.splitlines()[-1])
    return milliseconds, mebibytes


def steady_ratio(model: torch.nn.Module, archive: Path, inputs: dict[str, torch.Tensor]) -> float:
    torch.compiler.reset()
    loaded, compiled = gconv.load(archive, trust_kernels=True), torch.compile(model)
    with torch.no_grad():
        torch.testing.assert_close(loaded(**inputs)[0], model(**inputs)[0], rtol=1e-3, atol=1e-3)
        compiled(**inputs)
        ratios = [
            timed(lambda: loaded(**inputs)) / timed(lambda: compiled(**inputs)) for _ in range(200)
        ]
    return statistics.median(ratios)


def measure(name: str, folder: Path, rounds: int) -> list[str]:
    model, inputs = published_models.download(name), published_models.MODELS[name][1](2, 32)
    published_models.disable_cache(model)
    archive, package = folder / "model.gmod", folder / "model.pt2"
    torch.save(inputs, folder / "inputs.pt")
    gconv.save(torch.compile(model), archive, example_kwargs=inputs, precompile=True)
    with torch.no_grad():
        program = torch.export.export(published_models.FirstResult(model), (), inputs)
        torch._inductor.aoti_compile_and_package(program, package_path=str(package))
    os.sync()

    runs = [start("gconv", archive, folder, f"ours{i}") for i in range(rounds)]
    ours, memory = map(statistics.median, zip(*runs, strict=True))
    cold, warm = (start("compile", name, folder, "compile")[0] for _ in range(2))
    peers = cold, warm, start("package", package, folder, "package")[0]
    weights = sum(each.nbytes for each in model.parameters()) / 2**20
    return [
        f"{ours:.0f}",
        *(f"{each:.0f} | {each / ours:.0f}" for each in peers),
        f"{steady_ratio(model, archive, inputs):.2f}",
        f"{memory / weights:.2f}",
    ]


def main() -> None:
    # With conda's torch, Inductor's own probe fails, and the peer's code would be scalar.
    ctypes.CDLL(str(Path(torch.__path__[0], "lib/libtorch_cpu.so")), ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True
    warnings.filterwarnings("error", "the stored code")
    peers = (column for name in ("Cold", "Warm", "Package") for column in (name, "Speed-up"))
    columns = "First result", *peers, "Steady", "Memory"
    published_table.run(__doc__, columns, measure, MODELS, rounds=5)


if __name__ == "__main__":
    main()
