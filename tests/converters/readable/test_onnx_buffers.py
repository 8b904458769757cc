"""Code from ONNX trains its weights, and leaves its statistics, scales and bounds alone."""

import numpy as np
import pytest
import torch
from generated_code import load, round_trip, save
from onnx_cases import parse, rand

pytestmark = pytest.mark.usefixtures("light_python")

CHANNELS = {name: rand(3, seed=seed) + 2 for seed, name in enumerate(["w", "b", "mean", "var"])}
NUMBERS = {"w": rand(4), "low": np.array(0.5, np.float32), "high": np.array(4, np.float32)}
NORM = """<domain: "local", opset_import: ["" : 18]>
    Norm (x, a, b, c, d) => (y) { y = BatchNormalization(x, a, b, c, d) }"""
BRANCH = "g () => (float[2,3,4] z) { z = BatchNormalization(x, w, b, mean, var) }"

CASES = {
    "copied statistics": (
        "m = Identity(mean) v = Cast<to = 1>(var) y = BatchNormalization(x, w, b, m, v)",
        CHANNELS,
        "b w",
    ),
    "in a function": ("y = local.Norm(x, w, b, mean, var)", CHANNELS, "b w"),
    "in a branch": (
        "c = Constant<value = bool {1}>() y = If<then_branch = "
        f"{BRANCH}, else_branch = g () => (float[2,3,4] u) {{ u = Neg(x) }}>(c)",
        CHANNELS,
        "b w",
    ),
    "bounds": ("a = Mul(x, w) y = Clip(a, low, high)", NUMBERS, "w"),
    "scales": (
        "q = QuantizeLinear(x, low) a = DequantizeLinear(q, high) y = Mul(a, w)",
        NUMBERS,
        "w",
    ),
    "limits": (
        "r = Range(low, high, step) a = Add(x, r) y = Mul(a, w)",
        NUMBERS | {"step": np.array(1, np.float32)},
        "w",
    ),
    "resizing": (
        'a = Mul(x, w) y = Resize(a, "", scales)',
        {"w": rand(4), "scales": np.float32([1, 1, 2])},
        "w",
    ),
    "an exponent, and a learned number": (
        "a = Max(x, w) p = Pow(a, high) y = Mul(p, low)",
        NUMBERS,
        "low w",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_step_of_training_moves_only_the_weights(name, tmp_path):
    body, weights, trained = CASES[name]
    text = f"g (float[2,3,4] x) => (float[2,3,n] y) {{ {body} }}"
    source = save(parse(text + (NORM if "local." in body else ""), weights), tmp_path)
    model = load(round_trip(source, tmp_path / "code"))
    assert sorted(dict(model.named_parameters())) == trained.split()

    model(torch.from_numpy(rand(2, 3, 4)) * 3).square().sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.1).step()
    state = model.state_dict()
    moved = [key for key in weights if not np.array_equal(state[key], weights[key])]
    assert sorted(moved) == trained.split()


def test_a_batch_norm_that_is_a_layer_has_its_statistics_as_buffers(tmp_path):
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { y = BatchNormalization(x, w, b, mean, var) }"
    layer = load(round_trip(save(parse(text, CHANNELS), tmp_path), tmp_path / "code")).batchnorm
    assert type(layer) is torch.nn.BatchNorm1d and not layer.training
    for name, key in {"weight": "w", "bias": "b", "running_mean": "mean"}.items():
        assert np.array_equal(getattr(layer, name).detach(), CHANNELS[key])
