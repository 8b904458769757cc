"""pip gives a package and a command that work alone, and beside PyPI's or conda-forge's torch."""

import shutil
from pathlib import Path

import pytest
from harness import DIGITS, ROOT
from installed import PIP, STRICT, assert_self_contained, new_environment, run, run_main_job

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


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_works_alone(route, wheel, tmp_path):
    python = new_environment(tmp_path / "environment")
    run(python, *PIP, "install", *STRICT, wheel if route == "wheel" else f"git+{ROOT.as_uri()}")
    run_main_job(python.with_name("gconv"), tmp_path)
    run(python, "-c", ALONE, DIGITS / "model.onnx", cwd=tmp_path)

    package = Path(run(python, "-c", "import gconv; print(gconv.__path__[0], end='')"))
    for program in package / "gconv", next(package.glob("_native.*.so")):
        assert_self_contained(program, package)
    for name in "onnx", "nanobind":
        assert list((package / "licences" / name).iterdir())


@pytest.fixture(scope="module", params=["conda-forge", "PyPI"])
def beside_torch(request, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    if request.param == "PyPI":
        python = new_environment(folder)
        run(python, *PIP, "install", "--no-compile", wheel, "torch", "onnx", "onnxruntime")
    else:
        peers = run("bash", "-c", "source scripts/tools/common.sh && provision peers", cwd=ROOT)
        run(Path(peers.strip()) / "bin/python", "-m", "venv", "--system-site-packages", folder)
        python = folder / "bin/python"
        run(python, *PIP, "install", wheel)
    yield python
    shutil.rmtree(folder)


@pytest.mark.parametrize("order", ["gconv torch onnx onnxruntime", "onnxruntime onnx torch gconv"])
def test_it_works_beside_torch_and_onnx(beside_torch, order, tmp_path):
    run(beside_torch, "-c", BESIDE, *order.split(), cwd=tmp_path)
