"""Sessions and uploads on the stand-in, each in a new process. tests/gpu has those with torch."""

import harness
import pytest
import torch
from package import gconv, raises, run_python
from torch import nn

PRELUDE = """
import os, sys, foreign_gpu as gpu, gconv, numpy as np
from numpy.testing import assert_array_equal as same
"""


@pytest.fixture
def on_stand_in(monkeypatch):
    for name, value in harness.on_device("cuda").items():
        monkeypatch.setenv(name, value)
    return lambda code, *arguments: run_python("-c", PRELUDE + code, *arguments)


class Delay(nn.Module):
    """Its results and its buffer all start as other names for something."""

    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(4))

    def forward(self, x):
        change = x - self.last
        self.last.copy_(x)
        return change, change.clone(), x.clone(), x[:0]


def test_tensors_pass_by_dlpack_and_results_are_the_callers(path, on_stand_in):
    gconv.save(Delay(), path, (torch.ones(4),), dynamic_shapes=(None,))
    on_stand_in(
        """
values = np.arange(4, dtype=np.float32)
for kind, options in [(gpu.Tensor, {"max_version": (1, 0)}), (gpu.OldTensor, {})]:
    session, x = gconv.Session(sys.argv[1], device="cuda"), kind(values)
    first = session(x)
    x.write(values * 5)
    second = session(x)
    third = session(first[2])
    del session
    addresses = [gpu.address_of(result, **options) for result in first[:3]]
    assert len({x.address.value, *addresses}) == 4
    for address in addresses:
        same(gpu.read(address, values), values)
    same(np.asarray(second[0]), values * 4)
    same(np.asarray(third[0]), values * -4)
    assert np.asarray(first[3]).shape == (0,)
""",
        path,
    )


@pytest.mark.parametrize("compress", [False, True])
def test_weights_stream_into_another_librarys_memory(compress, path, on_stand_in):
    module = nn.Linear(1000, 700)
    gconv.save(module, path, compress=compress)
    path.with_suffix(".raw").write_bytes(module.weight.detach().numpy().tobytes())
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.with_suffix(".bad").write_bytes(damaged)
    on_stand_in(
        """
def upload(path, replacement=None):
    storage = max(gconv._native.Module.load(path).record().state.storages, key=lambda s: s.size)
    if replacement:
        os.replace(replacement, path)
    target = gpu.Tensor(np.zeros(storage.size, np.uint8))
    gpu.read(target.address.value, target.array)
    gconv._native.upload(0, [(storage, target.address.value)])
    return gpu.read(target.address.value, target.array)

try:
    upload(sys.argv[3])
    sys.exit("the damage was missed")
except gconv.Error as error:
    assert error.code == 3 and 'damaged in tensor "weight"' in str(error), error
same(upload(sys.argv[1]), np.fromfile(sys.argv[2], np.uint8))
same(upload(sys.argv[1], replacement=sys.argv[3]), np.fromfile(sys.argv[2], np.uint8))
""",
        *(path.with_suffix(suffix) for suffix in (".gmod", ".raw", ".bad")),
    )


def test_pips_libraries_are_searched(tmp_path, monkeypatch):
    (tmp_path / "nvidia").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    folders = []
    monkeypatch.setattr(gconv._native, "search_for_libraries_in", folders.append)
    gconv._runtime.gpu.find_libraries.cache_clear()
    with raises(5, "driver|built without"):
        gconv.Session(harness.DIGITS / "model.onnx", device="cuda:99")
    assert folders[:2] == [f"{tmp_path}/nvidia/cu13/lib", f"{tmp_path}/nvidia/cudnn/lib"]


def test_a_missing_gpu_is_a_device_error(path):
    gconv.save(nn.Linear(2, 2), path)
    with raises(5, "cannot use cuda:99"):
        gconv.load(path, into=nn.Linear(2, 2), device="cuda:99")
