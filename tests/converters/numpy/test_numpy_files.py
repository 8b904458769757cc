"""NumPy's files as the inputs and outputs of `gconv run`."""

import io
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
from harness import GCONV, gconv
from onnx import helper

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_identity(**arrays):
    """Each input NAME is the output NAME_out."""

    def declare(name, array):
        dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype.newbyteorder("=")
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in arrays],
        "identity",
        [declare(name, array) for name, array in arrays.items()],
        [declare(f"{name}_out", array) for name, array in arrays.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), "model.onnx")


def run(*options, code=0):
    return gconv("run", "model.onnx", *options, code=code).stderr


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["<C", ">C", "<F", ">F"])
def test_every_dtype_in_every_order(save, order):
    numbers = np.random.default_rng(0).integers(100, size=(2, 2, 3, 4))
    arrays = {code: numbers[0].astype(code) for code in CODES}
    arrays |= {code: (numbers[0] + 1j * numbers[1]).astype(code) for code in ("c8", "c16")}
    arrays |= {"a/b ☃": np.array([["", "naïve"], ["☃ 😀", "a\0b"]]), "none": np.ones((3, 0, 2))}
    arrays |= {"scalar": np.array(1.5), "long": np.arange(100_000)}
    write_identity(**arrays)
    save(
        "x.npz",
        **{n: a.astype(a.dtype.newbyteorder(order[0]), order[1]) for n, a in arrays.items()},
    )
    run("--inputs", "x.npz", "--outputs", "y.npz")
    assert zipfile.ZipFile("y.npz").testzip() is None
    with np.load("y.npz") as outputs:
        assert list(outputs) == [f"{name}_out" for name in arrays]
        for name, array in arrays.items():
            np.testing.assert_array_equal(outputs[f"{name}_out"], array, strict=True)
    run("--inputs", "x.npz", "--expect", "y.npz")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [X, X[0], X[0, 0], np.array([b"ab", b""])], ids=np.shape)
def test_one_array_needs_no_name(tmp_path, version, array):
    write_identity(x=array)
    (tmp_path / "x.data").write_bytes(npy(np.asarray(array), version))
    run("--inputs", "x.data", "--outputs", "y.npy", "--expect", "x.data")
    expected = array.astype(str) if array.dtype.kind == "S" else array
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_unnamed_arrays_go_by_position():
    arrays = {f"x{11 - i}": X + i for i in range(12)}
    write_identity(**arrays)
    np.savez("x.npz", *arrays.values())
    np.savez("y.npz", **{f"{name}_out": array for name, array in arrays.items()})
    run("--inputs", "x.npz", "--expect", "y.npz")
    np.savez("y.npz", X + 1)
    run("--inputs", "x.npz", "--expect", "y.npz", code=1)


def test_one_array_is_not_taken_for_one_of_several(tmp_path):
    write_identity(a=X, b=X)
    np.save("x.npy", X)
    np.savez("x.npz", a=X, b=X)
    assert "numpy.savez" in run("--inputs", "x.npy", code=2)
    assert "2 outputs" in run("--inputs", "x.npz", "--outputs", "y.npy", code=2)
    assert not (tmp_path / "y.npy").exists()


def test_a_dtype_that_numpy_lacks_is_not_written():
    text = """<ir_version: 10, opset_import: ["" : 21]>
        g (float[2] x) => (bfloat16[2] y) { y = Cast<to = 16>(x) }"""
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    for name in ("y.npy", "y.npz"):
        assert "NumPy has no bf16" in run("--outputs", name, code=4)


def with_header(text):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + bytes(4)


def deflated(content, claimed_size=None, name="x.npy", method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as file:
        file.writestr(name, content)
        file.getinfo(name).file_size = claimed_size or len(content)
    return buffer.getvalue()


HEADER = "{{'descr': '{}', 'fortran_order': False, 'shape': {}}}"
BAD_FILES = [
    (4, "pickle", npy(np.array([{"x": X}]))),
    (4, "pickle", deflated(npy(np.array([None])))),
    (4, "structured", npy(np.zeros(2, "f4,i4"))),
    (4, '"<M8[s]"', npy(np.zeros(2, "M8[s]"))),
    (4, '"|S0"', with_header(HEADER.format("|S0", (2**50,)))),
    (4, "compressed in a way", deflated(npy(X), method=zipfile.ZIP_BZIP2)),
    (3, "cut short", npy(X)[:-1]),
    (3, "cut short", npy(X)[:20]),
    (3, "should hold 6 elements", npy(X) + npy(X)),
    (3, "should hold", with_header(HEADER.format("<U4294967295", (2**55,)))),
    (3, "too large", with_header(HEADER.format("<f4", (2**40, 2**40)))),
    (3, "negative", with_header(HEADER.format("<f4", (-1, -1)))),
    (3, "header is damaged", with_header(HEADER.format("<f4", (1,) * 65))),
    (3, "header is damaged", with_header("{'descr': '<f4', 'shape': ()}")),
    (3, "no character", npy(np.array("\ud800"))),
    (3, "cannot inflate to", deflated(npy(X), 2**50)),
    (3, "is damaged", deflated(npy(X), len(npy(X)) + 1)),
    (3, "is damaged", deflated(npy(X), len(npy(X)) - 1)),
    (3, "numpy.savez did not write", deflated(b"", name="archive/data.pkl")),
]


@pytest.mark.parametrize(("code", "fragment", "content"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_refused(tmp_path, code, fragment, content):
    write_identity(x=X)
    (tmp_path / "x.bin").write_bytes(content)
    message = run("--inputs", "x.bin", code=code)
    assert fragment in message and "x.bin" in message


def test_no_changed_byte_of_a_deflated_file_gives_other_values(tmp_path):
    write_identity(x=X)
    np.save("y.npy", X)
    content = deflated(npy(X))
    for position in range(len(content)):
        changed = bytearray(content)
        changed[position] ^= 0x10
        (tmp_path / "x.npz").write_bytes(changed)
        result = subprocess.run(
            [GCONV, "run", "model.onnx", "--inputs", "x.npz", "--expect", "y.npy"],
            capture_output=True,
            check=False,
        )
        assert result.returncode in (0, 2, 3, 4), position
