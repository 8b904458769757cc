"""pip gives a package and a command that work alone, and beside PyPI's or conda-forge's torch."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import DIGITS, ROOT, provision
from installed import PIP, STRICT, assert_self_contained, new_environment, run, run_main_job
from manual import guide_sections

# These sections of the guide need a download, a GPU, another tool or a compiler.
NOT_MAIN = {
    "Start without compiling",
    "Chat with a language model",
    "Run on a GPU",
    "Sign an archive",
    "Carry an archive in an OCI registry",
    "Reproduce a compiler bug",
    "Use gconv from C++",
}

ALONE = """
import importlib.util, sys, gconv, numpy
assert not importlib.util.find_spec("torch")
gconv.convert(sys.argv[1], "model.gmod")
gconv.verify("model.gmod")
for result in gconv.Session("model.gmod")(numpy.ones((1, 1, 8, 8), "f")):
    assert len(result) == 1 and numpy.isfinite(result).all()
"""

BESIDE = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
import gconv, onnx, onnxruntime, torch
assert gconv.__file__.startswith(sys.prefix)
import warnings; warnings.filterwarnings("error", "the stored code")

torch.set_grad_enabled(False)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()).eval()
x = torch.randn(64, 512)
expected = model(x)
gconv.save(torch.compile(model, backend="eager"), "model.gmod", (x,))
gconv.save(torch.compile(model), "ready.gmod", (x,), precompile=True)
gconv.convert("model.gmod", "model.onnx")
onnx.checker.check_model("model.onnx")
peer = onnxruntime.InferenceSession("model.onnx")
for result in (
    gconv.load("model.gmod")(x),
    gconv.load("ready.gmod", trust_kernels=True)(x),
    gconv.Session("model.gmod")(x),
    torch.compile(model, backend="gconv")(x),
    *peer.run(None, {peer.get_inputs()[0].name: x.numpy()}),
):
    torch.testing.assert_close(torch.as_tensor(result), expected, atol=1e-4, rtol=1e-4)

# A trace must see this call, which each torch makes in its own way.
class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: -gradient)

torch.set_grad_enabled(True)
reverse = Reversed.apply
gconv.save(lambda x: reverse(x), "reversed.gmod", (x.requires_grad_(),))
gconv.load("reversed.gmod")(x).sum().backward()
assert x.grad.eq(-1).all()
"""


def check_alone(python, folder):
    run_main_job(python.with_name("gconv"), folder)
    run(python, "-c", ALONE, DIGITS / "model.onnx", cwd=folder)

    package = Path(run(python, "-c", "import gconv; print(gconv.__path__[0], end='')"))
    for program in package / "gconv", next(package.glob("_native.*.so")):
        assert_self_contained(program, package)
    for name in "onnx", "nanobind":
        assert list((package / "licences" / name).iterdir())
    sources = ROOT / "python/gconv"
    for folder_name, _, names in os.walk(sources, followlinks=True):
        for source in (Path(folder_name, name) for name in names if not name.endswith(".pyc")):
            assert (package / source.relative_to(sources)).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "later"])
def test_each_python_has_a_wheel_that_needs_no_compiler(version, dist, tmp_path):
    prefix = (
        provision("newest") if version == "later" else provision("packaging") / f"python{version}"
    )
    python = new_environment(tmp_path / "environment", python=prefix / "bin/python")
    run(python, *PIP, "install", "numpy")
    offline = "--no-index", "--find-links", dist, "--only-binary", "gconv"
    run(python, *PIP, "install", *offline, "gconv", PATH=str(python.parent))
    check_alone(python, tmp_path)


def test_auditwheel_accepts_the_wheels_and_adds_no_library(dist):
    auditwheel = provision("packaging") / "python3.12/bin/auditwheel"
    wheels = sorted(dist.glob("*.whl"))
    assert len(wheels) == 3
    for wheel in wheels:
        assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
        (glibc,) = re.findall(r'tag:\s+"manylinux_2_(\d+)_x86_64"', run(auditwheel, "show", wheel))
        assert int(glibc) <= 28
        # An OpenMP runtime among them would spin against torch's.
        assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/" in name]


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_it_builds_from_source(route, dist, tmp_path):
    python = new_environment(tmp_path / "environment")
    source = next(dist.glob("gconv-*.tar.gz")) if route == "sdist" else f"git+{ROOT.as_uri()}"
    run(python, *PIP, "install", *STRICT, source)
    check_alone(python, tmp_path)


@pytest.fixture(scope="module", params=["conda-forge", "PyPI"])
def beside_torch(request, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    if request.param == "PyPI":
        python = new_environment(folder)
        run(python, *PIP, "install", "--no-compile", wheel, "torch", "onnx", "onnxruntime")
    else:
        peers = provision("peers") / "bin/python"
        python = new_environment(folder, "--system-site-packages", python=peers)
        run(python, *PIP, "install", wheel)
    yield python
    shutil.rmtree(folder)


@pytest.mark.parametrize("order", ["gconv torch onnx onnxruntime", "onnxruntime onnx torch gconv"])
def test_it_works_beside_torch_and_onnx(beside_torch, order, tmp_path):
    run(beside_torch, "-c", BESIDE, *order.split(), cwd=tmp_path)


def test_the_guide_needs_no_compiler(beside_torch, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in "rm", "sed":
        (tools / name).symlink_to(shutil.which(name))
    path = f"{beside_torch.parent}:{tools}"
    sections = [title for title in guide_sections() if title not in NOT_MAIN]
    script = ROOT / "tests/support/manual.py"
    run(beside_torch, script, *sections, cwd=tmp_path, PATH=path, CXX="g++")
