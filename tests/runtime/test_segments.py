"""Plans are made once a shape, and stay right when shapes and control flow depend on data."""

import numpy as np
import onnx
import pytest
from harness import check_session
from onnx_cases import parse, rand

pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"])


@pytest.fixture
def check(tmp_path, device):
    def run(model, input_sets):
        onnx.save(model, tmp_path / "model.onnx")
        return check_session(tmp_path / "model.onnx", input_sets, tmp_path, device)

    return run


def test_shape_arithmetic_folds_into_one_plan_a_shape(check):
    model = parse("""
        g (float[n,m] x) => (float[m,n] y) <int64[2] order = {1,0}> {
            shape = Shape(x)
            swapped = Gather(shape, order)
            z = Reshape(x, swapped)
            y = Add(z, z)
        }""")
    shapes = [(2, 3), (3, 2), (2, 3), (0, 0), (3, 2)]
    assert check(model, [{"x": rand(*shape, seed=i)} for i, shape in enumerate(shapes)]) == 3


def test_the_plan_cache_is_bounded_and_keeps_what_is_in_use(check):
    model = parse("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    sizes = [size for fresh in range(2, 42) for size in (1, fresh)]
    assert check(model, [{"x": rand(size)} for size in [*sizes, 2]]) == 1 + 40 + 1


def test_a_shape_computed_from_data(check):
    model = parse("""
        g (float[6] x, int64[2] half) => (float[?,?] y) {
            doubled = Add(x, x)
            shape = Add(half, half)
            end = Gather(shape, first)
            head = Slice(doubled, first, end)
            y = Expand(head, shape)
        }""", {"first": np.int64([0])})  # fmt: skip
    halves = [[1, 1], [2, 2], [1, 1]]
    sets = [{"x": rand(6, seed=i), "half": np.int64(half)} for i, half in enumerate(halves)]
    # One plan reaches the Slice, and one for each shape goes on from there.
    assert check(model, sets) == 1 + 2


def test_a_result_whose_size_is_the_data(check):
    model = parse("""
        g (float[2,3] x, float limit) => (float[?] picked) {
            keep = Greater(x, limit)
            places = NonZero(keep)
            rows = Transpose(places)
            picked = GatherND(x, rows)
        }""")
    check(model, [{"x": rand(2, 3), "limit": np.array(limit, "f4")} for limit in (0, 9, -9, 0)])


def test_a_default_serves_only_when_its_input_is_absent(check):
    model = parse("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", {"w": rand(2)})
    plain = {"x": rand(2, seed=1)}
    assert check(model, [plain, {**plain, "w": rand(2, seed=2)}, plain]) == 2


def test_a_loop_plans_its_body_once_and_may_make_no_pass(check):
    model = parse("""
        g (float[2] x, int64 count) => (float[2] last, int64 passes, float[?,2] all)
        <int64 zero = {0}, int64 one = {1}> {
            last, passes, all = Loop(count, "", x, zero) <
                body = b (int64 i, bool go, float[2] sum, int64 n)
                      => (bool again, float[2] next, int64 more, float[2] row) {
                    again = Identity(go)
                    next = Add(sum, x)
                    more = Add(n, one)
                    row = Identity(sum)
                }>
        }""")
    assert check(model, [{"x": rand(2), "count": np.array(count)} for count in (50, 0, 3)]) == 2


def test_functions_with_attributes_and_a_branch_inside(check):
    model = parse("""
        g (float[3] x, bool flag) => (float[3] y) {
            a = local.Scale<factor = 3.0>(x)
            b = local.Scale(a)
            y = local.Pick(b, flag)
        }
        <domain: "local", opset_import: ["" : 18]>
        Scale <factor: float = 0.5> (x) => (y) {
            k = Constant<value_float: float = @factor>()
            y = Mul(x, k)
        }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Pick (x, flag) => (y) {
            y = If(flag) <
                then_branch = t () => (float[3] a) { a = local.Scale<factor = -2.0>(x) },
                else_branch = e () => (float[3] b) { b = Add(x, x) }>
        }""")
    check(model, [{"x": rand(3), "flag": np.array(flag)} for flag in (True, False, True)])


def test_a_window_that_moves_with_the_pass_needs_no_new_plans(check):
    model = parse("""
        g (float[n,2] x, int64 count) => (float[?,3,2] all)
        <int64[1] zero = {0}, int64[1] three = {3}> {
            all = Loop(count, "") <body = b (int64 i, bool go) => (bool again, float[3,2] row) {
                again = Identity(go)
                start = Unsqueeze(i, zero)
                end = Add(start, three)
                window = Slice(x, start, end)
                row = Tanh(window)
            }>
        }""")
    # One reaches the loop, one the Slice, and one goes on from there.
    assert check(model, [{"x": rand(60, 2), "count": np.array(count)} for count in (50, 7)]) == 3


def test_a_sequence_of_known_form_dissolves(check):
    model = parse("""
        g (float[5,2] x) => (float[2,2,2] y, int64 count)
        <int64 two = {2}, int64 first = {0}, int64 middle = {-2}> {
            parts = SplitToSequence(x, two)
            count = SequenceLength(parts)
            a = SequenceAt(parts, first)
            b = SequenceAt(parts, middle)
            c = Mul(a, b)
            pair = SequenceConstruct(c, b)
            maybe = Optional(pair)
            surely = OptionalGetElement(maybe)
            y = ConcatFromSequence<axis = -1, new_axis = 1>(surely)
        }""")
    assert check(model, [{"x": rand(5, 2)}]) == 1


def test_a_growing_sequence_needs_no_new_plans(check):
    model = parse("""
        g (float[n,2] x) => (float[?] y) {
            rows = SplitToSequence<keepdims = 0>(x)
            count = SequenceLength(rows)
            none = SequenceEmpty()
            all = Loop(count, "", none) <
                body = b (int64 i, bool go, seq(float[2]) done)
                      => (bool again, seq(float[2]) more) {
                    again = Identity(go)
                    row = SequenceAt(rows, i)
                    squared = Mul(row, row)
                    more = SequenceInsert(done, squared)
                }>
            y = ConcatFromSequence<axis = 0>(all)
        }""")
    assert check(model, [{"x": rand(50, 2, seed=seed)} for seed in (0, 1)]) == 4


def test_a_scan_plans_its_body_once(check):
    model = parse("""
        g (float[2] start, float[n,2] x) => (float[2] last, float[n,2] all) {
            last, all = Scan(start, x) <num_scan_inputs = 1,
                body = b (float[2] sum, float[2] row) => (float[2] next, float[2] out) {
                    next = Add(sum, row)
                    out = Neg(next)
                }>
        }""")
    assert check(model, [{"start": rand(2), "x": rand(50, 2, seed=seed)} for seed in (0, 1)]) == 2


def test_a_large_constant_stays_one_in_later_segments(check):
    model = parse("""
        g (float[2,80] x) => (float[?,80] y) {
            tied = Identity(w)
            h = MatMul(x, tied)
            largest = ReduceMax<keepdims = 0>(h, last)
            keep = Greater(largest, zero)
            rows = Compress<axis = 0>(h, keep)
            y = MatMul(rows, tied)
        }""", {"w": rand(80, 80), "last": np.int64([1]), "zero": np.float32(0)})  # fmt: skip
    assert check(model, [{"x": rand(2, 80, seed=seed)} for seed in (0, 1)]) == 2
