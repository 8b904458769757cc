"""Older opsets and corners that ONNX's test data lacks, against onnxruntime."""

import itertools

import numpy as np
import onnx
import pytest
import torch
from harness import check_session, run_onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx_cases import rand
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_state
from operator_rows import assert_survives_mutation, check, check_model, ints, row, run, write_model
from package import raises

X = rand(2, 3, 4, 5)
EMPTY = rand(2, 0, 4, 5)
SCALAR = np.float32(0.75)
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
BOXES = np.float32([[0.3, 1.2, 4.1, 2.7], [-4, -3, 3, 9], [2, 2, 2.2, 2], [3, 3, 1, 1]])
STATISTICS = [rand(3, seed=i) + 2 for i in range(4)]
NONE = np.float32([])
ONNXRUNTIME_REFUSALS = tuple(
    getattr(onnxruntime_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "NotImplemented")
)

ROWS = [
    row(11, "Softmax", X),
    row(11, "LogSoftmax", X, axis=-2),
    row(13, "Softmax", X * 200, axis=1),
    row(11, "ReduceMean", X, axes=[-1, 1], keepdims=0),
    row(11, "ReduceSum", X),
    row(13, "ReduceMax", X, axes=[0, 2]),
    row(18, "ReduceLogSumExp", X * 200, ints(1)),
    row(18, "ReduceMean", np.int32([[2**30, 2**29, 7]]), ints(1)),
    row(11, "Squeeze", rand(1, 3, 1, 1), axes=[0, -1]),
    row(11, "Unsqueeze", X, axes=[-1, 0]),
    row(11, "Split", X, outputs=2, axis=3, split=[1, 4]),
    row(9, "Slice", X, starts=[1, -100], ends=[100, -1], axes=[3, 1]),
    row(13, "Slice", X, ints(-1, 9), ints(LOWEST, 0), ints(3, 2), ints(-2, -1)),
    row(13, "Slice", X, ints(1), ints(HIGHEST), ints(2), ints(HIGHEST)),
    row(13, "Slice", X, ints(3), ints(1), ints(3)),
    row(10, "Clip", X, min=-0.25),
    row(13, "Clip", X, np.float32(0.5), np.float32(-0.5)),
    row(10, "Pad", X, pads=[0, 0, 1, -1, 0, 1, -2, 2], value=3.0),
    row(18, "Pad", X, ints(0, 0, 2, 3, 0, 0, 3, 1), mode="reflect"),
    row(13, "Pad", X, ints(0, 0, -1, 2, 0, 0, 2, -2), mode="edge"),
    row(13, "Pow", X, np.float32([[[[[2]]]]])),
    row(13, "Pow", X, np.int64(3)),
    row(13, "Mod", np.int32([7, -7, 7, -6]), np.int32([3, 3, -3, 3])),
    row(13, "Softplus", np.float32([-100, -1, 0, 1, 100])),
    row(13, "Gemm", rand(3, 2), rand(4, 3), rand(2, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    row(13, "MatMul", np.int32([[1, -2], [3, 4]]), np.int32([5, 6])),
    row(13, "Tile", X, ints(2, 1, 3, 1)),
    row(13, "GatherElements", X, -np.ones((1, 2, 7, 3), np.int32), axis=2),
    row(13, "GatherND", X, ints([[2, -1], [0, 3]], [[-3, 0], [1, 1]]), batch_dims=1),
    row(9, "BatchNormalization", X, *(rand(3, seed=i) + 2 for i in range(4)), epsilon=0.1),
    row(9, "InstanceNormalization", X, rand(3), rand(3, seed=1)),
    row(17, "LayerNormalization", X + 30, rand(4, 5), rand(4, 5, seed=1), axis=2),
    row(11, "Conv", rand(2, 4, 9), rand(6, 2, 3), rand(6), group=2, dilations=[2], pads=[3, 0]),
    row(11, "Conv", X, rand(4, 3, 2, 3), auto_pad="SAME_LOWER", strides=[3, 2]),
    row(11, "Conv", np.float16(X), np.float16(rand(2, 3, 1, 1)), auto_pad="VALID"),
    row(18, "Celu", X, alpha=0.5),
    row(
        11,
        "ConvTranspose",
        rand(2, 4, 5),
        rand(4, 3, 3),
        rand(6),
        group=2,
        strides=[3],
        pads=[4, 0],
    ),
    row(
        11,
        "ConvTranspose",
        X,
        rand(3, 2, 2, 3),
        strides=[2, 2],
        dilations=[2, 1],
        output_padding=[1, 0],
    ),
    row(9, "Upsample", X, np.float32([1, 1, 1.5, 2]), mode="linear"),
    row(13, "CumSum", X, np.int32(-2), exclusive=1, reverse=1),
    row(11, "TopK", np.round(X * 2), ints(2), outputs=2, axis=2, largest=0),
    row(
        18,
        "ScatterElements",
        X,
        ints([[[0, 2]], [[-1, 1]]]),
        rand(1, 2, 1, 2),
        axis=2,
        reduction="add",
    ),
    row(13, "DepthToSpace", rand(2, 8, 2, 3), blocksize=2, mode="CRD"),
    row(17, "DFT", rand(2, 400, 3, 1), onesided=1),
    row(20, "DFT", rand(2, 3, 70, 2), np.int64(134), inverse=1),
    row(18, "Col2Im", rand(2, 12, 6), ints(4, 5), ints(2, 3), strides=[2, 1], pads=[1, 0, 0, 0]),
    row(12, "Einsum", X, rand(2, 3, 5, 2), rand(2, 6), equation="...ij,...jk,kl->l...i"),
    row(12, "Einsum", rand(2, 3), rand(4, 3, 5), equation="zb,abc"),
    row(12, "Einsum", rand(3, 2, 3, 3), rand(2, 2), equation="iaii,aa->ai"),
    row(12, "Einsum", rand(2, 1), rand(4, 3), equation="ij,jk->ik"),
    row(12, "Einsum", rand(3, 3), equation="ii"),
    row(12, "Einsum", rand(2, 3, 3), equation="...ii"),
    row(12, "Einsum", rand(3, 2, 3), rand(2, 4), equation="iji,jk"),
    row(12, "Einsum", rand(3, 3), rand(3, 2), equation="ii,ia"),
    row(12, "Einsum", SCALAR, rand(3), equation=",i->i"),
    *(row(7, op, X * 9) for op in ("Selu", "Softsign", "Elu", "HardSigmoid")),
    row(7, "Selu", X, alpha=2.0, gamma=3.0),
    row(10, "ThresholdedRelu", X, alpha=0.25),
    row(18, "Mish", np.float32([-100, -1, 0, 1, 100])),
    row(9, "Shrink", X, bias=0.25),
    row(9, "Shrink", np.arange(-4, 5, dtype=np.int32), bias=1.5, lambd=1.5),
    row(9, "Shrink", np.arange(-4, 5, dtype=np.int8), bias=-0.75, lambd=2.5),
    row(9, "Shrink", np.arange(9, dtype=np.uint8), bias=0.5, lambd=2.0),
    row(9, "Shrink", ints(-7, -1, 0, 1, 7), bias=0.5),
    row(11, "Range", np.int64(-5), np.int64(400_000), np.int64(3)),
    row(7, "PRelu", X, rand(3, 1, 1)),
    row(8, "Mean", X, rand(5), SCALAR),
    row(11, "BitShift", np.uint8([[1], [255]]), np.uint8([0, 3, 7]), direction="LEFT"),
    row(11, "BitShift", np.uint64([[2**64 - 1]]), np.uint64([0, 1, 63]), direction="RIGHT"),
    row(9, "EyeLike", np.zeros((3, 5), np.int32), k=-1, dtype=11),
    row(9, "OneHot", ints([0, 7], [2, 1]), np.int64(3), ints(4, 9), axis=0),
    row(11, "OneHot", np.float32([-1, -4, 2]), np.float32([3]), np.float32([-1, 2])),
    row(11, "Hardmax", np.round(X * 2), axis=-3),
    row(13, "Hardmax", np.round(X * 2), axis=1),
    row(11, "Det", rand(3, 7, 7)),
    row(11, "Det", np.float32([[[0, 1], [2, 0]], [[0, 1], [0, 3]], [[1, 2], [2, 4]]])),
    row(13, "LRN", rand(2, 7, 3, 2) * 9, size=5, alpha=0.1),
    row(13, "LRN", X * 9, size=9, alpha=0.1, beta=0.6, bias=2.0),
    row(7, "LpNormalization", np.float32([[3, -4], [0, 0]])),
    row(18, "LpPool", rand(2, 3, 9), kernel_shape=[2], dilations=[3], strides=[2], p=1),
    row(9, "MeanVarianceNormalization", X),
    row(9, "BatchNormalization", rand(4, 3), *STATISTICS),
    row(14, "BatchNormalization", rand(4, 3), *STATISTICS, outputs=3, training_mode=1),
    row(21, "GroupNormalization", rand(2, 6, 5), rand(6), rand(6, seed=1), num_groups=3),
    row(17, "LayerNormalization", X, rand(5), outputs=(0, 2)),
    row(10, "ReverseSequence", X, ints(2, 0, 1)),
    row(24, "TensorScatter", X, rand(2, 2, 4, 5), ints(1, 0), axis=1),
    row(24, "TensorScatter", X, rand(2, 3, 2, 5)),
    row(19, "Pad", X, ints(5, 1, 2, 11), None, ints(-1, 2), mode="wrap"),
    row(11, "Pad", np.int32([[1, 2]]), ints(1, 0, 0, 2), np.int32(7)),
    row(13, "Resize", rand(2, 8, 1, 3), None, np.float32([1, 1, 2, 4]), mode="cubic"),
    row(10, "Resize", X, np.float32([1, 1, 2, 3])),
    row(13, "Resize", rand(1, 9, 6), None, np.float32([1, 1, 30]), mode="linear"),
    row(13, "Resize", rand(1, 9, 180), None, np.float32([1, 1, 1 / 30]), mode="linear"),
    row(13, "Resize", X, None, np.float32([1, 1.5, 0.5, 1]), mode="linear"),
    row(13, "Resize", np.uint8(X * 99 + 99), None, None, ints(3, 3, 8, 2)),
    row(
        18, "Resize", X, None, None, ints(9, 9), axes=[2, 3], keep_aspect_ratio_policy="not_larger"
    ),
    row(16, "RoiAlign", X, BOXES, ints(1, 0, 1, 0), output_height=2, sampling_ratio=3),
    row(16, "RoiAlign", X, BOXES[:3], ints(1, 0, 1), output_width=2, mode="max"),
    row(10, "RoiAlign", X, BOXES, ints(1, 0, 1, 0), output_height=3, output_width=2),
    row(7, "MaxRoiPool", X, np.c_[np.float32([1, 0, 1, 0]), BOXES], pooled_shape=[2, 3]),
    row(17, "STFT", rand(2, 203, 1), np.int64(5), rand(20), np.int64(20)),
    row(17, "STFT", rand(1, 2000, 1), np.int64(160), None, np.int64(1024)),
    row(17, "HannWindow", np.int32(7), periodic=0),
    # Empty tensors, and those of no dimensions.
    row(13, "Add", EMPTY, rand(5)),
    row(13, "Concat", EMPTY, X, EMPTY, axis=-3),
    row(13, "Softmax", EMPTY, axis=1),
    row(13, "ReduceSum", EMPTY, ints(1)),
    row(18, "ReduceMax", SCALAR),
    row(18, "ReduceProd", EMPTY, ints(1), keepdims=0),
    row(18, "ReduceL1", X, ints(), noop_with_empty_axes=1),
    row(13, "MatMul", rand(3, 0), rand(0, 2)),
    row(13, "Gather", X, ints(), axis=2),
    row(13, "Gather", rand(3), np.int64(-1)),
    row(13, "Tile", X, ints(1, 0, 1, 2)),
    row(13, "Expand", SCALAR, ints()),
    row(13, "Flatten", SCALAR, axis=0),
    row(13, "Transpose", SCALAR),
    row(13, "Clip", SCALAR, None, np.float32(0.5)),
    row(13, "Split", X, ints(0, 5), outputs=2, axis=-1),
    row(18, "Split", X, outputs=3, num_outputs=3, axis=-1),
    row(14, "Reshape", EMPTY, ints(0, 7), allowzero=1),
    row(11, "TopK", X, ints(0), outputs=2),
    row(11, "Range", np.int32(5), np.int32(2), np.int32(1)),
    row(11, "Conv", rand(0, 3, 4, 5), rand(2, 3, 2, 2)),
    row(12, "MaxPool", rand(0, 3, 4, 5), kernel_shape=[2, 2]),
    row(16, "RoiAlign", X, rand(0, 4), ints()),
    row(11, "OneHot", ints(), np.int64(3), ints(0, 1)),
    # Other dtypes.
    row(13, "Softmax", np.float64(X)),
    row(13, "Gemm", np.float64(X[0, 0]), np.float64(rand(5, 2))),
    row(12, "MaxPool", np.int8(X * 99), kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
    row(12, "Clip", np.int8(X * 99), np.int8(-9)),
    row(12, "Pow", np.int32([2, -3, 4]), np.float32([3, 2, 0.5])),
    row(13, "Mod", X, np.float32([0.3]), fmod=1),
    row(13, "ArgMin", np.int32(X * 2), axis=-1, select_last_index=1),
    row(14, "CumSum", np.int64(X * 9), np.int64(0)),
    row(14, "Relu", np.int32([-2, 3])),
    row(20, "ReduceMin", X > -0.7, ints(-1)),
    row(17, "DFT", np.float64(rand(2, 12, 2))),
]


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("case", ROWS, ids=str)
def test_operator(case, constant, tmp_path):
    check([case], tmp_path, constant)


def versions_of(case):
    """The case at each opset that changes its operator, and whose schema it fits."""
    history = onnx.defs.get_all_schemas_with_history()
    for schema in (each for each in history if (each.domain, each.name) == ("", case.op)):
        if schema.min_input <= len(case.inputs) <= schema.max_input and set(case.attributes) <= set(
            schema.attributes
        ):
            yield case._replace(opset=max(schema.since_version, 7))


@pytest.mark.full
@pytest.mark.parametrize("case", ROWS, ids=str)
def test_every_version(case, tmp_path):
    path, compared = tmp_path / "model.onnx", 0
    for version in {str(each): each for each in versions_of(case)}.values():
        inputs = write_model(path, [version])
        try:
            expected = run_onnxruntime(path, inputs).values()
        except ONNXRUNTIME_REFUSALS:
            continue
        check_model(path, inputs, expected)
        compared += 1
    assert compared > 0


def test_opsets_before_7(tmp_path):
    """An operator runs there unless its schema was yet to change."""
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and schema.since_version < 7:
            since = onnx.defs.get_schema(schema.name, 7).since_version
            if since > schema.since_version:
                with raises(4, f"{schema.name} had another meaning in opset {since - 1}"):
                    run(row(since - 1, schema.name, X), tmp_path)
    check([row(1, "Not", X > 0)], tmp_path, expected=[X <= 0])


def is_single(x):
    return x is not None and x.dtype == np.float32


# Their float inputs are not all data, or rounding them decides a result.
ONLY_SINGLE = {"Resize", "Upsample", "OneHot", "Pow", "Mod"}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 4e-3), (np.float64, 1e-4)])
def test_other_floats(dtype, tolerance, tmp_path):
    """onnxruntime has few kernels for these, so it is given the same numbers in f32."""
    path = tmp_path / "model.onnx"

    def converted(case, convert):
        return case._replace(inputs=[convert(x) if is_single(x) else x for x in case.inputs])

    for case in ROWS:
        if case.op not in ONLY_SINGLE and is_single(case.inputs[0]):
            case = converted(case, lambda x: np.float32(dtype(x)))
            expected = run_onnxruntime(path, write_model(path, [case])).values()
            for actual, wanted in zip(run(converted(case, dtype), tmp_path), expected, strict=True):
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(
                    actual, wanted, atol=tolerance * scale, err_msg=str(case)
                )


