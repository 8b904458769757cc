"""gconv's own runtime from Python, and the functions that need no torch."""

import json
import pickle

import harness
import numpy as np
import onnx
import pytest
import torch
from package import assert_near, gconv, raises, run_python
from safetensors.numpy import load_file
from torch import nn
from torch_cases import make

X = torch.randn(2, 3)
DIGITS = harness.DIGITS / "model.onnx"
RUN_DIGITS = f"""
from safetensors.numpy import load_file
gconv.Session({str(DIGITS)!r})(**load_file({str(harness.DIGITS / "inputs.safetensors")!r}))
"""


def test_importing_and_running_need_no_torch():
    check = "assert not {{{}}} & set(sys.modules)"
    lines = ["import sys, gconv", check.format("'torch', 'numpy'"), RUN_DIGITS]
    run_python("-c", "\n".join([*lines, check.format("'torch'")]))


@pytest.mark.full
@pytest.mark.parametrize(
    "order", ["gconv, torch, onnx, onnxruntime", "torch, onnx, onnxruntime, gconv"]
)
def test_either_import_order_works(order):
    others = f"""
onnx.checker.check_model({str(DIGITS)!r})
onnxruntime.InferenceSession({str(DIGITS)!r})
assert torch.conv2d(torch.ones(2, 8, 9, 9), torch.ones(8, 8, 3, 3)).unique() == 72
"""
    run_python("-c", f"import {order}\n{RUN_DIGITS}{others}{RUN_DIGITS}")


def test_an_onnx_model_takes_arrays_or_tensors():
    inputs = load_file(harness.DIGITS / "inputs.safetensors")
    expected, (x,) = harness.run_onnxruntime(DIGITS, inputs).values(), inputs.values()
    session = gconv.Session(DIGITS, threads=1)
    for given in (np.asfortranarray(x), torch.from_numpy(x)):
        for result, wanted in zip(session(given), expected, strict=True):
            assert type(result) is type(given)
            harness.assert_close(result, wanted)
    with raises(2, "must be f32"):
        session(x.astype(np.float64))
    with raises(2, "2 inputs were given"):
        session(x, x)
    for hollow in (torch.from_numpy(x).to_sparse(), torch.from_numpy(x).to("meta")):
        with raises(2, "Pass a dense tensor"):
            session(hollow)


class Foreign:
    """A tensor of some other library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_pytorch_model_is_called_as_it_was(path):
    def function(items, *, dtype, scale=2):
        return {"sum": (items[0] + items[1]["b"]).to(dtype) * scale, "rows": items[0].shape[0]}

    gconv.save(function, path, ([X, {"b": X}],), example_kwargs={"dtype": torch.float64})
    session, x = gconv.Session(path), torch.randn(3, 5)
    expected = function([x.T, {"b": -2 * x.T}], dtype=torch.float64)
    assert_near(session([x.T, {"b": -2 * x.T}], dtype=torch.float64), expected)
    arrays = session([Foreign(x.T.numpy()), {"b": -2 * x.T.numpy()}], dtype=torch.float64)
    harness.assert_close(arrays["sum"], expected["sum"])
    with raises(2, "the guard .* failed"):
        session([X, {"b": x}], dtype=torch.float64)


def test_a_key_value_cache_is_right_on_later_calls(path):
    def forward(self, x, values, position):
        self.keys.index_copy_(0, position, self.fc(x))
        values[position] = x
        seen = torch.arange(4) <= position
        return nn.functional.scaled_dot_product_attention(x, self.keys, values, seen)

    module = make(forward, fc=nn.Linear(3, 3), keys=nn.Buffer(torch.zeros(4, 3)))
    caches = torch.zeros(3, 4, 3).unbind()
    gconv.save(module.requires_grad_(False), path, (X[:1], caches[0], torch.tensor([0])))
    runners = module, gconv.load(path), gconv.Session(path)
    for step, x in enumerate(torch.randn(3, 1, 3)):
        expected, *others = (
            (run(x, cache, torch.tensor([step])), cache)
            for run, cache in zip(runners, caches, strict=True)
        )
        assert_near(others, [expected, expected])


def test_results_are_the_callers_own_and_no_input_is_kept(path):
    def forward(self, x):
        before = self.last.clone()
        self.last.copy_(x)
        self.total.add_(x)
        return x, x * 2, x * 2, self.weight, torch.ones(3), before, self.total, x[:0]

    buffers = {name: nn.Buffer(torch.zeros(2, 3)) for name in ("last", "total")}
    module = make(forward, weight=nn.Buffer(torch.rand(3)), **buffers)
    gconv.save(module, path, (X,))
    session, kept = gconv.Session(path), []
    for x in torch.randn(3, 2, 3):
        given = x.clone()
        results, expected = session(given), [result.clone() + 1 for result in module(x)]
        given.zero_()
        kept.append(([result.add_(1) for result in results], expected))
    del session
    for results, expected in kept:
        assert_near(results, expected)


def test_autocast_gives_eagers_dtypes_everywhere(path, tmp_path):
    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            full = self.fc(x)
        return self.fc(x), self.fc(x) + x, full

    module = make(forward, fc=nn.Linear(3, 3))
    with torch.autocast("cpu", torch.float16):
        gconv.save(module, path, (X,))
        expected = [result.detach() for result in module(X)]
    assert [result.dtype for result in expected] == [torch.float16, torch.float32, torch.float32]
    gconv.convert(path, tmp_path / "model.onnx")
    exported = harness.run_onnxruntime(tmp_path / "model.onnx", {"x": X.numpy()}).values()
    for results in (gconv.Session(path)(X.numpy()), exported):
        for result, wanted in zip(results, expected, strict=True):
            torch.testing.assert_close(torch.from_numpy(result), wanted, rtol=2e-3, atol=2e-3)


def test_convert_takes_an_opset(path, tmp_path):
    gconv.save(nn.ReLU(), path, (X,))
    for opset, expected in ((None, 21), (18, 18)):
        gconv.convert(path, tmp_path / "model.onnx", opset=opset)
        assert onnx.load(tmp_path / "model.onnx").opset_import[0].version == expected
    with raises(4, "not 17"):
        gconv.convert(path, tmp_path / "model.onnx", opset=17)


def test_convert_inspect_and_verify(path):
    gconv.convert(DIGITS, path, compress=True)
    gconv.verify(path)
    assert gconv.inspect(path) == json.loads(harness.gconv("inspect", path, "--json").stdout)
    data = bytearray(path.read_bytes())
    data[100] ^= 1
    path.write_bytes(data)
    with raises(3, "model.gmod") as caught:
        gconv.verify(path)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == (3, str(caught.value))
