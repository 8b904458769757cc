"""What survives does so from one process to another, and loading there is quick to start."""

from pathlib import Path

import pytest
import torch
from package import gconv, run_python
from torch import nn


@pytest.mark.full
def test_the_tests_of_what_survives_pass_on_another_process_s_files(tmp_path, monkeypatch):
    monkeypatch.setenv("GCONV_TEST_SAVES", str(tmp_path))
    topics = ("state", "compilers", "regions", "calling")
    files = [next(Path(__file__).parent.glob(f"*/test_{topic}.py")) for topic in topics]
    # A replayed save gives no warning, and Inductor takes long.
    command = ("-m", "pytest", "-k", "not warning and not inductor_compiles", *files)
    run_python(*command)
    saved = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    run_python(*command)
    assert saved and saved == {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}


def test_a_load_does_not_even_import_the_compiler(path):
    gconv.save(torch.compile(nn.Linear(3, 3), mode="max-autotune"), path, (torch.ones(2, 3),))
    script = "import sys, gconv; gconv.load(sys.argv[1]); print('torch._dynamo' in sys.modules)"
    assert run_python("-c", script, path).split() == ["False"]
