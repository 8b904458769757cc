"""A model may leave out the imports that onnxruntime makes by itself."""

import onnx
import pytest
from generated_code import assert_agrees_with_onnxruntime, save
from harness import check_session, convert, gconv
from onnx_cases import parse, rand
from onnx_equality import assert_same_model

IN_A_BRANCH = """c = Constant<value = bool {1}>() y = If<
    then_branch = g () => (float[4] a) { a = com.microsoft.FastGelu(x) },
    else_branch = g () => (float[4] b) { b = Neg(x) }>(c)"""


def model_of(body):
    return parse(f"g (float[4] x) => (float[4] y) {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.QuickGelu(x)",
        "a = com.microsoft.BiasGelu(x, x) y = ai.onnx.ml.Binarizer<threshold = 0.1>(a)",
        IN_A_BRANCH,
    ],
)
def test_it_runs_and_is_written_with_them(body, tmp_path):
    source, inputs = save(model_of(body), tmp_path), {"x": rand(4)}
    check_session(source, [inputs], tmp_path)
    code = convert(source, tmp_path / "model.gmod", tmp_path / "model.py")
    assert_agrees_with_onnxruntime(source, code, inputs)
    restored = onnx.load(convert(code, tmp_path / "restored.onnx"))
    onnx.checker.check_model(restored, full_check=True)
    original = onnx.load(source)
    original.opset_import.extend(restored.opset_import[1:])
    assert_same_model(save(original, tmp_path), tmp_path / "restored.onnx")


def test_any_other_domain_needs_its_import(tmp_path):
    source = save(model_of("y = com.example.Gelu(x)"), tmp_path)
    assert "no opset import" in gconv("run", source, code=3).stderr
