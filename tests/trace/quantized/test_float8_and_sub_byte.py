"""Floats of 8 and 4 bits and integers of 4 and 2, against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from single_nodes import Node

FLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
EXPONENT = ml_dtypes.float8_e8m0fnu


def every(dtype):
    info = ml_dtypes.iinfo(dtype) if dtype in INTEGERS else ml_dtypes.finfo(dtype)
    return np.arange(2**info.bits, dtype=np.uint8).view(dtype)


def cast(x, dtype, fed=1, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return Node("Cast", x, to=to, opset=25, fed=fed, **attributes).in_gconv()[0]


def assert_same(actual, expected):
    """The numbers are equal, and zeros have the same sign."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


@pytest.mark.parametrize("fed", [0, 1], ids=["weight", "input"])
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, EXPONENT])
def test_every_code_widens(dtype, fed):
    x = np.resize(every(dtype), (3, 6001))
    assert_same(cast(x, np.float32, fed=fed), x.astype(np.float32))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_to_the_nearest_and_halves_to_even(dtype, saturate):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    if dtype == ml_dtypes.float4_e2m1fn:
        x = x[~np.isnan(x)]
    with np.errstate(invalid="ignore", over="ignore"):
        x = np.concatenate([x, np.nextafter(x, np.float32(0)), np.nextafter(x, 2 * x)])[1:]
        largest = np.float32(ml_dtypes.finfo(dtype).max)
        expected = (x.clip(-largest, largest) if saturate else x).astype(dtype)
    assert_same(cast(x, dtype, saturate=saturate), expected)


def test_an_f64_is_rounded_once():
    above_a_half = np.float64([1.0625 + 2**-40, 1.0625, -1e300])
    assert cast(above_a_half, ml_dtypes.float8_e4m3fn).tolist() == [1.125, 1, -448]


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_exponents_round_as_in_onnxruntime(mode, saturate):
    x = np.outer(2.0 ** np.arange(-126, 127), [1, 1.01, 1.49, 1.5, 1.99]).ravel()
    x = np.float32([*x, 0, 1e-40, 8e-39, 2**127, 3e38, np.inf, np.nan])
    node = Node("Cast", x, to=TensorProto.FLOAT8E8M0, opset=24, round_mode=mode, saturate=saturate)
    node.model.graph.node.append(helper.make_node("Cast", ["y0"], ["wide"], to=TensorProto.FLOAT))
    node.model.graph.output[0].name = "wide"
    assert_same(node.in_gconv()[0], node.in_onnxruntime()[0])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_round_and_wrap(dtype):
    x = np.arange(-20, 20.1, 0.25, dtype=np.float32)
    assert_same(cast(x, dtype), np.rint(x).astype(np.int8).astype(dtype))


def test_one_narrow_dtype_becomes_another():
    x = every(ml_dtypes.int4)[1:]
    assert_same(cast(x, FLOATS[0]), x.astype(np.float32).astype(FLOATS[0]))
    assert_same(cast(x, np.uint8), x.astype(np.int8).astype(np.uint8))


REARRANGEMENTS = {
    "Identity": ([], {}, lambda x: x),
    "Reshape": ([[15, -1]], {}, lambda x: x.reshape(15, -1)),
    "Unsqueeze": ([[1]], {}, lambda x: x[:, None]),
    "Transpose": ([], {}, lambda x: x.T),
    "Slice": ([[1], [4], [1]], {}, lambda x: x[:, 1:4]),
    "Gather": ([[2, -3, 2]], {"axis": 1}, lambda x: x[:, [2, -3, 2]]),
    "Pad": ([[0, 1, 0, 0, 0, 2]], {}, lambda x: np.pad(x, [(0, 0), (1, 0), (0, 2)])),
}


@pytest.mark.parametrize("op", REARRANGEMENTS)
@pytest.mark.parametrize(
    ("dtype", "width"), [(FLOATS[2], 3), (INTEGERS[0], 3), (INTEGERS[0], 4), (INTEGERS[3], 3)]
)
def test_elements_are_moved_unchanged(op, dtype, width):
    lists, attributes, rearrange = REARRANGEMENTS[op]
    x = np.random.RandomState(0).choice(every(dtype), (3, 5, width))
    actual = Node(op, x, *map(np.int64, lists), opset=25, **attributes).in_gconv()[0]
    assert actual.dtype == dtype
    np.testing.assert_array_equal(actual.view(np.uint8), rearrange(x.view(np.uint8)), strict=True)


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.int32, np.float32), (np.complex64, np.int64), (np.int8, FLOATS[0]), INTEGERS[:2]],
)
def test_a_bit_cast_keeps_every_bit(source, target):
    limit = 16 if source in INTEGERS else 256
    codes = np.random.RandomState(0).randint(0, limit, 999 * np.dtype(source).itemsize, np.uint8)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    (actual,) = Node("BitCast", codes.view(source), to=to, opset=26).in_gconv()
    assert (actual.dtype, actual.tobytes()) == (target, codes.tobytes())


def test_what_has_no_meaning_is_refused():
    x = every(FLOATS[0])
    assert "cannot compute" in Node("Add", x, x).failure(4)
    assert "not as wide" in Node("BitCast", x, to=TensorProto.INT16, opset=26).failure(2)
    assert "sideways" in Node("Cast", x, to=1, round_mode="sideways", opset=25).failure(4)
