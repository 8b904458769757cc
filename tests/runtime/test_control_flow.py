"""Loop and Scan, in the corners that ONNX's test data leaves out."""

import itertools

import numpy as np
import pytest
from in_process import assert_alike, check, run
from onnx_cases import parse, rand
from package import raises


def test_nested_loops_read_values_from_every_level():
    model = parse("""
        g (float[2] x, int64 count) => (float[2] last, float[?,2] all) {
            h = Tanh(x)
            last, all = Loop(count, "", x) <
                body = outer (int64 i, bool go, float[2] a)
                      => (bool again, float[2] b, float[2] row) {
                    again = Identity(go)
                    k = Cast<to = 1>(i)
                    b = Loop(i, "", a) <
                        body = inner (int64 j, bool on, float[2] c) => (bool more, float[2] d) {
                            more = Identity(on)
                            scaled = Mul(c, w)
                            d = Sum(scaled, h, k)
                        }>
                    row = Sub(b, a)
                }>
        }""", {"w": rand(2, seed=1)})  # fmt: skip
    check(model, *({"x": rand(2), "count": np.array(count)} for count in (4, 0, 1, -1)))


def test_carried_values_may_swap_and_grow():
    model = parse("""
        g (float[1] x, float[2] y, bool start) => (float[?] a, float[?] b) <int64[1] count = {4}> {
            a, b = Loop(count, start, x, y) <
                body = b (int64[1] i, bool go, float[?] p, float[?] q)
                      => (bool again, float[?] r, float[?] s) {
                    again = Identity(go)
                    r = Identity(q)
                    s = Concat<axis = 0>(p, q)
                }>
        }""")
    check(model, *({"x": rand(1), "y": rand(2), "start": np.array(go)} for go in (True, False)))


def scan_model(attributes, opset=18, lengths=""):
    declared = "int64[?] lengths, " if lengths else ""
    return parse(f"""
        g ({declared}float[] start, float[] x, float[] y)
          => (float[] last, float[] sums, float[] products) {{
            last, sums, products = Scan({lengths} start, x, y) <num_scan_inputs = 2, {attributes}
                body = b (float[2,3] total, float[2,3] a, float[2,3] b)
                      => (float[2,3] next, float[2,3] sum, float[2,3] product) {{
                    next = Add(total, a)
                    sum = Sub(next, b)
                    product = Mul(total, b)
                }}>
        }}""", opset=opset)  # fmt: skip


@pytest.mark.parametrize(("axis", "backward"), list(itertools.product([0, 1, -1], [0, 1])))
def test_scan_along_any_axis_in_either_direction(axis, backward):
    model = scan_model(f"""
        scan_input_axes = [{axis}, 0], scan_input_directions = [{backward}, 1],
        scan_output_axes = [0, {axis}], scan_output_directions = [1, {backward}],""")
    x = np.ascontiguousarray(np.moveaxis(rand(4, 2, 3), 0, axis))
    check(model, {"start": rand(2, 3), "x": x, "y": rand(4, 2, 3, seed=1)})


def test_scan_of_nothing_and_of_unequal_lengths():
    model = scan_model("scan_output_axes = [0, -1],")
    outputs = run(model, start=rand(2, 3), x=rand(0, 2, 3), y=rand(0, 2, 3))
    assert_alike(outputs, [rand(2, 3), rand(0, 2, 3), rand(2, 3, 0)])
    with raises(2, "needs a size of 4 on axis 0"):
        run(model, start=rand(2, 3), x=rand(4, 2, 3), y=rand(3, 2, 3))


def test_scan_of_a_batch_with_lengths():
    model = scan_model("directions = [0, 1],", opset=8, lengths="lengths,")
    inputs = {"start": rand(3, 2, 3), "x": rand(3, 4, 2, 3), "y": rand(3, 4, 2, 3, seed=1)}
    check(model, *({**inputs, "lengths": np.int64(each)} for each in ([4, 4, 4], [2, 4, 1])))
    with raises(2, "3 lengths from 0 to 4"):
        run(model, **inputs, lengths=np.int64([1, 5, 1]))


def test_results_that_are_inputs_weights_or_each_other():
    model = parse("""
        g (float[2] x, float[0] none, float w)
          => (float[2] x, float w, float[2] y, float[2] y, float[0] none,
                                                   float[5000] big, float[2] same) {
            y = Add(x, w)
            same = Identity(x)
        }""", {"w": np.float32(2), "big": rand(5000)})  # fmt: skip
    x = rand(2)
    outputs = run(model, x=x, none=rand(0))
    assert_alike(outputs, [x, np.float32(2), x + 2, x + 2, rand(0), rand(5000), x])
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([x, *outputs], 2))
