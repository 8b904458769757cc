"""Quantised operators on random data, against onnxruntime, ONNX's reference and NumPy."""

import ml_dtypes
import numpy as np
import pytest
from harness import assert_close
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from single_nodes import MICROSOFT, Node

RANDOM = np.random.RandomState(0)
U8, I8, F16, F32 = np.uint8, np.int8, np.float16, np.float32


def reals(*shape, dtype=F32):
    return RANDOM.standard_normal(shape).astype(dtype)


def scales(*shape, around=0.02, dtype=F32):
    return np.asarray(RANDOM.uniform(around / 2, around * 2, shape), dtype)


def levels(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return np.asarray(RANDOM.randint(info.min, info.max + 1, shape)).astype(dtype)


def weights(dtype, *shape):
    """Signed ones have 7 bits, since onnxruntime saturates on 8 if the processor lacks VNNI."""
    return levels(dtype, *shape) // dtype(2 if dtype == I8 else 1)


def affine(dtype, *shape, around=0.02):
    """A scale, and a zero point near the middle."""
    zero_point = RANDOM.randint(-20, 20, shape) + (128 if dtype == U8 else 0)
    return scales(*shape, around=around), np.asarray(zero_point, dtype)


def operand(dtype, *shape):
    return levels(dtype, *shape), *affine(dtype)


def microsoft(op, *arrays, **attributes):
    return Node(op, *arrays, domain=MICROSOFT, **attributes)


def n_bits(bits, depth, size, zero_points=None, dtype=F32, bias=False, grouped=False):
    columns, blocks = 75, -(-depth // size)
    zeros = {
        "packed": levels(U8, columns, -(-blocks * bits // 8)),
        "float": RANDOM.uniform(0, 2**bits, (columns, blocks)).astype(dtype),
    }
    return microsoft(
        "MatMulNBits",
        reals(2, 3, depth, dtype=dtype),
        levels(U8, columns, blocks, size * bits // 8),
        scales(columns, blocks, dtype=dtype),
        zeros.get(zero_points),
        RANDOM.randint(0, blocks, depth, np.int32) if grouped else None,
        reals(columns, dtype=dtype) if bias else None,
        K=depth,
        N=columns,
        bits=bits,
        block_size=size,
    )


def bnb4(kind, columns, depth):
    count = columns * depth
    packed = levels(U8, -(-count // 2)), scales(-(-count // 32), around=1)
    sizes = {"K": depth, "N": columns, "block_size": 32}
    return microsoft("MatMulBnb4", reals(2, 5, depth), *packed, **sizes, quant_type=kind)


def block_gather(table, scale, zero_points=None, **attributes):
    indices = np.int64([[3, -1, 0], [17, 3, 9]])
    node = microsoft(
        "GatherBlockQuantized",
        table,
        indices,
        scale,
        zero_points,
        block_size=16,
        **attributes,
        fed=0,
    )
    del node.model.graph.initializer[1]
    node.model.graph.input.add(name="x1").type.tensor_type.elem_type = TensorProto.INT64
    node.inputs = {"x1": indices}
    return node


def q_gemm(dtype, bias, result):
    left, right = operand(dtype, 700, 9), (weights(I8, 11, 700), *affine(I8, 11))
    return microsoft("QGemm", *left, *right, bias, *result, transA=1, transB=1, alpha=0.7)


def softmax(opset):
    node = microsoft("QLinearSoftmax", *operand(U8, 40, 5, 3), F32(1 / 256), U8(0), axis=1)
    node.model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    return node


def lstm(dtype, directions, per_column=False, lengths=None, **attributes):
    x, width = reals(6, 3, 20), 24
    shape = (directions, 4 * width) if per_column else (directions,)
    zero_points = np.full(shape, 128 if dtype == U8 else 0, dtype)
    return microsoft(
        "DynamicQuantizeLSTM",
        *(
            x,
            weights(dtype, directions, 20, 4 * width),
            weights(dtype, directions, width, 4 * width),
        ),
        *(reals(directions, 8 * width), lengths, *reals(2, directions, 3, width), None),
        *(scales(*shape, around=0.003), zero_points, scales(*shape, around=0.003), zero_points),
        hidden_size=width,
        outputs=3,
        **attributes,
    )


def attention(mask=None, past=None, **attributes):
    return microsoft(
        "QAttention",
        *(levels(U8, 2, 5, 32), weights(I8, 32, 96), reals(96), scales(), scales(96, around=0.003)),
        *(mask, U8(120), weights(I8, 96) // I8(8), past),
        num_heads=4,
        outputs=1 if past is None else 2,
        **attributes,
    )


def embedding():
    ids, segments = (RANDOM.randint(0, size, (2, 5), np.int32) for size in (30, 2))
    tables = [levels(U8, *shape) for shape in [(30, 16), (9, 16), (2, 16), (16,), (16,)]]
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    parameters = *scales(5), *levels(U8, 5)
    return microsoft(
        "QEmbedLayerNormalization", ids, segments, *tables, mask, *parameters, outputs=2
    )


HALVES = np.arange(-600, 600, dtype=F32) / 4
INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4

# Integers are equal, and floats close.
ALIKE = [
    Node("QuantizeLinear", HALVES, F32(0.5), U8(101), opset=10),
    Node("QuantizeLinear", HALVES, F32(0.5), I8(-3), opset=13),
    Node("QuantizeLinear", reals(50, 700) * 3, F32(0.013)),
    Node("QuantizeLinear", reals(40, 5, 70) * 3, *affine(I8, 5), opset=13),
    Node("QuantizeLinear", reals(4, 5, 70) * 3, *affine(U8, 4, 5, 5), axis=-1, block_size=16),
    Node("QuantizeLinear", reals(9, 70) * 500, scales(9), axis=0, output_dtype=TensorProto.INT16),
    Node("QuantizeLinear", reals(9, 700, dtype=F16), F16(0.011), U8(90), opset=19),
    Node("QuantizeLinear", reals(0, 3), *affine(U8, 3)),
    Node("DequantizeLinear", *operand(U8, 90, 70), opset=10),
    Node("DequantizeLinear", levels(I8, 90, 70), *affine(I8, 90), axis=-2, fed=0),
    Node("DequantizeLinear", levels(np.int32, 70), scales(70), axis=0),
    Node("DequantizeLinear", levels(np.uint16, 9, 7), F16(0.01), np.uint16(40000)),
    Node(
        "DequantizeLinear",
        *(levels(INT4, 131, 71), scales(5, 71), levels(INT4, 5, 71)),
        axis=0,
        block_size=32,
        fed=0,
    ),
    Node("DynamicQuantizeLinear", reals(50, 700), outputs=3),
    Node("DynamicQuantizeLinear", np.abs(reals(700)) + 1, outputs=3),
    Node("DynamicQuantizeLinear", np.zeros((2, 3), F32), outputs=3),
    Node("MatMulInteger", levels(U8, 2, 9, 700), weights(I8, 700, 33), U8(7), weights(I8, 33)),
    Node("MatMulInteger", levels(U8, 2, 1, 9, 300), levels(U8, 3, 300, 5), fed=2),
    Node("QLinearMatMul", *operand(U8, 30, 700), *operand(U8, 700, 40), *affine(U8, around=1)),
    Node(
        "QLinearMatMul",
        *(*operand(I8, 2, 30, 70), weights(I8, 70, 40), *affine(I8, 40), *affine(I8, around=0.2)),
    ),
    Node("ConvInteger", levels(U8, 2, 6, 19), levels(U8, 9, 2, 4), U8(7), group=3, dilations=[2]),
    Node(
        "ConvInteger",
        levels(U8, 1, 2, 5, 6, 4),
        levels(U8, 3, 2, 2, 3, 1),
        U8(9),
        U8(200),
        auto_pad="SAME_LOWER",
        strides=[2, 1, 3],
    ),
    Node(
        "QLinearConv",
        *(*operand(U8, 2, 40, 9, 8), weights(I8, 34, 40, 3, 3), scales(34), np.zeros(34, I8)),
        *(*affine(U8, around=1), levels(np.int16, 34).astype(np.int32)),
        pads=[1, 0, 2, 1],
    ),
    Node(
        "QLinearConv",
        *(*operand(U8, 2, 8, 9, 8), *operand(U8, 16, 1, 3, 3), *affine(U8, around=0.1)),
        group=8,
        pads=[1, 1, 1, 1],
        strides=[2, 1],
    ),
    microsoft("QuantizeLinear", reals(40, 5, 7) * 3, *affine(U8, 7), axis=2),
    microsoft("DequantizeLinear", levels(np.int16, 4, 5), scales(5), levels(np.int16, 5)),
    microsoft("DynamicQuantizeMatMul", reals(2, 9, 700), weights(I8, 700, 33), scales(33)),
    microsoft("DynamicQuantizeMatMul", reals(70), *operand(U8, 70, 33), reals(33)),
    microsoft(
        "MatMulIntegerToFloat",
        *(levels(U8, 2, 9, 700), weights(I8, 700, 33), scales(), scales(33)),
        *(U8(120), weights(I8, 33), reals(33)),
    ),
    q_gemm(U8, None, ()),
    q_gemm(I8, levels(np.int16, 11).astype(np.int32), affine(I8, around=1)),
    lstm(U8, 1),
    lstm(I8, 2, per_column=True, direction="bidirectional"),
    attention(np.int32([5, 3])),
    attention(past=reals(2, 2, 4, 3, 8), unidirectional=1),
    embedding(),
    n_bits(4, 256, 32),
    n_bits(4, 140, 16, "packed", bias=True),
    n_bits(4, 96, 32, "float"),
    n_bits(4, 96, 32, "float", grouped=True),  # onnxruntime ignores packed ones here.
    n_bits(4, 200, 128, dtype=F16),
    n_bits(2, 300, 64, "packed"),
    n_bits(2, 64, 16),
    n_bits(8, 100, 32, "packed"),
    n_bits(8, 64, 64),
    bnb4(0, 75, 129),
    bnb4(1, 96, 128),
    bnb4(1, 7, 9),
    block_gather(levels(INT4, 300, 40), scales(300, 3)),
    block_gather(levels(UINT4, 300, 33), scales(300, 3, dtype=F16), levels(UINT4, 300, 3)),
    block_gather(levels(INT4, 5, 40), scales(5, 3), levels(INT4, 5, 3), gather_axis=1),
    block_gather(levels(INT4, 40, 6), scales(3, 6), quantize_axis=0),
    block_gather(levels(U8, 300, 24), scales(300, 3), levels(U8, 300, 2)),
    block_gather(levels(U8, 30, 16), scales(30, 4), bits=2),
    block_gather(levels(U8, 30, 40), scales(30, 3), bits=8),
]

# onnxruntime combines the scales first, or reads a table, so a near tie may go the other way.
NEARLY_ALIKE = [
    microsoft("QLinearAdd", *operand(U8, 40, 1, 50), *operand(U8, 3, 1), *affine(U8)),
    microsoft("QLinearAdd", *operand(I8, 900), *operand(I8, 900), scales()),
    microsoft("QLinearMul", *operand(I8, 40, 50), *operand(I8, 50), *affine(I8)),
    microsoft("QLinearSigmoid", *operand(U8, 900), F32(1 / 256), U8(0)),
    microsoft("QLinearLeakyRelu", *operand(I8, 900), *affine(I8), alpha=0.2),
    softmax(opset=11),
    softmax(opset=13),
    microsoft(
        "QLinearConcat", *affine(U8), *operand(U8, 9, 50), *operand(U8, 9, 7), axis=-1, fed=3
    ),
    microsoft(
        "QLinearWhere", reals(30, 30) > 0, *operand(I8, 30), *operand(I8, 30, 1), *affine(I8)
    ),
    microsoft(
        "QLinearAveragePool",
        *operand(U8, 2, 9, 8, 7),
        *affine(U8),
        kernel_shape=[3, 2],
        pads=[1, 0, 1, 1],
    ),
    microsoft(
        "QLinearAveragePool",
        *operand(I8, 2, 9, 8, 7),
        *affine(I8),
        kernel_shape=[2, 3],
        strides=[2, 2],
        ceil_mode=1,
        channels_last=1,
    ),
    microsoft("QLinearGlobalAveragePool", *operand(U8, 9, 30, 3, 5), *affine(U8)),
    microsoft("QLinearGlobalAveragePool", *operand(I8, 9, 7, 30), *affine(I8), channels_last=1),
]


@pytest.mark.parametrize("node", ALIKE, ids=repr)
def test_results_are_onnxruntimes(node):
    for actual, expected in zip(node.in_gconv(), node.in_onnxruntime(), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("node", NEARLY_ALIKE, ids=repr)
def test_levels_are_onnxruntimes_but_for_near_ties(node):
    (actual,), (expected,) = node.in_gconv(), node.in_onnxruntime()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    distances = np.abs(actual.astype(int) - expected)
    assert distances.max() <= 1
    assert distances.mean() < 0.01


# What onnxruntime has no kernel for, or computes more precisely than the opset says.
@pytest.mark.parametrize(
    "node",
    [
        Node("QuantizeLinear", reals(9, 700, dtype=F16), F16(0.011), U8(90), opset=23),
        Node(
            "QuantizeLinear",
            reals(7, 9),
            scales(7, 3, around=0.2),
            levels(INT4, 7, 3),
            block_size=4,
        ),
        Node("QuantizeLinear", reals(99), F32(0.5), ml_dtypes.int2(-1), opset=25),
        Node("QuantizeLinear", reals(99), F32(0.004), output_dtype=TensorProto.FLOAT8E4M3FNUZ),
    ],
    ids=repr,
)
def test_results_are_the_references(node):
    (actual,), (expected,) = node.in_gconv(), ReferenceEvaluator(node.model).run(None, node.inputs)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(F32), expected.astype(F32), strict=True)


def test_the_division_has_the_precision_that_is_asked_for():
    x, scale = reals(9000), F32(0.011)
    node = Node("QuantizeLinear", x, scale, I8(0), opset=23, precision=TensorProto.FLOAT16)
    expected = np.rint(F16(x) / F16(scale)).clip(-128, 127).astype(I8)
    assert (expected != np.rint(x / scale).clip(-128, 127)).any()
    assert_close(node.in_gconv()[0], expected)


def test_microscaled_weights_are_dequantised():
    x = reals(3, 64, dtype=ml_dtypes.float4_e2m1fn)
    scale = scales(3, 2, dtype=ml_dtypes.float8_e8m0fnu)
    wide = TensorProto.BFLOAT16
    node = Node("DequantizeLinear", x, scale, block_size=32, output_dtype=wide, opset=25, fed=0)
    expected = x.astype(F32) * scale.astype(F32).repeat(32, axis=1)
    assert_close(node.in_gconv()[0], expected.astype(ml_dtypes.bfloat16))


def test_a_bnb4_weight_need_not_be_transposed():
    """onnxruntime's CPU kernel ignores transB, so it only supplies the weight."""
    packed = levels(U8, 64), scales(4)
    sizes = {"K": 16, "N": 8, "block_size": 32, "quant_type": 1}
    (weight,) = microsoft("MatMulBnb4", np.eye(16, dtype=F32), *packed, **sizes).in_onnxruntime()
    x = reals(3, 8)
    assert_close(microsoft("MatMulBnb4", x, *packed, **sizes, transB=0).in_gconv()[0], x @ weight.T)


def extremes(dtype, *shape):
    """Levels near the highest, whose sums soon outgrow f32."""
    return (np.iinfo(dtype).max - RANDOM.randint(0, 2, shape)).astype(dtype)


@pytest.mark.parametrize("fed", [1, 4], ids=["weights", "inputs"])
@pytest.mark.parametrize("depth", [0, 258, 261, 2000, 70001])
def test_products_are_exact_and_wrap_at_32_bits(depth, fed):
    left, right = extremes(U8, 3, depth), extremes(I8, depth, 5)
    rows, columns = U8([0, 1, 255]), I8([-128, -127, 0, 127, -128])
    expected = (left.astype(int) - rows[:, None]) @ (right.astype(int) - columns)
    (actual,) = Node("MatMulInteger", left, right, rows, columns, fed=fed).in_gconv()
    np.testing.assert_array_equal(actual, expected.astype(np.int32), strict=True)


@pytest.mark.parametrize(("channels", "groups", "side"), [(64, 1, 3), (1, 32, 5), (1, 2, 17)])
def test_convolutions_are_exact(channels, groups, side):
    image, weight = (
        extremes(U8, 1, groups * channels, 20, 20),
        extremes(I8, 32, channels, side, side),
    )
    zero_points = levels(I8, 32) // I8(64) - I8(126)
    windows = np.lib.stride_tricks.sliding_window_view(image[0].astype(int), (side, side), (1, 2))
    filters = weight.astype(int) - zero_points[:, None, None, None]
    expected = np.einsum(
        "gchwij,gfcij->gfhw",
        windows.reshape(groups, channels, *windows.shape[1:]),
        filters.reshape(groups, -1, *filters.shape[1:]),
    )
    node = Node("ConvInteger", image, weight, None, zero_points, group=groups)
    np.testing.assert_array_equal(node.in_gconv()[0].ravel(), expected.ravel())


X = reals(4, 6)


@pytest.mark.parametrize(
    ("node", "code", "message"),
    [
        (Node("QuantizeLinear", X, scales(4)), 2, "do not fit axis 1"),
        (Node("QuantizeLinear", X, scales(4, 2), block_size=2), 2, "do not fit blocks of 2"),
        (Node("QuantizeLinear", X, scales(4, 6), block_size=-1), 2, "do not fit blocks of -1"),
        (Node("QuantizeLinear", X, scales(), I8(0), output_dtype=2), 2, "its zero point is i8"),
        (Node("QuantizeLinear", X, scales(), np.int32(0)), 4, "does not quantise to i32"),
        (Node("MatMulInteger", levels(np.int16, 2, 2), levels(U8, 2, 2)), 4, "8-bit numbers"),
        (Node("MatMulInteger", *levels(U8, 3, 2, 2)), 2, "do not fit u8[2, 2]"),
        (microsoft("MatMulNBits", X, levels(U8, 8), X, K=6, N=1, block_size=0), 2, "block_size"),
        (microsoft("MatMulNBits", X, levels(U8, 8), X, K=6, N=9, block_size=16), 2, "reshape"),
        (microsoft("MatMulNBits", X, X, X, K=6, N=1, block_size=16, bits=3), 4, "not 3"),
        (block_gather(levels(INT4, 10, 16), scales(10, 1)), 2, "index 17 is out of range"),
    ],
)
def test_operands_that_do_not_fit_are_errors(node, code, message):
    assert message in node.failure(code)
