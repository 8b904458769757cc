"""A sample of the quantised operators gives the CPU's results on the CUDA stand-in."""

import ml_dtypes
import numpy as np
import pytest
from harness import assert_close
from onnx import TensorProto
from onnx_cases import rand
from single_nodes import MICROSOFT, Node

pytestmark = pytest.mark.full


def levels(*shape):
    return np.random.RandomState(shape).randint(0, 256, shape, np.uint8)


SPECIAL = np.float32([0, -0.0, 1e-9, 464, 465, np.inf, -np.inf, np.nan])
NODES = [
    Node("Cast", np.append(rand(99) * 40, SPECIAL), to=TensorProto.FLOAT8E4M3FN, saturate=0),
    Node("Transpose", (levels(5, 7) % 16).astype(ml_dtypes.int4)),
    Node("BitCast", rand(99), to=TensorProto.INT32, opset=26),
    Node("DynamicQuantizeLinear", rand(30, 70), outputs=3),
    Node("MatMulInteger", levels(3, 700) | 0xF0, levels(700, 9) | 0xF0),
    Node("ConvInteger", levels(1, 4, 6, 6), levels(5, 4, 3, 3), np.uint8(9), pads=[1, 1, 1, 1]),
    Node(
        "MatMulNBits",
        *(rand(2, 128), levels(80, 4, 16), rand(80, 4)),
        domain=MICROSOFT,
        K=128,
        N=80,
        block_size=32,
    ),
]


@pytest.mark.parametrize("node", NODES, ids=repr)
def test_results_are_the_cpus(node):
    for actual, expected in zip(node.in_gconv("cuda"), node.in_gconv(), strict=True):
        assert_close(actual, expected)
