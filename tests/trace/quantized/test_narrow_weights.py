"""Weights that stay as narrow as they are stored, in each layout, against onnxruntime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import check_session, run_onnxruntime
from onnx_cases import parse, rand
from single_nodes import run_gconv

DEPTH, COLUMNS = 72, 130
LEVELS = ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8


def levels(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.RandomState(shape).randint(limits.min, limits.max + 1, shape).astype(dtype)


def saved(text, weights, folder):
    model = parse(text, weights, opset=21)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", LEVELS)
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("axis=0", ()),
        ("axis=0", (COLUMNS,)),
        ("axis=1", (DEPTH,)),
        ("axis=1, block_size=32", (COLUMNS, 3)),
        ("axis=0, block_size=16", (9, DEPTH)),
    ],
)
def test_a_dequantised_table_is_looked_up_and_multiplied_both_ways(
    attributes, shape, dtype, device, tmp_path
):
    text = f"""g (int64[n] ids) => (float[n,{COLUMNS}] y, float[n,{DEPTH}] z) {{
        w = DequantizeLinear<{attributes}>(levels, scales, zeros)
        x = Gather(w, ids)
        y = Gemm<transB=1>(x, w)
        z = MatMul(y, w) }}"""
    weights = {
        "levels": levels(dtype, COLUMNS, DEPTH),
        "scales": np.asarray(rand(*shape) / 50 + 0.03, np.float32),
        "zeros": np.asarray(levels(dtype, 1, *shape)[0]),
    }
    inputs = [{"ids": np.int64([-1, 0, 17, 129, 64, 5, 5])}, {"ids": np.int64([3])}]
    check_session(saved(text, weights, tmp_path), inputs, tmp_path, device)


@pytest.mark.parametrize("bits", [4, 8])
def test_activations_are_rounded_only_where_the_file_asks(bits, tmp_path):
    inputs, errors = {"x": rand(9, 64)}, {}
    weights = {"levels": levels(np.uint8, COLUMNS, 2, 4 * bits), "scales": rand(COLUMNS, 2)}
    for level in 0, 4:
        text = f"""g (float[9,64] x) => (float[9,{COLUMNS}] y) {{
            y = com.microsoft.MatMulNBits<K=64, N={COLUMNS}, bits={bits}, block_size=32,
                accuracy_level={level}>(x, levels, scales) }}"""
        path = saved(text, weights, tmp_path)
        errors[level] = run_gconv(path, inputs)[0], run_onnxruntime(path, inputs)["y"]
    exact = errors[0][1]
    plain, rounded = (np.linalg.norm(errors[x][0] - exact) / np.linalg.norm(exact) for x in (0, 4))
    # Each input is off by up to half of a 127th of its block's largest.
    assert plain < 1e-6 < rounded < 1 / 254 * 1.2


ROWS, WIDTH = 16400, 128
TIED = {
    "by_rows": (lambda: {"w": rand(ROWS, WIDTH)}, "x = Gather(w, ids) y = Gemm<transB=1>(x, w)"),
    "by_columns": (
        lambda: {"w": rand(WIDTH, ROWS)},
        "t = Transpose(w) x = Gather(t, ids) y = MatMul(x, w)",
    ),
    "half": (
        lambda: {"w": rand(ROWS, WIDTH).astype(ml_dtypes.bfloat16)},
        "r = Gather(w, ids) x = Cast<to=1>(r) f = Cast<to=1>(w) y = Gemm<transB=1>(x, f)",
    ),
    "blocks": (
        lambda: {
            "w": levels(np.uint8, ROWS, 16, 16),
            "s": rand(ROWS, 16),
            "flat": np.int64([ROWS, -1]),
        },
        f"""t = Reshape(w, flat)
        x = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>(t, ids, s)
        y = com.microsoft.MatMulNBits<K=512, N={ROWS}, bits=4, block_size=32>(x, w, s)""",
    ),
}


@pytest.mark.parametrize("name", TIED)
def test_a_tied_embedding_is_read_from_the_matmuls_copy(name, tmp_path):
    weights, body = TIED[name]
    path = saved(f"g (int64[n] ids) => (float[n,{ROWS}] y) {{ {body} }}", weights(), tmp_path)
    inputs = [
        {"ids": np.int64(ids)} for ids in ([0, ROWS - 1], [ROWS - 1, 77], [8191], [64, 16385])
    ]
    assert check_session(path, inputs, tmp_path) == 2
