"""Random operators have the right types and distributions, and draw afresh in each run."""

import math

import ml_dtypes
import numpy as np
import pytest
from in_process import backend, run
from onnx_cases import parse
from package import raises

COUNT = 100_001
FLOATS = {1: np.float32, 10: np.float16, 11: np.float64, 16: ml_dtypes.bfloat16}


def draw(call, x=None):
    inputs = {} if x is None else {"x": x}
    return run(parse(f"g ({''.join(inputs)}) => (y) {{ y = {call} }}", opset=22), **inputs)[0]


def assert_share(hits, chance):
    """Within five standard deviations."""
    assert abs(hits.mean() - chance) <= 5 * math.sqrt(chance * (1 - chance) / hits.size)


@pytest.mark.parametrize("code", FLOATS)
def test_uniform(code):
    like = np.zeros(COUNT, FLOATS[code])
    bounds = "low = -1.0, high = 3.0"
    for y in (
        draw(f"RandomUniform<shape = [{COUNT}], dtype = {code}, {bounds}, seed = 1.0>()"),
        draw(f"RandomUniformLike<{bounds}, seed = 2.0>(x)", like),
    ):
        assert (y.dtype, y.shape) == (like.dtype, like.shape)
        y = y.astype(np.float64)
        assert y.min() >= -1 and y.max() < 3
        for bound in (-0.9, 0, 1, 2.5):
            assert_share(y < bound, (bound + 1) / 4)


@pytest.mark.parametrize("code", FLOATS)
def test_normal(code):
    options = f"dtype = {code}, mean = 1.0, scale = 2.0"
    for y in (
        draw(f"RandomNormal<shape = [1, {COUNT}], {options}, seed = 1.0>()"),
        draw(f"RandomNormalLike<{options}, seed = 2.0>(x)", np.zeros((1, COUNT), np.int8)),
    ):
        assert (y.dtype, y.shape) == (FLOATS[code], (1, COUNT))
        z = (y[0].astype(np.float64) - 1) / 2
        for bound in (-3, -1, 0, 0.5, 2):
            assert_share(z < bound, (1 + math.erf(bound / math.sqrt(2))) / 2)
        assert_share(z[1:] * z[:-1] > 0, 0.5)


def test_bernoulli_gives_one_with_the_given_chance():
    chances = np.float32([0, 0.1, 0.8, 1])
    y = draw("Bernoulli<dtype = 9, seed = 1.0>(x)", np.tile(chances, (COUNT, 1)))
    assert y.dtype == bool
    for column, chance in zip(y.T, chances, strict=True):
        assert_share(column, chance)


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1001], [-np.inf, 0, -2]])
    y = draw(f"Multinomial<sample_size = {COUNT}, seed = 1.0>(x)", logits)
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT))
    weights = np.exp(logits - logits.max(1, keepdims=True))
    for row, chances in zip(y, weights / weights.sum(1, keepdims=True), strict=True):
        for outcome, chance in enumerate(chances):
            assert_share(row == outcome, chance)
    with raises(2, "nothing above -inf"):
        draw("Multinomial(x)", np.float32([[-np.inf, -np.inf]]))


def test_dropout_follows_its_mode():
    model = parse("""
        g (float[?] x, bool training) => (float[?] y, bool[?] mask) <float ratio = {0.25}> {
            y, mask = Dropout<seed = 1>(x, ratio, training)
        }""")
    session, x = backend.prepare(model), np.arange(COUNT, dtype=np.float32)
    for training in (True, False, True):
        y, mask = session.run([x, np.array(training)])
        kept = 0.75 if training else 1
        assert_share(mask, kept)
        np.testing.assert_allclose(y, x * mask / kept, rtol=1e-6)


@pytest.mark.parametrize("seed", ["", ", seed = 0.0"])
def test_every_draw_is_fresh_and_only_a_seed_repeats_them(seed):
    model = parse(f"""
        g (float[?] x) => (float[3,1] passes, float[1] called) <int64 count = {{3}}> {{
            passes = Loop(count, "") <body = b (int64 i, bool go) => (bool again, float[1] row) {{
                again = Identity(go)
                drawn = RandomNormal<shape = [1] {seed}>()
                row = Neg(drawn)
            }}>
            called = local.Draw(x)
        }}
        <domain: "local", opset_import: ["" : 18]>
        Draw (x) => (y) {{ y = RandomUniform<shape = [1] {seed}>() }}""")

    def draws():
        session = backend.prepare(model)
        calls = [session.run(np.zeros(size, np.float32)) for size in (1, 2, 1)]
        return [number for outputs in calls for output in outputs for number in output.flat]

    first = draws()
    assert len(set(first)) == len(first) == 12
    assert (draws() == first) == bool(seed)
