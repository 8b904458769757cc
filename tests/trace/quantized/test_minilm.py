"""Each variant of a published sentence encoder gives onnxruntime's results."""

import numpy as np
import onnx
import pytest
from harness import assert_close, run_onnxruntime
from minilm_variants import REMADE, distance, download, remake, sentence_inputs
from single_nodes import run_gconv

pytestmark = pytest.mark.full

# What limits each variant's agreement: f32's rounding, f16's, or that of 8-bit activations.
PUBLISHED = {
    "model": "f32",
    "model_fp16": "f16",
    "model_int8": "8 bits",
    "model_uint8": "8 bits",
    "model_quantized": "8 bits",
    "model_q4": "f32",
    "model_q4f16": "f16",
    "model_bnb4": "f32",
}


@pytest.fixture(scope="module")
def inputs():
    return sentence_inputs()


def check_integer_products(path, inputs, folder):
    """Given onnxruntime's activations, each quantisation and integer product is exactly its own."""
    model = onnx.load(path)
    graph = model.graph
    nodes = [n for n in graph.node if n.op_type in ("DynamicQuantizeLinear", "MatMulInteger")]
    given = [n.input[0] for n in nodes if n.op_type == "DynamicQuantizeLinear"]
    wanted = [n.output[0] for n in nodes if n.op_type == "MatMulInteger"]
    assert wanted
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, given + wanted))
    onnx.save(model, folder / "exposed.onnx")
    values = run_onnxruntime(folder / "exposed.onnx", inputs)

    cut = onnx.helper.make_graph(
        nodes,
        "cut",
        [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in given],
        list(map(onnx.helper.make_empty_tensor_value_info, wanted)),
        graph.initializer,
    )
    onnx.save(onnx.helper.make_model(cut, opset_imports=model.opset_import), folder / "cut.onnx")
    results = run_gconv(folder / "cut.onnx", {name: values[name] for name in given})
    for name, actual in zip(wanted, results, strict=True):
        np.testing.assert_array_equal(actual, values[name], strict=True)


def check(path, rounding, inputs, folder):
    """docs/reference/benchmarks.md has the reasons for these limits."""
    (actual,), (expected,) = run_gconv(path, inputs), run_onnxruntime(path, inputs).values()
    if rounding == "f32":
        assert_close(actual, expected)
    elif rounding == "f16":
        assert distance(actual, expected) < 4 * np.finfo(np.float16).eps
    else:
        (unquantised,) = run_onnxruntime(download("model"), inputs).values()
        error = distance(expected, unquantised)
        assert distance(actual, expected) < error
        assert distance(actual, unquantised) < 1.1 * error
        check_integer_products(path, inputs, folder)


@pytest.mark.parametrize("variant", PUBLISHED)
def test_a_published_variant(variant, inputs, tmp_path):
    from huggingface_hub import errors

    try:
        path = download(variant)
    except errors.EntryNotFoundError:
        if variant == "model":
            raise
        pytest.skip(f"the hub does not serve {variant}.onnx")
    check(path, PUBLISHED[variant], inputs, tmp_path)


@pytest.mark.filterwarnings("ignore:the float32 number")
@pytest.mark.parametrize("variant", REMADE)
def test_a_variant_made_with_onnxruntimes_tools(variant, inputs, tmp_path):
    remake(variant, tmp_path / "remade.onnx")
    check(tmp_path / "remade.onnx", PUBLISHED[variant], inputs, tmp_path)
