"""What this machine is, and how processes are run on it before the time is up."""

import contextlib
import ctypes
import dataclasses
import importlib.metadata
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent


def ask_driver():
    """Return the first card's name, and the version of CUDA that the driver supports."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "none: there is no driver", "none"
    name, version, device = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    error = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    card = f"none: CUDA error {error}" if error else name.value.decode()
    return card, f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"


@dataclasses.dataclass
class Outcome:
    code: int | None  # None if the time ran out.
    output: str
    errors: str
    seconds: float  # Until it began to answer, if that was awaited, or else until it ended.

    def problem(self):
        """The end of what it said, on one line."""
        how = "ran out of time" if self.code is None else f"exit code {self.code}"
        return f"{how}: {' '.join((self.errors or self.output).split())[-600:]}"


class Machine:
    def __init__(self, scratch, seconds):
        self.scratch, self.start, self.seconds = scratch, time.monotonic(), seconds
        self.card, self.driver = ask_driver()
        self.stand_in = self.card == "stand-in"
        self.cores = len(os.sched_getaffinity(0))
        self.shared_until = (
            1  # The share of the time after which checks no longer run side by side.
        )
        self.environment = {
            **os.environ,
            "GCONV_SITE_PACKAGES": os.pathsep.join(sys.path),
            # Every cache starts empty, and the user's own are left alone.
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
            "TRITON_CACHE_DIR": str(scratch / "triton"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }

    def elapsed(self):
        return time.monotonic() - self.start

    def describe(self):
        query = self.run("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
        release = query.output.split()[:1] if query.code == 0 and not self.stand_in else []
        torch = next((d.version for d in importlib.metadata.distributions(name="torch")), "missing")
        devices = self.run(HERE / "bin/gconv", "devices").output
        found = re.findall(r"^(NVRTC|cuBLASLt|cuDNN) +(.*?)(?:, in /.*)?$", devices, re.MULTILINE)
        return {
            "Card": self.card,
            "Driver": ", ".join([*release, self.driver]),
            "Commit": (HERE / "COMMIT").read_text(),
            "Host": f"{self.cores} cores, Python {sys.version.split()[0]}, PyTorch {torch}",
            **dict(found),
        }

    def run(self, *command, until=1.0, env=None, await_answer=False):
        """Run a command until, at most, that share of the whole time has passed."""
        start, allowed = time.monotonic(), until * self.seconds - self.elapsed()
        if allowed <= 0:
            return Outcome(None, "", "it was not started", 0)
        try:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                env={**self.environment, **(env or {})},
                process_group=0,
            )
        except OSError as error:
            return Outcome(127, "", str(error), 0)
        try:
            answered = await_answer and select.select([process.stdout], [], [], allowed)[0]
            answered_at = time.monotonic()
            output, errors = process.communicate(timeout=allowed - (answered_at - start))
            end = answered_at if answered else time.monotonic()
            return Outcome(process.returncode, output, errors, end - start)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return Outcome(None, *process.communicate(), allowed)

    def python(self, script, *arguments, **options):
        """Run one of the bundle's scripts, which is first told where torch should run."""
        device = "cpu" if self.stand_in else "cuda"
        return self.run(sys.executable, "-u", HERE / script, device, *arguments, **options)
