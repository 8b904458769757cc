"""After an edit to ONNX code, every type is inferred afresh, or the edit is refused."""

import re

import onnx
import pytest
from generated_code import save
from harness import convert, gconv
from onnx_cases import parse, rand


def edit(model, folder, old, new):
    code = convert(save(model, folder), folder / "model.py")
    text = re.sub(r"y = onnx\.Sign\((.*)\)", r"a = \1\n        y = onnx.Sign(a)", code.read_text())
    assert old in text
    code.write_text(text.replace(old, new, 1))
    return code


@pytest.mark.parametrize("length", [8, 3_000_000, 2**40])
@pytest.mark.parametrize("first", ["Mul(x, x)", "Cast<to = 1>(x)", "Concat<axis = 0>(x)"])
def test_the_types_of_a_vector_of_any_length(length, first, tmp_path):
    model = parse(f"g (float[{length}] x) => (float[{length}] y) {{ a = {first} y = Sign(a) }}")
    code = edit(model, tmp_path, "onnx.Sign(a)", "onnx.IsNaN(a)")
    edited = onnx.load(convert(code, tmp_path / "edited.onnx"))
    onnx.checker.check_model(edited, full_check=True)
    assert edited.graph.output[0].type == onnx.helper.make_tensor_type_proto(9, [length])
    assert edited.graph.value_info[0] == onnx.helper.make_tensor_value_info("a", 1, [length])


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("onnx.Add(a, onnx.Cast(a, to=torch.float16))", "inconsistent type"),
        ("onnx.Not(a)", "unsupported type"),
        ("onnx.MatMul(a, a)", "Incompatible dimensions"),
        ("onnx.Neg(a, odd=1)", "Unrecognized attribute: odd"),
        ("onnx.Neg(a, a)", "input size 2"),
    ],
)
def test_an_edit_that_onnx_finds_unsound_is_refused(new, reason, tmp_path):
    text = "g (float[2, 3] x) => (float[2, 4] y) { a = MatMul(x, w) y = Sign(a) }"
    code = edit(parse(text, {"w": rand(3, 4)}), tmp_path, "onnx.Sign(a)", new)
    assert reason in gconv("convert", code, tmp_path / "edited.onnx", code=3).stderr
    assert not (tmp_path / "edited.onnx").exists()


def test_an_operator_that_is_typed_by_its_definition_has_its_defaults(tmp_path):
    body = "a = MeanVarianceNormalization(x) y = Sign(a)"
    text = f"g (float[2,3,4,5] x) => (float[2,3,4,5] y) {{ {body} }}"
    code = edit(parse(text), tmp_path, "onnx.Sign(a)", "onnx.Shape(a)")
    edited = onnx.load(convert(code, tmp_path / "edited.onnx"))
    assert edited.graph.output[0].type == onnx.helper.make_tensor_type_proto(7, [4])
