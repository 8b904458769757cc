"""A model past protobuf's limit converts without its weights being copied into memory."""

import filecmp
import os
import shutil

import numpy as np
import onnx
import pytest
from harness import assert_close, gconv, run_onnxruntime
from large_models import convert_in_little_memory, write_model

pytestmark = pytest.mark.full


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep these gigabytes.


def test_5_gib_with_a_tensor_over_2_gib(folder):
    model, expected = write_model(folder, 5)
    stored = convert_in_little_memory(model, folder / "model.gmod")
    result = convert_in_little_memory(stored, folder / "out" / "model.onnx")
    stored.unlink()
    assert sorted(path.suffix for path in result.parent.iterdir()) == [".data", ".onnx"]
    assert filecmp.cmp(folder / "weights.bin", next(result.parent.glob("*.data")), shallow=False)
    onnx.checker.check_model(result, full_check=True)
    ids = np.int64([-1, -2, -4096])
    assert_close(run_onnxruntime(result, {"ids": ids})["y"], expected(ids))


def test_compressed_weights_on_a_machine_with_many_cores(folder):
    model = write_model(folder, 1.125)[0]
    env = {**os.environ, "OMP_NUM_THREADS": "128"}
    stored = convert_in_little_memory(model, folder / "model.gmod", "--compress", env=env)
    gconv("diff", model, convert_in_little_memory(stored, folder / "out" / "model.onnx", env=env))
