"""A feature whose package is missing says how to install it."""

import pytest
import tomllib
from harness import DIGITS, ROOT
from package import run_python

SCRIPT = """
import sys
sys.modules[{missing!r}] = None
import gconv
model = {model!r}
try:
    {use}
except ModuleNotFoundError as error:
    print(error.name, error)
"""


@pytest.mark.parametrize(
    ("use", "missing", "extra"),
    [
        ("gconv.save({}, 'unused.gmod')", "torch", "torch"),
        ("gconv.load(model)", "torch", "torch"),
        ("next(iter(gconv.State(model).values()))", "torch", "torch"),
        ("import gconv.distributed", "torch", "torch"),
        ("import gconv.transformers", "torch", "transformers"),
        ("import gconv.transformers", "transformers", "transformers"),
        ("import gconv.onnx_backend", "onnx", "onnx"),
    ],
)
def test_the_error_names_an_extra_that_brings_the_package(use, missing, extra):
    script = SCRIPT.format(missing=missing, model=str(DIGITS / "model.onnx"), use=use)
    printed = run_python("-c", script).strip()
    assert printed.startswith(f"{missing} gconv.")
    assert printed.endswith(f"needs {missing}. Run pip install 'gconv[{extra}]'.")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert any(each.startswith(missing) for each in project["optional-dependencies"][extra])
