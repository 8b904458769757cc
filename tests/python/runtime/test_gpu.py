"""Sessions and uploads on the stand-in, each in a new process. tests/gpu has those with torch."""

import json
import shutil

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


class Weightless(nn.Module):
    """Its weights are inputs, as those of a graph from torch.compile are."""

    def forward(self, x, first, second):
        return (x @ first).relu() @ second


def test_inputs_that_stay_are_read_where_they_lie_and_a_change_is_seen(path, on_stand_in):
    examples = torch.ones(32, 64), torch.ones(64, 64), torch.ones(64, 64)
    gconv.save(Weightless(), path, examples, dynamic_shapes=(None,) * 3)
    on_stand_in(
        """
ones = np.ones((64, 64), np.float32)
xs, weights = [gpu.Tensor(ones[:32]) for _ in range(2)], [gpu.Tensor(ones) for _ in range(2)]
for capture in False, True:
    session = gconv.Session(sys.argv[1], device="cuda", capture=capture)
    for call in range(6):
        weights[1].write(ones * call)
        with gpu.counted() as work:
            result = session(xs[call % 2], *weights)
        same(np.asarray(result), 64 * 64 * call)
        assert work["bytes_copied"] <= 2 * ones[:32].nbytes * capture, work
    assert work["graph_launches"] == capture
    assert (gpu.counters()["captures"] > 0) == capture
assert gpu.counters()["handles"] == 1 and gpu.counters()["bytes_in_use"] < 1 << 20
""",
        path,
    )


def test_the_backend_follows_torchs_tf32_flags(on_stand_in):
    on_stand_in(
        """
import torch
from gconv._backend import runner
runner._choose_device = lambda graph: "cuda:0"  # This torch has no CUDA tensors.
beyond_tf32 = 1 + 2**-12
x, weight = torch.full((1, 64, 30, 30), beyond_tf32), torch.ones(64, 64, 3, 3)
run = torch.compile(
    lambda: (x.view(-1, 64) @ weight.view(64, -1), torch.conv2d(x, weight)), backend="gconv"
)
for matmuls, convolutions in (False, True), (False, False), (True, False), (False, True):
    torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = matmuls, convolutions
    product, image = run()
    same(product, 64 * (1 if matmuls else beyond_tf32))
    same(image, 576 * (1 if convolutions else beyond_tf32))
"""
    )


def test_cuda_is_the_current_device(on_stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_STANDIN_DEVICES", "3")
    on_stand_in(
        """
def device_of_a_session():
    gconv.Session(sys.argv[1], device="cuda")(np.ones((1, 1, 8, 8), np.float32))
    return gpu.counters()["last_device"]

assert device_of_a_session() == 0
gpu.call("cuDevicePrimaryCtxRetain", gpu.byref(context := gpu.c_void_p()), 2)
gpu.call("cuCtxPushCurrent_v2", context)
assert device_of_a_session() == 2
import torch
torch.cuda.is_initialized, torch.cuda.current_device = lambda: True, lambda: 1
assert device_of_a_session() == 1
""",
        harness.DIGITS / "model.onnx",
    )


def test_another_thread_may_synchronise_the_device_at_any_time(on_stand_in):
    on_stand_in(
        """
import threading
statuses, done = set(), threading.Event()

def synchronize():
    gpu.call("cuCtxPushCurrent_v2", gpu.context)
    while not done.is_set():
        statuses.add(gpu.driver.cuCtxSynchronize())

(thread := threading.Thread(target=synchronize)).start()
try:
    session = gconv.Session(sys.argv[1], device="cuda")
    for batch in 1, 1, 1, 20, 20, 20:
        session(np.ones((batch, 1, 8, 8), np.float32))
finally:
    done.set()
    thread.join()
assert statuses == {0} and gpu.counters()["captures"] == 0
""",
        harness.DIGITS / "model.onnx",
    )


def test_a_forked_child_is_told_the_remedy(on_stand_in):
    on_stand_in(
        """
import pytest
session, x = gconv.Session(sys.argv[1], device="cuda"), np.ones((1, 1, 8, 8), np.float32)
expected = session(x)
if os.fork() == 0:
    for mistake in lambda: session(x), lambda: gconv.Session(sys.argv[1], device="cuda"):
        with pytest.raises(gconv.Error, match='Start workers with "spawn"'):
            mistake()
    sys.exit()
assert os.wait()[1] == 0
same(session(x)[0], expected[0])
""",
        harness.DIGITS / "model.onnx",
    )


def test_pips_libraries_are_found_and_described(tmp_path, on_stand_in):
    folder = tmp_path / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    shutil.copy(harness.STAND_IN / "libnvrtc.so.13", folder)
    report = json.loads(
        on_stand_in(
            "import json; sys.path.append(sys.argv[1]); print(json.dumps(gconv.devices()))",
            tmp_path,
        )
    )
    found = {each["name"]: each for each in report["components"]}
    assert report["usable"] and report["gpus"][0]["architecture"] == "sm_90"
    assert found["NVRTC"]["path"] == str(folder / "libnvrtc.so.13")
    assert found["cuDNN"]["path"] == str(harness.STAND_IN / "libcudnn.so.9")


def test_a_missing_gpu_is_a_device_error(path):
    gconv.save(nn.Linear(2, 2), path)
    with raises(5, "cannot use cuda:99"):
        gconv.load(path, into=nn.Linear(2, 2), device="cuda:99")
