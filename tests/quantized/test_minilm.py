"""Each variant of a published sentence encoder gives onnxruntime's results."""

import functools

import numpy as np
import onnx
import pytest
from harness import assert_close, run_onnxruntime
from single_nodes import run_gconv

pytestmark = pytest.mark.full

SENTENCES = [
    "The harbour froze in January, and the ferries did not sail again until the middle of March.",
    "How long should rye bread rest before it is cut?",
    "A compiler turns source code into instructions that a processor can run.",
]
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


@functools.cache
def download(variant):
    from huggingface_hub import errors, hf_hub_download

    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")
    except errors.EntryNotFoundError:
        if variant == "model":
            raise
        pytest.skip(f"the hub does not serve {variant}.onnx")


@pytest.fixture(scope="module")
def inputs():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="np"))


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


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
    """docs/quantization.md has the measurements behind these limits."""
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
    check(download(variant), PUBLISHED[variant], inputs, tmp_path)


def remake(variant, path):
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16

    if variant == "model_uint8":
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(download("model"), path, weight_type=unsigned)
        return
    model = onnx.load(download("model"))
    if variant != "model_fp16":
        quantizer = (
            MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
            if variant == "model_bnb4"
            else MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        )
        quantizer.process()
        model = quantizer.model.model
    if variant.endswith("16"):
        model = convert_float_to_float16(model, keep_io_types=True)
    onnx.save(model, path)


@pytest.mark.filterwarnings("ignore:the float32 number")
@pytest.mark.parametrize(
    "variant", ["model_fp16", "model_uint8", "model_q4", "model_q4f16", "model_bnb4"]
)
def test_a_variant_made_with_onnxruntimes_tools(variant, inputs, tmp_path):
    remake(variant, tmp_path / "remade.onnx")
    check(tmp_path / "remade.onnx", PUBLISHED[variant], inputs, tmp_path)
