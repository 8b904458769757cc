"""State that a session keeps: KV caches that grow, and buffers that are written in place."""

import copy
import pickle

import decoders
import harness
import numpy as np
import onnx
import pytest
import torch
from decoders import CARRY, EXACT, IN_PLACE, Conversation
from harness import assert_close
from onnx_cases import parse, rand
from package import counted_work, gconv, raises, run_python
from torch import nn


@pytest.fixture
def start(tmp_path):
    def start(name="ranges", batch=1):
        path = decoders.write((IN_PLACE | EXACT)[name], tmp_path / "decoder.onnx")
        return Conversation(path, gconv.Session(path, carry=CARRY), batch)

    return start


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", IN_PLACE)
def test_a_steady_token_plans_nothing_and_copies_no_cache(start, name, batch):
    talk = start(name, batch)
    talk.say(1, 1, 1, 1)
    with counted_work() as work:
        talk.say(*[1] * 8)
    assert work == {"plans": 0, "copies": 0}


@pytest.mark.parametrize("name", IN_PLACE)
def test_the_cache_grows_past_its_capacity_and_takes_later_prompts(start, name):
    talk = start(name)
    talk.say(250, 1, 1)
    with counted_work() as work:
        talk.say(*[1] * 8)
    assert work == {"plans": 1, "copies": 2}
    talk.say(7, 1, 1, 4, 4, 4, 1)


@pytest.mark.parametrize("name", EXACT)
def test_a_graph_that_padding_would_change_runs_at_its_true_length(start, name):
    start(name, 2).say(3, 1, 1, 1, 2, 2, 2)


def test_chunks_of_one_size_share_a_plan(start):
    talk = start()
    talk.say(4, 4, 4)
    with counted_work() as work:
        talk.say(4, 4, 4)
    assert work == {"plans": 0, "copies": 0}


def test_a_table_is_used_to_its_end_and_no_further(start):
    talk = start("sliced_table")
    talk.say(decoders.TABLE - 2, 1, 1)
    with raises(2, "broadcast"):
        talk.session(talk.inputs(1))


def test_reset_starts_again_with_another_batch(start):
    talk = start()
    talk.say(5, 1, 1)
    talk.session.reset()
    Conversation(talk.path, talk.session, 2).say(3, 1, 1)


@pytest.mark.parametrize("name", ["ranges", "group_query"])
def test_a_failed_call_leaves_the_cache_whole(start, name):
    talk = start(name)
    talk.say(5, 1)
    with raises(2, "index 99"):
        talk.session(talk.inputs(1) | {"ids": [[99]]})
    with pytest.raises(gconv.Error):
        talk.session(talk.inputs(1) | {"mask": np.ones((1, 3), np.int64)})
    talk.say(1, 1)


@pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_a_cache_of_its_own(start, clone):
    talk = start()
    talk.say(5, 1, 1)
    other = copy.copy(talk)
    other.session = clone(talk.session)
    talk.say(2, 1)
    other.say(1, 1)


def test_wrong_names_are_refused(start):
    talk = start()
    for carry, message in [
        ({"past_k": "present_k"}, "has no output .past_k"),
        ({"present_k": "key"}, "has no input .key"),
        ({"present_k": "past_k", "present_v": "past_k"}, "two outputs"),
        ({"present_k": "ids"}, "cannot carry"),
        (["present_k"], "must map"),
    ]:
        with raises(2, message):
            gconv.Session(talk.path, carry=carry)
    with raises(2, "carried by the session"):
        talk.session(talk.inputs(1) | talk.past)


def test_state_that_does_not_grow_starts_as_zeros(tmp_path):
    text = """g (float[n,3] x, float[1,n,3] h) => (float[1,n,3] y, float[1,n,3] next) {
        next = Add(h, x) y = Neg(next) }"""
    onnx.save(parse(text), tmp_path / "sum.onnx")
    session, x = gconv.Session(tmp_path / "sum.onnx", carry={"next": "h"}), rand(2, 3)
    for calls in 1, 2, 3:
        assert_close(session(x), -calls * x[None])


