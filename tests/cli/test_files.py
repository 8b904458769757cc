"""Files as they come: what is not a model, and models in odd places."""

import gzip
import io
import itertools
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
import torch
from harness import DIGITS, convert, gconv

MODEL = DIGITS / "model.onnx"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12\n"


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_zip(buffer):
    with zipfile.ZipFile(buffer, "w") as file:
        file.write(MODEL, "model.onnx")


def write_tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as file:
        file.add(MODEL, "model.onnx")


FOREIGN = [
    (b"", "is empty"),
    (POINTER, "git lfs pull"),
    (b"\xef\xbb\xbf\n<!DOCTYPE html><html><pre>def forward(self, x):</pre>", "HTML"),
    (b"<HTML><title>404</title>", "HTML"),
    (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML"),
    (b'{"model_type": "bert"}', "JSON"),
    (b"GGUF\3\0\0\0" + bytes(16), "GGUF"),
    (b"ftrt" + bytes(20), "TensorRT engine"),
    (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite"),
    (written(lambda buffer: np.save(buffer, np.ones(2))), "NumPy"),
    (gzip.compress(b"model"), "gzip"),
    (written(write_zip), "zip file"),
    (written(write_tar), "tar file"),
    (pickle.dumps({"a": 1}), "pickle"),
    (b"plain words", "not a .gmod archive"),
]


@pytest.mark.parametrize(("content", "fragment"), FOREIGN, ids=[row[1] for row in FOREIGN])
def test_a_foreign_file_is_named(content, fragment, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    assert fragment in gconv("inspect", "model.onnx", code=3, cwd=tmp_path).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_named(tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "model.pt")
    assert "TorchScript" in gconv("inspect", tmp_path / "model.pt", code=3).stderr


def test_odd_names_from_another_working_directory(tmp_path):
    folder = tmp_path / "my modèles 模型"
    folder.mkdir()
    shutil.copy(MODEL, folder / "really onnx.gmod")
    chain = ["really onnx.gmod", "é 1.GMOD", "v1.2 'ü\".PY", "-x.Onnx"]
    for source, target in itertools.pairwise(chain):
        gconv("convert", f"./{source}", f"../{folder.name}/{target}", cwd=folder)
    gconv("diff", MODEL, folder / chain[-1], cwd="/")
    index = folder / "ü ü.SafeTensors.Index.JSON"
    gconv("convert", MODEL, index, "--allow-loss")
    gconv("diff", index, convert(index, folder / "ü.SAFETENSORS"))


def test_a_download_cache_is_read_and_left_as_it_is(tmp_path):
    snapshot, blobs = tmp_path / "snapshots" / "main", tmp_path / "blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    model = snapshot / "model.onnx"
    onnx.save(onnx.load(MODEL), model, save_as_external_data=True, location="model.data")
    for number, name in enumerate(["model.onnx", "model.data"]):
        (snapshot / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for folder in (snapshot, blobs):
        folder.chmod(0o555)
    gconv("diff", MODEL, model)
    gconv("run", "model.onnx", cwd=snapshot)
    for folder in (snapshot, blobs):
        folder.chmod(0o755)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before

    (blobs / "1").rename(tmp_path / "elsewhere")
    (blobs / "1").symlink_to(tmp_path / "elsewhere")
    assert "outside the model's folder" in gconv("inspect", model, code=3).stderr
    (blobs / "1").unlink()
    (blobs / "1").write_bytes(POINTER)
    assert "Git LFS pointer" in gconv("inspect", model, code=3).stderr
