"""Operators whose results' shapes depend on the elements."""

import numpy as np
import pytest
from in_process import check, run
from onnx_cases import parse, rand
from package import raises


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", ["", ", axis = 0", ", axis = 1", ", axis = -1"])
@pytest.mark.parametrize("dtype", ["float", "int64", "string"])
def test_unique(dtype, axis, is_sorted):
    model = parse(f"""
        g ({dtype}[] x) => ({dtype}[] y, int64[?] first, int64[?] inverse, int64[?] counts) {{
            y, first, inverse, counts = Unique<sorted = {is_sorted} {axis}>(x)
        }}""")
    choices = {"float": np.float32([2, -1]), "int64": np.int64([2**60 + 1, 2**60])}
    values = choices.get(dtype, np.array(["b", "ab"], object))
    shapes = [(9, 1, 2), (2, 9, 1), (1, 2, 9)]
    check(model, *({"x": values[(rand(*shape) > 0).astype(int)]} for shape in shapes))


def test_unique_takes_nan_as_numpy_does():
    x = np.float32([np.nan, 1, -0.0, np.nan, 0, -np.inf])
    model = parse('g (float[?] x) => (y, counts) { y, "", "", counts = Unique(x) }')
    for values in (x, x[:0]):
        np.testing.assert_equal(tuple(run(model, x=values)), np.unique(values, return_counts=True))


@pytest.mark.parametrize("axis", ["", "<axis = 0>", "<axis = -2>"])
def test_compress(axis):
    model = parse(
        f"g (float[3,3,2] x, bool[?] keep) => (float[] y) {{ y = Compress{axis}(x, keep) }}"
    )
    conditions = ([True, False, True], [False, True], [False], [])
    check(model, *({"x": rand(3, 3, 2), "keep": np.array(keep, bool)} for keep in conditions))
    with raises(2, "cannot pick from an axis"):
        run(model, x=rand(3, 3, 2), keep=np.ones(19, bool))


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("limits", ["", ", most", ", most, overlap", ', most, "", floor'])
def test_non_max_suppression(limits, centered):
    model = parse(f"""
        g (float[2,?,4] boxes, float[2,3,?] scores) => (int64[?,3] kept)
        <int64[1] most = {{25}}, float[1] overlap = {{0.3}}, float floor = {{0.5}}> {{
            kept = NonMaxSuppression<center_point_box = {centered}>(boxes, scores {limits})
        }}""")
    # The scores are rounded, so that many are equal.
    check(model, *({"boxes": rand(2, n, 4), "scores": rand(2, 3, n).round(1)} for n in (90, 1)))
    with raises(2, "do not match scores"):
        run(model, boxes=rand(2, 5, 4), scores=rand(2, 3, 6))
