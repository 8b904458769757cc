"""What `verify` and `run --expect` take for the same result."""

import numpy as np
import onnx
import pytest
import torch
from harness import gconv as command
from onnx_cases import parse, rand
from package import gconv, raises
from safetensors.numpy import save_file

LOGITS = rand(64, 64)
IS_LATER = np.triu(np.ones((64, 64), bool), 1)
LOWEST = np.finfo(np.float32).min
MASKED = {
    "one huge element": np.float32([1e9, 0.5]),
    "one among many": np.where(np.arange(4096).reshape(64, 64) == 7, 1e4, LOGITS),
    "a causal mask": np.where(IS_LATER, LOWEST, LOGITS),
    "all but one masked": np.where(np.arange(64) < 63, -1e9, LOGITS[0]),
    "a mask that is added": LOGITS - 1e4 * (np.arange(64) < 60),
    "the mask itself": np.where(IS_LATER, -1e9, 0),
    "huge elements of many sizes": np.append([1e30, -1e20, 1e10], LOGITS),
}


def expect(folder, actual, expected, code):
    onnx.save(parse("g (float[] x) => (float[] y) { y = Identity(x) }"), folder / "model.onnx")
    save_file({"x": actual.astype(np.float32)}, given := folder / "given.safetensors")
    save_file({"y": expected.astype(np.float32)}, wanted := folder / "wanted.safetensors")
    return command("run", folder / "model.onnx", "--inputs", given, "--expect", wanted, code=code)


@pytest.mark.parametrize("name", MASKED)
def test_huge_elements_do_not_excuse_the_rest(name, tmp_path):
    expected = MASKED[name]
    expect(tmp_path, expected * (1 - 1e-5) + 1e-6, expected, 0)
    wrong = expected.copy()
    wrong.flat[-1] += 0.005
    assert "differs in 1 of" in expect(tmp_path, wrong, expected, 1).stderr


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_tolerance_follows_the_scale_of_the_tensor(scale, tmp_path):
    expected = np.maximum(LOGITS, 0) * scale
    expect(tmp_path, expected + 5e-5 * scale, expected, 0)
    expect(tmp_path, expected + 5e-4 * scale, expected, 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_verify_allows_for_the_rounding_of_half_precision(dtype, tmp_path):
    x, path = torch.tensor([[0, 0.5, -2, 4, -6e4]], dtype=dtype), tmp_path / "model.gmod"
    step = torch.finfo(dtype).eps
    gconv.save(torch.nn.Tanhshrink(), path, (x,), example_outputs=x - x.tanh() + 2 * step)
    gconv.verify(path)
    gconv.save(torch.nn.Tanhshrink(), path, (x,), example_outputs=x - x.tanh() + 8 * step)
    with raises(1, "does not give its stored outputs"):
        gconv.verify(path)


class Quotient(torch.nn.Module):
    def forward(self, x, rows):
        return x[rows] // x


@pytest.mark.parametrize(
    ("x", "rows", "fault"), [([4, 2], [0, 2], "out of range"), ([4, 0], [0, 1], "zero")]
)
def test_verify_fails_if_an_example_faults(x, rows, fault, tmp_path):
    inputs, path = (torch.tensor(x), torch.tensor(rows)), tmp_path / "model.gmod"
    gconv.save(Quotient(), path, inputs, example_outputs=torch.tensor([1, 1]))
    assert "example 1 fails to run" in command("verify", path, code=1).stdout
    with raises(1, fault):
        gconv.verify(path)