def test_a_static_onnx_cache_is_written_in_place(tmp_path):
    text = """g (float[1,2,1,4] new, int64[1] at, float[1,2,6,4] past) =>
        (float[1,2,1,4] y, float[1,2,6,4] present) {
        present = TensorScatter(past, new, at)
        y = ReduceSum(present, axes) }"""
    onnx.save(parse(text, {"axes": np.int64([2])}, opset=24), tmp_path / "cache.onnx")
    session, x = gconv.Session(tmp_path / "cache.onnx", carry={"present": "past"}), rand(1, 2, 1, 4)
    for at in range(6):
        assert_close(session(x, [at]), (at + 1) * x)
    with raises(2, "index 6"):
        session(x, [6])
    assert_close(session(x, [5]), 6 * x)


class Static(nn.Module):
    """A failure in `table` comes after the cache has been written."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 8)
        self.register_buffer("keys", torch.zeros(2, 3, 16, 8))
        self.register_buffer("values", torch.zeros(2, 3, 16, 8))

    def forward(self, x, at, kind):
        self.keys.index_copy_(2, at, x)
        self.values[:, :, at] = x.sin()
        mask = torch.arange(16) <= at[:, None]
        y = nn.functional.scaled_dot_product_attention(x, self.keys, self.values, mask)
        return y + self.table(kind), self.keys


def arguments(at, kind=0):
    return torch.randn(2, 3, 1, 8), torch.tensor([at]), torch.tensor(kind)


@pytest.fixture
def static(path):
    model = Static().requires_grad_(False)
    gconv.save(copy.deepcopy(model), path, arguments(0), dynamic_shapes=(None,) * 3)
    return model, gconv.Session(path)


def test_buffers_are_written_in_place_and_results_stay(path, static, tmp_path):
    model, session = static
    calls = [arguments(at) for at in range(5)]
    results = [session(*each) for each in calls]
    for result, each in zip(results, calls, strict=True):
        torch.testing.assert_close(result, model(*each))
    listing = harness.gconv("run", path, "--repeat", 1, "--print-ir")
    text = listing.stdout + listing.stderr
    assert (text.count(" to state "), text.count("has_lengths")) == (2, 2)


def test_a_call_that_fails_after_a_write_is_undone(static):
    model, session = static
    for at in range(3):
        call = arguments(at)
        torch.testing.assert_close(session(*call), model(*call))
        for wrong in arguments(16), arguments(0, kind=7):
            with raises(2, "index (16|7)"):
                session(*wrong)
    session.reset()
    assert not session(*arguments(0))[1][:, :, 1:].any()


class Appending(nn.Module):
    def forward(self, x, past):
        present = torch.cat([past, x], 1)
        return (x @ present.mT).softmax(-1) @ present, present


def test_a_pytorch_model_carries_its_own_arguments(path):
    gconv.save(Appending(), path, (torch.ones(2, 3, 4), torch.ones(2, 5, 4)))
    session, past = gconv.Session(path, carry={"output_1": "past"}), torch.ones(2, 0, 4)
    for count in 3, 1, 1, 1, 2:
        x = torch.randn(2, count, 4)
        expected, past = Appending()(x, past)
        torch.testing.assert_close(session(x), expected)


def test_the_gpu_keeps_the_same_state(path, static, tmp_path, monkeypatch):
    for name, value in harness.on_device("cuda").items():
        monkeypatch.setenv(name, value)
    code = """
import sys, decoders, numpy as np, pytest
from package import counted_work, gconv
for name in "ranges", "group_query":
    path = decoders.write(decoders.IN_PLACE[name], sys.argv[2])
    talk = decoders.Conversation(path, gconv.Session(path, device="cuda", carry=decoders.CARRY), 2)
    talk.say(251, 1, 1)
    with pytest.raises(gconv.Error, match="index 99"):
        talk.session(talk.inputs(1) | {"ids": [[99], [0]]})
    talk.say(1, 1, 1, 1, 1)
    with counted_work() as work:
        talk.say(1, 1, 1)
    assert work == {"plans": 0, "copies": 0}
gpu, cpu = gconv.Session(sys.argv[1], device="cuda"), gconv.Session(sys.argv[1])
x = np.random.rand(6, 2, 3, 1, 8).astype(np.float32)
for at in range(6):
    for actual, expected in zip(gpu(x[at], [at], 0), cpu(x[at], [at], 0)):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    if at > 0:
        with pytest.raises(gconv.Error, match="index 16"):
            gpu(x[0] + 1, [16], 0)
for message in "index 7", "Reset the session":
    with pytest.raises(gconv.Error, match=message):
        gpu(x[0], [0], 7)
gpu.reset()
assert not gpu(x[0], [0], 0)[1][:, :, 1:].any()
"""
    run_python("-c", code, path, tmp_path / "decoder.onnx")
