"""Sequences and optionals, inside a model and at its edges."""

import numpy as np
import onnx
import pytest
import torch
from harness import gconv as command
from in_process import assert_alike, check, run
from onnx import numpy_helper
from onnx_cases import parse, rand
from package import gconv, raises
from safetensors.numpy import load_file, save_file

PARTS = [rand(2), rand(0), rand(3)]
PASS_THROUGH = """
    g (seq(float[]) s, optional(seq(float[])) o, optional(float[2]) t)
      => (seq(float[]) s2, optional(seq(float[])) o2, optional(float[2]) t2) {
        s2 = Identity(s)  o2 = Identity(o)  t2 = Identity(t)
    }"""
CALLS = [
    {"s": PARTS, "o": PARTS[:1], "t": rand(2)},
    {"s": [], "o": [], "t": None},
    {"s": PARTS[1:], "o": None, "t": rand(2)},
]


@pytest.fixture
def pass_through(tmp_path):
    onnx.save(parse(PASS_THROUGH), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_each_position():
    model = parse("""
        g (seq(float[]) s, float[] x, int64 at)
          => (seq(float[]) more, seq(float[]) fewer, float[] one) {
            more = SequenceInsert(s, x, at)
            fewer = SequenceErase(more, at)
            one = SequenceAt(more, at)
        }""")
    check(model, *({"s": PARTS, "x": rand(4), "at": np.array(at)} for at in range(-3, 4)))
    for at in (-4, 4):
        with raises(2, f"position {at} is out of range for a sequence of 3"):
            run(model, s=PARTS, x=rand(4), at=np.array(at))


def test_lengthening_a_sequence_leaves_the_original_alone():
    model = parse("""
        g (seq(float[]) s, float[] x, float[] y)
          => (seq(float[]) a, seq(float[]) b, seq(float[]) c) {
            a = SequenceInsert(s, x)  b = SequenceInsert(s, y)  c = SequenceErase(s)
        }""")
    check(model, {"s": PARTS, "x": rand(1), "y": rand(5)})


@pytest.mark.parametrize("new_axis", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_and_joining(axis, new_axis):
    model = parse(f"""
        g (float[4,4] x, int64[] split, seq(float[]) given)
          => (seq(float[]) parts, float[] y, float[] z) {{
            parts = SplitToSequence<axis = {axis}>(x, split)
            y = ConcatFromSequence<axis = {axis}>(parts)
            z = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(given)
        }}""")
    given = [rand(2, 3, seed=seed) for seed in range(3)]
    splits = (np.array(3), np.array(9), np.int64([1, 0, 3]))
    check(model, *({"x": rand(4, 4), "split": split, "given": given} for split in splits))
    with raises(2, "cover 3 of an axis of 4"):
        run(model, x=rand(4, 4), split=np.int64([1, 2]), given=given)
    with raises(2, "its sequence is empty"):
        run(model, x=rand(4, 4), split=splits[0], given=[])


def test_a_map_over_sequences_tensors_and_captured_values():
    model = parse("""
        g (seq(float[]) s, seq(float[]) t, float k) => (seq(float[]) sums, seq(int64[1]) shapes) {
            twice = Add(k, k)
            sums, shapes = SequenceMap(s, k, t) <
                body = b (float[] x, float scale, float[] y) => (float[] sum, int64[1] shape) {
                    scaled = Mul(x, scale)
                    sum = Sum(scaled, y, twice)
                    shape = Shape(x)
                }>
        }""")
    k = np.array(3, np.float32)
    check(model, {"s": PARTS, "t": [-part for part in PARTS], "k": k})
    assert run(model, s=[], t=[], k=k) == ([], [])
    with raises(2, "lengths 3 and 1"):
        run(model, s=PARTS, t=PARTS[:1], k=k)


def test_an_optional_chooses_the_branch():
    model = parse("""
        g (float[2] x, optional(float[2]) bias) => (float[2] y) {
            has = OptionalHasElement(bias)
            y = If(has) <
                then_branch = t () => (float[2] a) { b = OptionalGetElement(bias)  a = Add(x, b) },
                else_branch = e () => (float[2] c) { c = Neg(x) }>
        }""")
    given = {"x": rand(2), "bias": rand(2, seed=1)}
    check(model, given, {"x": rand(2)}, {**given, "bias": None}, given)
    with raises(2, "its optional is empty"):
        run(parse("g (optional(float) o) => (float y) { y = OptionalGetElement(o) }"))


def test_python_passes_lists_and_none(pass_through):
    session = gconv.Session(pass_through)
    for inputs in CALLS:
        assert_alike(session(*inputs.values()), list(inputs.values()))
    results = session([torch.ones(2)])
    assert torch.equal(results[0][0], torch.ones(2)) and results[1:] == (None, None)
    with raises(2, "is a sequence. Pass a list"):
        session(rand(2))
    with raises(2, 'each element of input "s" must be f32'):
        session([rand(2), np.arange(2)])
    with raises(2, 'input "s" is missing'):
        session(None)


@pytest.mark.parametrize("inputs", CALLS)
def test_the_command_line_reads_and_writes_them(inputs, pass_through, tmp_path):
    kinds = onnx.OptionalProto
    messages = [
        numpy_helper.from_list(inputs["s"]),
        numpy_helper.from_optional(inputs["o"], dtype=kinds.SEQUENCE),
        numpy_helper.from_optional(inputs["t"], dtype=kinds.TENSOR),
    ]
    for i, message in enumerate(messages):
        (tmp_path / f"input_{i}.pb").write_bytes(message.SerializeToString())
    for outputs in (tmp_path / "outputs.safetensors", tmp_path):
        command("run", pass_through, "--inputs", tmp_path, "--outputs", outputs)
        command("run", pass_through, "--inputs", tmp_path, "--expect", outputs)
    written = [
        type(message).FromString((tmp_path / f"output_{i}.pb").read_bytes())
        for i, message in enumerate(messages)
    ]
    results = [numpy_helper.to_list(written[0]), *map(numpy_helper.to_optional, written[1:])]
    assert_alike(results, list(inputs.values()))
    assert load_file(tmp_path / "outputs.safetensors")["s2[length]"] == len(inputs["s"])


def test_a_sequence_that_is_too_long_differs(pass_through, tmp_path):
    save_file({"s[0]": rand(2), "s[1]": rand(3)}, tmp_path / "inputs.safetensors")
    (tmp_path / "output_0.pb").write_bytes(numpy_helper.from_list([rand(2)]).SerializeToString())
    arguments = ("run", pass_through, "--inputs", tmp_path / "inputs.safetensors")
    assert '"s2[length]" differs' in command(*arguments, "--expect", tmp_path, code=1).stderr


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"s": rand(2)}, "Name its elements"),
        ({"s[0]": rand(2), "s[2]": rand(2)}, 'there is no input "s[2]"'),
        ({"s[0]": rand(2), "s[length]": np.array(2)}, "has a length of 2"),
        ({"s[0]": rand(2), "t[present]": np.array(True)}, "disagrees"),
    ],
)
def test_parts_that_make_no_whole(inputs, message, pass_through, tmp_path):
    save_file(inputs, path := tmp_path / "inputs.safetensors")
    assert message in command("run", pass_through, "--inputs", path, code=2).stderr


def test_a_tensor_is_not_taken_for_an_empty_sequence(pass_through, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(rand(2)), tmp_path / "input_0.pb")
    result = command("run", pass_through, "--inputs", tmp_path, code=3)
    assert "does not hold a sequence" in result.stderr


def test_a_name_that_is_also_an_elements_is_refused():
    with raises(4, r'names such as "s\[0\]"'):
        run(parse('g (seq(float) s, float "s[0]") => (float y) { y = Neg("s[0]") }'))


def test_a_sequence_is_no_operand_of_arithmetic():
    with raises(2, "it needs a tensor, not a sequence"):
        run(parse("g (seq(float[]) s) => (float y) { y = Neg(s) }"), s=PARTS)
