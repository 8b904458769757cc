"""Checks on an installed copy of gconv."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import DIGITS

PIP = "-m", "pip", "--quiet", "--no-cache-dir"
# With the tests' own flags, the build finds their objects in the compiler's cache.
STRICT = "--config-settings", "cmake.define.GCONV_WERROR=ON"

# What any Linux has.
SYSTEM = "libc", "libm", "libdl", "libpthread", "librt", "libgcc_s", "libstdc++"


def run(*command, cwd="/", code=0, **variables):
    """Run a command with no way to the checkout, and return what it prints."""
    environment = {**os.environ, "PYTHONPATH": "", "LD_LIBRARY_PATH": "", **variables}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout


def new_environment(folder, *options, python=sys.executable):
    run(python, "-m", "venv", *options, folder)
    return folder / "bin/python"


def run_main_job(command, folder):
    assert re.search(r"\d+\.\d+\.\d+", run(command, "--version"))
    source = DIGITS / "model.onnx"
    for name in "job.gmod", "job.py", "job.onnx":
        run(command, "convert", source, name, cwd=folder)
        source = name
        data = (
            "--inputs",
            DIGITS / "inputs.safetensors",
            "--expect",
            DIGITS / "expected.safetensors",
        )
        run(command, "run", name, *data, cwd=folder)
    run(command, "verify", "job.gmod", cwd=folder)
    run(command, "verify", "absent.gmod", cwd=folder, code=3)


def assert_self_contained(program, folder):
    """Each library that `program` loads is the system's, or in `folder`."""
    for name, place in re.findall(r"(\S+)\.so\S* => (.+?)(?: \(0x|$)", run("ldd", program), re.M):
        assert name in SYSTEM or Path(place).resolve().is_relative_to(folder), place