# Of operators that other tests compare, to be spoilt like the rest.
MORE_ROWS = [
    row(14, "LSTM", rand(2, 1, 2), *[rand(1, 8, 2)] * 2, rand(1, 16), np.int32([1]), hidden_size=2),
    row(19, "DeformConv", rand(1, 2, 3, 3), rand(2, 2, 2, 2), rand(1, 8, 2, 2), offset_group=1),
    row(11, "MaxUnpool", rand(1, 1, 2), ints([[0, 3]]), ints(1, 1, 5), kernel_shape=[3]),
    row(20, "GridSample", X, rand(2, 2, 2, 2), padding_mode="reflection"),
    row(11, "ConvTranspose", X, rand(3, 2, 2, 2), output_shape=[5, 6]),
    row(17, "MelWeightMatrix", *ints(4, 16, 8000), *np.float32([0, 4000])),
    row(
        23, "RotaryEmbedding", X, rand(4, 2), rand(4, 2), ints([0, 1, 2, 3]), rotary_embedding_dim=4
    ),
    row(
        27,
        "LinearAttention",
        *[rand(1, 2, 2)] * 3,
        None,
        *[rand(1, 2, 1)] * 2,
        q_num_heads=1,
        kv_num_heads=1,
    ),
]


@pytest.mark.full
@pytest.mark.parametrize("case", ROWS + MORE_ROWS, ids=str)
def test_malformed(case, tmp_path):
    assert_survives_mutation(case, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("opset", sorted({case.opset for case in ROWS}))
def test_operators_on_cuda(opset, tmp_path):
    path = tmp_path / "model.onnx"
    inputs = write_model(path, [case for case in ROWS if case.opset == opset])
    check_session(path, [inputs], tmp_path, "cuda")


@pytest.mark.parametrize(
    "case",
    [
        row(13, "LRN", rand(4, 4, 3, 2) * 9, size=4, alpha=0.1),
        row(19, "Pad", X, ints(9, 12), None, ints(3), mode="reflect"),
        row(13, "Resize", np.uint8(X * 127 + 128), None, None, ints(2, 3, 7, 9), mode="cubic"),
        row(11, "BitShift", np.uint32([7, 7]), np.uint32([32, 99]), direction="LEFT"),
        row(18, "Col2Im", rand(1, 6, 3), ints(11), ints(3), strides=[2], dilations=[3]),
        row(24, "Swish", X, alpha=0.5),
    ],
    ids=str,
)
def test_beside_the_reference(case, tmp_path):
    """onnxruntime refuses these, or gives what ONNX's own code does not."""
    inputs = write_model(tmp_path / "model.onnx", [case])
    check(
        [case],
        tmp_path,
        expected=ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, inputs),
    )


