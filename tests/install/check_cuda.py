"""An installed wheel runs on the stand-in driver with pip's own libraries, of CUDA 12 and of 13."""

import json
import shutil

import pytest
from harness import DIGITS, STAND_IN, on_device
from installed import PIP, new_environment, run

# The extra that brings each version's libraries, and a torch from PyPI that is built for it.
VERSIONS = {12: ("cuda12", "torch==2.10.0"), 13: ("cuda", "torch")}

RUN = """
import sys
if sys.argv[2] == "before":
    import torch
import gconv, numpy
x = numpy.random.default_rng(0).random((20, 1, 8, 8), "f")
gpu, cpu = (gconv.Session(sys.argv[1], device=device)(x) for device in ("cuda", "cpu"))
numpy.testing.assert_allclose(gpu[0], cpu[0], atol=1e-4)
if sys.argv[2] != "never":
    import torch
    assert torch.backends.cudnn.version() > 90000  # It raises if another cuDNN is loaded.
libraries = {line.split()[-1] for line in open("/proc/self/maps") if "libcudnn_" in line}
assert libraries and all(path.startswith(sys.prefix) for path in libraries), libraries
"""


@pytest.fixture(params=VERSIONS)
def version(request, tmp_path, monkeypatch):
    on_device("cuda")
    monkeypatch.setenv("LD_PRELOAD", str(STAND_IN / "libredirect.so"))
    monkeypatch.setenv("CUDA_STANDIN_DRIVER_VERSION", f"{request.param}000")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield request.param
    shutil.rmtree(tmp_path)


def check_environment(python, version, trace):
    command, home = python.with_name("gconv"), str(python.parents[1])
    report = json.loads(run(command, "devices", "--json"))
    driver, nvrtc, *others = report["components"]
    assert report["usable"] and driver["path"].startswith(str(STAND_IN))
    assert all(each["path"].startswith(home) and not each["problem"] for each in (nvrtc, *others))
    assert nvrtc["version"].startswith(f"{version}.")

    data = "--inputs", DIGITS / "inputs.safetensors", "--expect", DIGITS / "expected.safetensors"
    run(command, "run", DIGITS / "model.onnx", "--device=cuda", "--repeat=2", *data)
    run(command, "run", DIGITS / "model.onnx", "--device=cuda", "--trace", trace)
    names = {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert "cuDNN plan" in names and "unfold" not in names


def test_the_extra_brings_all_that_a_gpu_needs(wheel, version, tmp_path):
    python = new_environment(tmp_path / "environment")
    run(python, *PIP, "install", f"{wheel}[{VERSIONS[version][0]}]")
    check_environment(python, version, tmp_path / "trace.json")
    run(python, "-c", RUN, DIGITS / "model.onnx", "never")


def test_torchs_libraries_serve_in_either_order_of_import(wheel, version, tmp_path):
    python = new_environment(tmp_path / "environment")
    run(python, *PIP, "install", "--no-compile", wheel, VERSIONS[version][1])
    for order in "after", "before":
        run(python, "-c", RUN, DIGITS / "model.onnx", order)
    check_environment(python, version, tmp_path / "trace.json")
