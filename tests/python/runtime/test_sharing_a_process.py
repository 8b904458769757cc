"""Sessions beside forks, other processes and signals."""

import concurrent.futures
import copy
import multiprocessing
import os
import pickle
import signal
import threading

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from package import assert_near, gconv, raises, run_python
from torch import nn
from torch_cases import make

SIZE = 512
X = np.random.default_rng(0).random((64, SIZE), np.float32)
HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
# It adds x up as many times as it is told.
LOOP = """g (int64 passes, float[2] x) => (float[2] y) {
    y = Loop(passes, "", x) <body = b (int64 i, bool go, float[2] sum) => (bool on, float[2] more) {
        on = Identity(go)
        more = Add(sum, x)
    }>
}"""
# One step, whose operands take no memory.
LONG_MATMUL = """g (float[1, 1] x, int64[2] left, int64[2] right) => (float[?, ?] y) {
    a = Expand(x, left)
    b = Expand(x, right)
    y = MatMul(a, b)
}"""

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def write_matmul(path, seed=1):
    weight = np.random.default_rng(seed).random((SIZE, SIZE), np.float32)
    text = f"g (float[N, {SIZE}] x) => (float[N, {SIZE}] y) {{ y = MatMul(x, w) }}"
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)
    return X @ weight


def session_of(text, **options):
    return gconv.Session(onnx.parser.parse_model(HEADER + text).SerializeToString(), **options)


def save_counter(path):
    def forward(self, x):
        self.total.add_(x)
        return self.total * self.scale

    module = make(forward, total=nn.Buffer(torch.zeros(3)), scale=nn.Buffer(torch.rand(3)))
    gconv.save(module, path, (torch.ones(3),))
    return module


def passes_in_a_forked_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode == 0


def test_a_forked_child_runs_old_sessions_and_new(tmp_path):
    expected = write_matmul(tmp_path / "model.onnx")
    session = gconv.Session(tmp_path / "model.onnx", threads=2)

    def check():
        for each in (session, gconv.Session(tmp_path / "model.onnx", threads=3)):
            np.testing.assert_allclose(each(X), expected, rtol=1e-4)

    check()
    assert passes_in_a_forked_child(check)
    check()


def test_no_openmp_runtime_is_loaded(tmp_path):
    """Starting GNU's would make even torch hang in a forked child."""
    maps = run_python("-c", "import gconv; print(open('/proc/self/maps').read())")
    assert "_native" in maps and "libgomp" not in maps and "libomp" not in maps


def test_a_fork_while_another_thread_is_calling(tmp_path):
    expected = write_matmul(tmp_path / "model.onnx")
    session, done = gconv.Session(tmp_path / "model.onnx", threads=2), threading.Event()

    def call_with_ever_new_plans():
        rows = 1
        while not done.is_set():
            session(X[: (rows := rows % len(X) + 1)])

    with concurrent.futures.ThreadPoolExecutor() as pool:
        calling = pool.submit(call_with_ever_new_plans)
        try:
            for _ in range(5):
                assert passes_in_a_forked_child(
                    lambda: np.testing.assert_allclose(session(X), expected, rtol=1e-4)
                )
        finally:
            done.set()
        calling.result()


def test_a_spawned_worker_gets_the_model_that_the_session_has(tmp_path):
    expected = write_matmul(tmp_path / "model.onnx")
    session = gconv.Session(tmp_path / "model.onnx")
    write_matmul(tmp_path / "other.onnx", seed=2)
    (tmp_path / "other.onnx").replace(tmp_path / "model.onnx")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_allclose(pool.apply(session, (X,)), expected, rtol=1e-4)


DUPLICATES = [copy.copy, copy.deepcopy, lambda session: pickle.loads(pickle.dumps(session))]


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_a_copy_has_the_buffers_so_far_and_then_its_own(path, duplicate):
    module, x = save_counter(path), torch.rand(3)
    session = gconv.Session(path)
    path.unlink()
    unused = duplicate(session)
    first = module(x)
    assert_near(session(x), first)
    twin, twins_module = duplicate(duplicate(session)), copy.deepcopy(module)
    for _ in range(2):
        assert_near(twin(2 * x), twins_module(2 * x))
        assert_near(session(x), module(x))
    assert_near(unused(x), first)


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_a_copy_is_never_the_model_that_overwrote_the_file(tmp_path, duplicate):
    expected = write_matmul(tmp_path / "model.onnx")
    session = gconv.Session(tmp_path / "model.onnx")
    write_matmul(tmp_path / "model.onnx", seed=2)
    try:
        np.testing.assert_allclose(duplicate(session)(X), expected, rtol=1e-4)
    except gconv.Error as error:
        assert error.code == 3 and "model.onnx" in str(error)


def test_a_pickle_of_readable_code_or_of_a_difference(path, tmp_path):
    module, x = nn.Linear(3, 2), torch.rand(4, 3)
    gconv.save(nn.Linear(3, 2), tmp_path / "base.gmod", (x,))
    gconv.save(module, path, (x,), base=tmp_path / "base.gmod")
    gconv.convert(path, tmp_path / "model.py")
    for source in (path, tmp_path / "model.py"):
        assert_near(pickle.loads(pickle.dumps(gconv.Session(source)))(x), module(x))


@pytest.fixture
def soon():
    """Has a handler run for a signal that comes during the next long call."""
    previous = signal.getsignal(signal.SIGINT)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))

    def arm(handler=signal.default_int_handler):
        signal.signal(signal.SIGINT, handler)
        timer.start()

    yield arm
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_an_endless_loop(soon):
    session = session_of(LOOP)
    soon()
    with pytest.raises(KeyboardInterrupt):
        session(2**62, [1, 2])
    assert session(2, [1, 2]).tolist() == [3, 6]


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_one_long_step(soon, threads):
    """The refusal shows that the handler ran during the call, and not after it."""
    session, nested = session_of(LONG_MATMUL, threads=threads), []

    def handler(*_):
        with raises(4, "signal handler cannot use a session"):
            session([[1]], [1, 1], [1, 1])
        nested.append(True)
        raise KeyboardInterrupt

    soon(handler)
    with pytest.raises(KeyboardInterrupt):
        session([[1]], [12000, 4000], [4000, 12000])
    assert nested and session([[2]], [1, 3], [3, 2]).tolist() == [[12, 12]]


def test_a_handler_that_returns_lets_the_call_finish(soon):
    session, handled = session_of(LOOP), []
    soon(lambda *_: handled.append(True))
    while not handled:
        assert session(100_000, [1, 2]).tolist() == [100_001, 200_002]