@pytest.mark.parametrize(
    ("case", "code", "message"),
    [
        (row(13, "Div", ints(1, 2), ints(1, 0)), 2, "division by zero"),
        (row(13, "Mod", np.uint8([1]), np.uint8([0])), 2, "division by zero"),
        (row(13, "Gather", X, ints(2)), 2, "index 2 is out of range"),
        (row(13, "ScatterND", rand(3), ints([-4]), rand(1)), 2, "index -4 is out of range"),
        (row(10, "ReverseSequence", X, ints(1, 3, 1)), 2, "index 3 is out of range"),
        (row(10, "ReverseSequence", X, ints(1, -1, 1)), 2, "index -1 is out of range"),
        (row(24, "TensorScatter", X, X[:, :, :2], ints(0, 3)), 2, "index 4 is out of range"),
        (row(16, "RoiAlign", X, BOXES[:1], ints(2)), 2, "index 2 is out of range"),
        (row(16, "RoiAlign", X, BOXES[:1] * 1e9, ints(0)), 4, "samples in a bin"),
        (
            row(7, "MaxRoiPool", X, np.float32([[2, 0, 0, 1, 1]]), pooled_shape=[1, 1]),
            2,
            "no image",
        ),
        (row(11, "MaxUnpool", rand(1, 1, 1), ints([[2]]), kernel_shape=[2]), 2, "index 2 is out"),
        (row(14, "RNN", rand(2, 1, 1), *[rand(1, 1, 1)] * 2, None, np.int32([3])), 2, "index 3"),
        (row(13, "NegativeLogLikelihoodLoss", rand(1, 3), ints(3)), 2, "index 3 is out of range"),
        (row(11, "Det", rand(2, 3)), 2, "no determinant"),
        (row(11, "OneHot", ints(0), np.float32("nan"), ints(0, 1)), 2, "depth cannot be 0"),
        (row(13, "LRN", X, size=-1), 2, "size cannot be -1"),
        (row(17, "STFT", rand(1, 9, 1), np.int64(0)), 2, "step cannot be 0"),
        (row(17, "STFT", rand(1, 9, 1), np.int64(1), rand(10)), 2, "shorter than a frame"),
        (row(11, "ConvTranspose", X, rand(3, 1, 2, 2), group=2), 2, "does not divide"),
        (row(11, "ConvTranspose", X, rand(3, 1, 2, 2), pads=[9, 0, 9, 0]), 2, "cannot take"),
        (row(18, "Col2Im", rand(1, 4, 5), ints(3, 3), ints(2, 2)), 2, "cannot reshape"),
        (row(12, "Einsum", rand(2, 3), equation="ii"), 2, "no such diagonal"),
        (row(12, "Einsum", rand(2, 3), equation="ij->k"), 3, "repeated, or in no term"),
        (row(12, "Einsum", rand(2, 3), equation="ij->ii"), 3, "repeated, or in no term"),
        (row(13, "DepthToSpace", rand(1, 4, 1, 1), blocksize=2, mode="RCD"), 4, 'mode "RCD"'),
        (row(9, "BatchNormalization", X, *STATISTICS, outputs=5), 4, "its output 3"),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_errors(case, code, message, tmp_path):
    with raises(code, message):
        run(case, tmp_path)


def test_transposed_convolutions(tmp_path):
    rows = [
        row(
            11,
            "ConvTranspose",
            rand(2, 4, 5),
            rand(4, 3, size),
            rand(3 * group),
            group=group,
            strides=[stride],
            dilations=[dilation],
            pads=pads,
            output_padding=[stride // 2],
        )
        for size, stride, dilation, group, pads in itertools.product(
            [1, 3, 4], [1, 2, 5], [1, 2, 3], [1, 4], [[0, 0], [1, 2]]
        )
    ]
    rows += [
        row(11, "ConvTranspose", X, rand(3, 2, 3, 4), strides=[2, 3], **placement)
        for placement in (
            {"auto_pad": "SAME_UPPER"},
            {"auto_pad": "SAME_LOWER"},
            {"auto_pad": "VALID"},
            {"output_shape": [8, 13]},
        )
    ]
    rows.append(row(11, "ConvTranspose", rand(1, 4, 2, 3, 2), rand(4, 1, 2, 3, 2), group=2))
    check(rows, tmp_path)


@pytest.mark.parametrize("length", [1, 2, 15, 96, 509, 521, 1024, 2 * 523, 4099])
def test_fourier_transforms(length, tmp_path):
    def pairs(spectrum):
        return torch.view_as_real(spectrum.resolve_conj()).numpy()

    real, both, given = rand(2, 600, 1), rand(2, 600, 2), np.int64(length)
    signal = torch.view_as_complex(torch.tensor(both))
    rows = [
        row(20, "DFT", real, given, onesided=1),
        row(20, "DFT", both, given),
        row(20, "DFT", both, given, inverse=1),
        row(20, "DFT", both, given, inverse=1, onesided=1),
    ]
    expected = [
        pairs(torch.fft.rfft(torch.tensor(real[..., 0]), length)),
        pairs(torch.fft.fft(signal, length)),
        pairs(torch.fft.ifft(signal, length)),
        torch.fft.irfft(signal, length)[..., None].numpy(),
    ]
    check(rows, tmp_path, expected=expected)


def test_pooling_windows(tmp_path):
    rows = []
    for size, stride, dilation, before, after, ceil_mode in itertools.product(
        [2, 3], [1, 2, 3], [1, 2], [0, 1], [0, 1], [0, 1]
    ):
        window = {
            "kernel_shape": [size, 2],
            "strides": [stride, 2],
            "dilations": [dilation, 1],
            "pads": [before, 0, after, 1],
            "ceil_mode": ceil_mode,
        }
        x = rand(1, 2, 8, 5)
        rows.append(row(22, "MaxPool", x, **window))
        rows += [row(22, "AveragePool", x, count_include_pad=flag, **window) for flag in (0, 1)]
    check(rows, tmp_path)


def test_pooling_indices(tmp_path):
    x = np.round(rand(2, 2, 8, 5) * 2)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [2, 0, 1, 1]}
    rows = [
        row(22, "MaxPool", x, outputs=2, dilations=[dilation, 1], storage_order=order, **window)
        for dilation, order in itertools.product([1, 2], [0, 1])
    ]
    check(rows, tmp_path)


def test_grid_sampling(tmp_path):
    modes, paddings = ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"]
    images = [(X, 2 * rand(2, 3, 6, 2)), (rand(2, 2, 3, 1, 4), 2 * rand(2, 2, 3, 2, 3))]
    rows = [
        row(20, "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned)
        for (x, grid), mode, padding, aligned in itertools.product(images, modes, paddings, [0, 1])
        if mode != "cubic" or x.ndim == 4
    ]
    check(rows, tmp_path)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_networks(direction, tmp_path):
    count = 2 if direction == "bidirectional" else 1
    state = rand(count, 3, 4)

    def network(op, gates, *more, **attributes):
        weights = rand(count, 4 * gates, 2), rand(count, 4 * gates, 4), rand(count, 8 * gates)
        inputs = rand(5, 3, 2), *weights, np.int32([5, 2, 3]), state, *more
        attributes |= {"hidden_size": 4, "direction": direction}
        return row(14, op, *inputs, outputs=3 if more else 2, **attributes)

    rows = [network("RNN", 1), network("RNN", 1, activations=["Relu", "Sigmoid"][:count])]
    rows += [network("GRU", 3), network("GRU", 3, linear_before_reset=1)]
    check([*rows, network("LSTM", 4, state / 2, rand(count, 12))], tmp_path)


def test_resizing(tmp_path):
    placements = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    methods = [{"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1}]
    methods += [{"nearest_mode": mode} for mode in ("floor", "ceil", "round_prefer_floor")]
    rows = [
        row(
            13,
            "Resize",
            X,
            NONE,
            NONE,
            ints(2, 3, *sizes),
            coordinate_transformation_mode=placement,
            **method,
        )
        for sizes, placement, method in itertools.product(
            [(8, 3), (7, 16), (12, 10)], placements, methods
        )
    ]
    check(rows, tmp_path)
