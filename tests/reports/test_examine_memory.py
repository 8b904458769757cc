"""`gconv examine` reaches its verdict without computing anything large."""

import json
import resource
import subprocess

import numpy as np
import onnx
import pytest
import torch
from harness import GCONV
from lowering import export
from onnx_cases import parse

LONG = 10**9
WEIGHTS = {
    "zero": np.array(0),
    "one": np.array(1),
    "long": np.array(LONG),
    "few": np.array(40_000),
    "longs": np.array([LONG]),
    "image": np.array([1, 1, LONG]),
    "pads": np.array([0, LONG]),
    "pair": np.float32([1, 2]),
    "pixels": np.float32([[[1, 2]]]),
    "rate": np.float32(100).reshape(()),
    "gate": np.float32([[[1]]]),
    "steps": np.array([LONG, 1, 1]),
    "signal": np.array([1, 2**30, 1]),
}
LARGE = {
    "range": "big = Range(zero, long, one)",
    "filled": "big = ConstantOfShape(longs)",
    "expanded": "big = Expand(one, longs)",
    "tiled": "big = Tile(pair, longs)",
    "padded": 'big = Pad<mode = "reflect">(pair, pads)',
    "resized": 'big = Resize(pixels, "", "", image)',
    "pooled": "a = ConstantOfShape(image) big = AveragePool<kernel_shape = [2]>(a)",
    "one-hot": "big = OneHot(zero, long, pair)",
    "window": "big = HannWindow(long)",
    "filters": "big = MelWeightMatrix(few, few, few, rate, rate)",
    "spectrum": "a = ConstantOfShape(signal) big = DFT(a)",
    "recurrent": "a = ConstantOfShape(steps) big = RNN<hidden_size = 1>(a, gate, gate)",
}


def examine_in_little_memory(model):
    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    command = [GCONV, "examine", model, "--json"]
    result = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=confine, check=False
    )
    assert result.returncode in (0, 4) and not result.stderr, result.stderr
    return [row["operator"] for row in json.loads(result.stdout)["unsupported"]]


def refusals(folder, body):
    model = parse(f"g (float[4] x) => (float[4] y) {{ {body} }}", WEIGHTS)
    onnx.save(model, folder / "model.onnx")
    return examine_in_little_memory(folder / "model.onnx")


@pytest.mark.parametrize("name", LARGE)
def test_a_shape_that_depends_on_a_large_constant(name, tmp_path):
    size = "m = ReduceMax<keepdims = 0>(big) n = Cast<to = 7>(m) r = Range(zero, n, one)"
    assert refusals(tmp_path, f"{LARGE[name]} {size} y = Relu(x)") == []
    assert refusals(tmp_path, f"{LARGE[name]} {size} y = Relu<odd = 1>(x)") == ["onnx.Relu"]


@pytest.mark.parametrize("name", ["range", "filled", "expanded", "tiled", "one-hot", "window"])
def test_a_node_that_reads_one_is_still_checked(name, tmp_path):
    assert refusals(tmp_path, f"{LARGE[name]} a = Abs<odd = 1>(big) y = Neg(x)") == ["onnx.Abs"]


def test_a_strided_weight_is_not_copied(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.arange(4.0).expand(LONG, 4))

        def forward(self, rows):
            return self.table[rows]

    assert examine_in_little_memory(export(tmp_path, Model(), [torch.tensor([1, 2])])) == []
