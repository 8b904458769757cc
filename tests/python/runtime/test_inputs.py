"""Inputs and models in the forms that people have them in."""

import collections
import io
import zipfile

import harness
import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from package import assert_near, assert_same, gconv, raises
from torch import nn
from torch_cases import make

X = torch.randn(2, 3)


def onnx_bytes(text):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def identity(dtype):
    return gconv.Session(onnx_bytes(f"g ({dtype}[] x) => ({dtype}[] y) {{ y = Identity(x) }}"))


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("float", [[0.1, 2], [True, -np.inf]], np.float32([[0.1, 2], [1, -np.inf]])),
        ("float", 3, np.float32(3)),
        ("float", [np.ones(2), np.zeros(2)], np.float32([[1, 1], [0, 0]])),
        ("float16", (0.1, np.nan), np.float16([0.1, np.nan])),
        ("bfloat16", [0.1], np.array([0.1], ml_dtypes.bfloat16)),
        ("double", [0.1], np.float64([0.1])),
        ("int32", range(3), np.int32([0, 1, 2])),
        ("int64", [2**53 + 1, 2.0], np.int64([2**53 + 1, 2])),
        ("int64", [[]], np.zeros((1, 0), np.int64)),
        ("uint64", [2**64 - 1, 0], np.uint64([2**64 - 1, 0])),
        ("bool", [1, False], np.array([True, False])),
        ("string", ["a", "bc"], np.array(["a", "bc"], object)),
    ],
)
def test_pythons_data_takes_the_inputs_dtype(dtype, given, expected):
    np.testing.assert_array_equal(identity(dtype)(given), expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        ("int64", [1.5]),
        ("int64", np.nan),
        ("int64", [2**63]),
        ("int64", ["1"]),
        ("uint8", [256]),
        ("uint8", -1),
        ("bool", [2]),
        ("float16", [1e6]),
        ("float", [1j]),
        ("float", ["1.5"]),
        ("float", [None]),
        ("float", [[1, 2], [3]]),
        ("float", np.float64(1)),
        ("string", ["a", 1]),
    ],
)
def test_what_the_dtype_would_change_is_refused(dtype, given):
    with raises(2, "input .x."):
        identity(dtype)(given)


@pytest.mark.parametrize(("dtype", "code"), [("float", "f4"), ("int16", "i2"), ("string", "U2")])
def test_either_byte_order(dtype, code):
    expected = np.arange(12).reshape(3, 4).astype(code)
    assert identity(dtype)(expected.astype(f">{code}").T).tolist() == expected.T.tolist()


def test_an_onnx_model_takes_a_dict_and_lists_within_a_sequence():
    text = """g (seq(float[]) parts, float[] shift) => (float[] y) {
        joined = ConcatFromSequence<axis = 0>(parts)
        y = Add(joined, shift)
    }"""
    session = gconv.Session(onnx_bytes(text))
    assert session({"shift": 1, "parts": [[1, 2], [3]]}).tolist() == [2, 3, 4]
    assert session(collections.UserDict(parts=[[1]]), shift=2).tolist() == [3]
    for given, pattern in [
        ({"shift": 1}, "twice"),
        ({0: 1}, "not a name"),
        ({"y": [1]}, "no input"),
    ]:
        with raises(2, pattern):
            session(given, shift=1)


def test_a_pytorch_model_takes_lists_numbers_and_a_dict(path):
    def forward(self, ids, scale):
        return self.table(ids) * scale

    module, ids = make(forward, table=nn.Embedding(5, 3)), torch.tensor([[4, 0], [1, 2]])
    gconv.save(module, path, (ids, torch.tensor(1.0)))
    session, expected = gconv.Session(path), module(ids, 0.5).detach()
    harness.assert_close(session(ids.tolist(), 0.5), expected)
    harness.assert_close(session(ids.numpy().astype(">i8"), np.array(0.5, ">f4")), expected)
    assert_near(session({"scale": 0.5, "ids": ids}), expected)


def test_a_dict_is_the_argument_of_a_model_that_takes_one(path):
    gconv.save(lambda x: x["x"] + 1, path, ({"x": X},))
    assert_near(gconv.Session(path)({"x": X}), X + 1)


def test_a_written_input_is_not_lost(path):
    gconv.save(lambda x: x.add_(1) * 2, path, (X.clone(),))
    session, swapped = gconv.Session(path), X.numpy().astype(">f4")
    session(swapped)
    np.testing.assert_array_equal(swapped, X + 1)
    with raises(2, "writes input 'x'"):
        session(X.tolist())


def test_bytes_and_open_files_stand_for_a_path(path, tmp_path):
    module, buffer = nn.Linear(3, 2), io.BytesIO()
    gconv.save(module, path, (X,))
    gconv.save(module, buffer, (X,))
    data = buffer.getvalue()
    assert data == path.read_bytes()
    with zipfile.ZipFile(tmp_path / "models.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.write(path, "inner/model.gmod")
    with zipfile.ZipFile(tmp_path / "models.zip") as file:
        for source in (data, memoryview(data), io.BytesIO(data), file.open("inner/model.gmod")):
            assert_near(gconv.Session(source)(X), module(X))
    assert_near(gconv.load(data)(X), module(X))
    assert_same(gconv.State(data)["bias"], module.bias.detach())
    assert gconv.inspect(data) == gconv.inspect(path) and gconv.examine(data)["supported"]
    assert gconv.verify(data) == gconv.verify(path) and gconv.diff(data, path) == []
    gconv.convert(data, tmp_path / "again.gmod")
    assert gconv.diff(path, tmp_path / "again.gmod") == []


def test_a_checkpoint_in_memory():
    module, buffer = nn.Linear(3, 2), io.BytesIO()
    torch.save(module.state_dict(), buffer)
    with raises(3, r"<BytesIO> is empty or at its end.*seek\(0\)"):
        gconv.load(buffer, into=nn.Linear(3, 2))
    buffer.seek(0)
    assert_same(gconv.load(buffer, into=nn.Linear(3, 2)).state_dict(), module.state_dict())
    with raises(2, "^<bytes>: `into` is another model"):
        gconv.load(buffer.getvalue(), into=nn.Linear(3, 3))


def test_a_model_in_memory_reads_no_file_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(harness.DIGITS / "model.onnx")
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    with raises(3, "^<bytes>.*weights.bin"):
        gconv.Session((tmp_path / "model.onnx").read_bytes())


def test_anything_else_is_told_what_to_pass(path, tmp_path):
    gconv.save(nn.ReLU(), path, (X,))
    for call, pattern in [
        (lambda: gconv.Session(nn.ReLU()), "a path, a URL, the bytes.*not ReLU"),
        (lambda: gconv.inspect(None), "not NoneType"),
        (lambda: gconv.load(io.StringIO("text")), "opened with 'rb'"),
        (lambda: gconv.save(nn.ReLU(), b"model.gmod", (X,)), "opened with 'wb'"),
        (lambda: gconv.save(nn.ReLU(), io.BytesIO(), (X,), base=path), "needs a path"),
        (lambda: gconv.convert(path, io.BytesIO()), "dst must be a path"),
        (lambda: gconv.convert(path, tmp_path / "b.gmod", base=b""), "base must be a path"),
    ]:
        with raises(2, pattern):
            call()
