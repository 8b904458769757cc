"""Small models, quantised by onnxruntime's tools in each of their ways."""

import json

import numpy as np
import onnx
import pytest
from harness import check_session, gconv
from onnx_cases import parse, rand
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from single_nodes import run_gconv, run_on_one_thread


def classifier():
    return parse(
        """
        g (float[4,3,16,16] x) => (float[4,10] y) {
            first = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            active = Relu(first)
            small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
            second = Conv<pads = [1, 1, 1, 1], group = 32>(small, w2, b2)
            gate = Sigmoid(second)
            gated = Mul(second, gate)
            third = Conv<pads = [1, 1, 1, 1]>(gated, w3, b3)
            sum = Add(third, small)
            leaky = LeakyRelu<alpha = 0.1>(sum)
            both = Concat<axis = 1>(leaky, small)
            smaller = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(both)
            pooled = GlobalAveragePool(smaller)
            flat = Flatten(pooled)
            hidden = MatMul(flat, w4)
            y = Gemm<transB = 1>(hidden, w5, b5)
        }""",
        {"w1": rand(32, 3, 3, 3), "w2": rand(32, 1, 3, 3), "w3": rand(32, 32, 3, 3) / 9}
        | {"w4": rand(64, 80), "w5": rand(10, 80), "b5": rand(10)}
        | {f"b{i}": rand(32, seed=i) for i in (1, 2, 3)},
    ), {"x": rand(4, 3, 16, 16)}


def tagger():
    return parse(
        """
        g (int64[length,2] ids) => (float[length,2,2,100] y) {
            x = Gather(table, ids)
            states = LSTM<hidden_size = 96, direction = "bidirectional">(x, w, r, b)
            y = MatMul(states, head)
        }""",
        {"table": rand(200, 64), "w": rand(2, 384, 64) / 4, "r": rand(2, 384, 96) / 4}
        | {"b": rand(2, 768), "head": rand(96, 100)},
        opset=21,
    ), {"ids": np.random.RandomState(0).randint(0, 200, (7, 2))}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.remaining = iter([inputs])

    def get_next(self):
        return next(self.remaining, None)


def dynamic(**options):
    return lambda source, target, _: quantization.quantize_dynamic(source, target, **options)


def static(**options):
    return lambda source, target, inputs: quantization.quantize_static(
        source, target, Calibration(inputs), **options
    )


def four_bit(*ops, **options):
    def quantize(source, target, _):
        quantizer = MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, op_types_to_quantize=ops, **options
        )
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return quantize


# Signed weights have 7 bits, since onnxruntime saturates on 8 if the processor lacks VNNI.
SIGNED = {"per_channel": True, "reduce_range": True}
OPERATORS = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
WAYS = {
    "ConvInteger": (classifier, dynamic(weight_type=QuantType.QUInt8)),
    "DynamicQuantizeLSTM": (tagger, dynamic(**SIGNED)),
    "QuantizeLinear": (classifier, static(quant_format=QuantFormat.QDQ, **SIGNED)),
    "QLinearConv": (classifier, static(**OPERATORS, **SIGNED)),
    "MatMulNBits": (tagger, four_bit("MatMul", "Gather")),
    "DequantizeLinear": (
        tagger,
        four_bit("MatMul", quant_format=QuantFormat.QDQ, is_symmetric=True),
    ),
}


def write(op, folder):
    """Return the float model, its quantised form, which must hold `op`, and inputs."""
    build, quantize = WAYS[op]
    model, inputs = build()
    for i, node in enumerate(model.graph.node):
        node.name = f"node{i}"
    source, target = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(model, source)
    quantize(source, target, inputs)
    assert op in {node.op_type for node in onnx.load(target).graph.node}
    return source, target, inputs


@pytest.mark.parametrize("op", WAYS)
def test_the_difference_is_small_beside_the_error_of_quantising(op, tmp_path):
    source, target, inputs = write(op, tmp_path)
    unquantised, expected = (run_on_one_thread(path, inputs)[0] for path in (source, target))
    (actual,) = run_gconv(target, inputs)
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected - unquantised)


@pytest.mark.parametrize(
    ("op", "primitive"),
    [
        ("MatMulNBits", "quantized_matmul"),
        ("DequantizeLinear", "quantized_matmul"),
        ("QuantizeLinear", "integer_conv"),
        ("QuantizeLinear", "integer_matmul"),
        ("QLinearConv", "integer_conv"),
    ],
)
def test_kernels_read_the_levels_as_they_are_stored(op, primitive, tmp_path):
    assert f" = {primitive}(" in gconv("run", write(op, tmp_path)[1], "--print-ir").stderr


def test_plans_for_all_shapes_share_one_copy_of_a_weight(tmp_path):
    _, target, inputs = write("MatMulNBits", tmp_path)
    lengths = [{"ids": inputs["ids"][:length]} for length in (7, 3, 7, 5)]
    assert check_session(target, lengths, tmp_path) == 3
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events]
    counts = names.count("pack a weight"), names.count("unpack a weight")
    assert check_session(target, lengths[:1] * 2, tmp_path) == 1
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events]
    assert counts == (names.count("pack a weight"), 0)
