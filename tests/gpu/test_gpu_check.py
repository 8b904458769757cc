"""The bundle of scripts/gpu-check, rehearsed on the stand-in."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from harness import ROOT, on_device

pytestmark = pytest.mark.full
# The machine with the GPU may have none of these.
ABSENT = "onnx", "onnxruntime", "onnxscript", "pytest", "timm", "transformers"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    on_device("cuda")
    folder = tmp_path_factory.mktemp("bundle")
    command = [sys.executable, Path(__file__).with_name("pack.py"), folder / "bundle.tar.gz"]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": f"{ROOT}/tests/support"}, check=True)
    with tarfile.open(folder / "bundle.tar.gz") as tar:
        tar.extractall(folder, filter="data")
    (folder / "gpu-check/bare").mkdir()
    (folder / "gpu-check/bare/sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))"
    )
    return folder / "gpu-check"


def check(bundle, *options, **settings):
    """Return the exit code and the report."""
    report = bundle / "report.md"
    command = [sys.executable, bundle / "check.py", "--report", report, *options]
    env = {**os.environ, **on_device("cuda"), "PYTHONPATH": str(bundle / "bare"), **settings}
    return subprocess.run(command, env=env, check=False).returncode, report.read_text()


def test_a_rehearsal_carries_on_past_a_failure_and_claims_nothing(bundle):
    assert len(list((bundle / "cases").iterdir())) > 1000
    (bundle / "cases/0.planted").mkdir()
    code, report = check(bundle, "--seconds", "1800")
    assert code == 1
    assert "1 failed." in report and "- 0.planted: cannot read" in report
    assert "no result here is from a GPU" in report and "Card: stand-in" in report
    assert re.search(r"Commit: \S*[0-9a-f]{12}", report)

    checks, timings = report.split("## Checks")[1].split("## ", 1)
    names = "The main job", "Operator table", "ONNX's cases", "Reference models", "Exchange.*?"
    for name in (
        *names,
        "A tensor.*?",
        "Speed",
        "Upload",
        "Steps",
        "Tuning",
        "TF32",
        "Precompiled.*?",
    ):
        assert re.search(rf"\| {name} \| [1-9]", checks), name
    assert "Not run: transformers is not installed" in checks and "- cuDNN: 9." in report
    assert timings.count("| withheld") >= 13
    assert not re.search(r"\| \d+\.\d", timings)


def test_parts_are_rerun_by_name(bundle):
    code, report = check(bundle, "generation", "tuning", "onnxruntime", PYTHONPATH="")
    assert code == 0 and "Operator table" not in report and "The main job" not in report
    for name, count in ("Generation", 3), ("Tuning", 3), ("onnxruntime", 1):
        assert f"| {name} | {count} | 0 |" in report
    assert report.count("| decoder | 1 | bfloat16 | onnx.") == 10
    assert len((bundle / "report.csv").read_text().splitlines()) > 10


def test_a_report_is_written_without_a_gpu_or_without_time(bundle):
    code, report = check(bundle, CUDA_STANDIN_DEVICES="0")
    assert code == 1 and "Card: none" in report
    code, report = check(bundle, "--seconds", "0")
    assert code == 1 and "ran out of time" in report and "run check.py generation steps" in report
