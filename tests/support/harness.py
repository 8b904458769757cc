"""Drives the built command line, and compares its results with an oracle's."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GCONV_BUILD_DIR", ROOT / "build"))
GCONV = BUILD / "bin" / "gconv"
STAND_IN = BUILD / "tests" / "standin"
DIGITS = ROOT / "testdata" / "digits"


def gconv(*arguments, code=0, env=None, cwd=None):
    """Run gconv and require an exit code, or any if `code` is None."""
    result = subprocess.run(
        [GCONV, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        check=False,
    )
    assert code in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
    return result


def provision(component):
    """Install a component of scripts/tools/provision.py if need be, and return its folder."""
    command = ["bash", "-c", f"source scripts/tools/common.sh && provision {component}"]
    return Path(subprocess.check_output(command, cwd=ROOT, text=True).strip())


def convert(source, *targets):
    """Convert along a chain of files, and return the last."""
    for target in targets:
        gconv("convert", source, target)
        source = target
    return source


def run_onnxruntime(model, inputs):
    """Return onnxruntime's outputs by name, with its graph optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_close(actual, expected):
    """Floats agree to 1e-3 relative plus 1e-4 of the largest value; all else agrees exactly."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * largest)


def on_device(device):
    """Return the environment in which `device` runs: for CUDA, that of the stand-in driver."""
    if device == "cpu":
        return {}
    if not (STAND_IN / "libcuda.so.1").exists():
        pytest.skip("there is no stand-in, which needs CUDA 13 and cuDNN 9 in CUDA_HOME")
    return {
        "LD_LIBRARY_PATH": str(STAND_IN),
        "XDG_CACHE_HOME": str(BUILD / "tests" / "user-cache"),
        "CUDA_STANDIN_REFUSE_SPILLS": "1",
    }


def check_session(model, input_sets, folder, device="cpu"):
    """Run each set of inputs through one session, and require onnxruntime's outputs.

    Returns how many segments were planned.
    """
    files = []
    for i, inputs in enumerate(input_sets):
        files += [folder / f"inputs{i}.safetensors", folder / f"expected{i}.safetensors"]
        save_file(inputs, files[-2])
        save_file(run_onnxruntime(model, inputs), files[-1])
    archive, trace = convert(model, folder / "session.gmod"), folder / "trace.json"
    command = [BUILD / "tests" / "bin" / "run_each", archive, device, trace, *files]
    subprocess.run(command, env={**os.environ, **on_device(device)}, check=True)
    return sum(event["cat"] == "plan" for event in json.loads(trace.read_text())["traceEvents"])
