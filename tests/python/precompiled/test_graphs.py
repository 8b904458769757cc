"""Each kind of graph gives eager PyTorch's results as stored code."""

import copy

import pytest
import torch
from package import gconv, raises
from stored_code import assert_close, falls_back, precompiled, runs_stored_code
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_cases import make

X = torch.randn(3, 4)

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*does not keep")]


@torch.library.custom_op("stored_code::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.sin())
    backward = staticmethod(lambda context, gradient: -gradient)


def in_regions(self, x):
    with torch.no_grad():
        scale = x.abs().amax()
    with torch.autocast("cpu"):
        y = x @ torch.eye(4)
    return Reversed.apply(checkpoint(self.layer, y.float() / scale, use_reentrant=False))


FORWARDS = {
    "custom operator": lambda self, x: twice(self.layer(x)) + 1,
    "cond": lambda self, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.layer(x),)),
    "sizes from data": lambda self, x: self.layer(x)[x[:, 0] > 0] * 2,
    "regions": in_regions,
    "a tree with numbers": lambda self, x: {"y": self.layer(x), "n": x.size(0) + 1, "x": x},
}


@pytest.mark.parametrize("name", FORWARDS)
def test_a_graph(name, path):
    module = make(FORWARDS[name], layer=nn.Linear(4, 4))
    loaded = precompiled(torch.compile(module), path, X)
    for x in (X, -X, X[:1], torch.randn(4, 9).t()):
        with runs_stored_code():
            assert_close(loaded(x), module(x))


def test_a_function_with_an_integer(path):
    def function(x, count):
        return x[:count].sum(0) * count

    shapes = {0: torch.export.Dim.AUTO}, torch.export.Dim.DYNAMIC
    loaded = precompiled(torch.compile(function), path, X, 2, dynamic_shapes=shapes)
    for count in (2, 3):
        with runs_stored_code():
            assert_close(loaded(x := torch.randn(5, 4), count), function(x, count))


def test_writes_reach_buffers_and_arguments(path):
    def forward(self, x, y):
        self.total += x.sum(0)
        return y.mul_(2)[0], x + self.total

    module = make(forward)
    module.register_buffer("total", torch.randn(4))
    loaded = precompiled(torch.compile(module), path, X, X.clone())

    def outcome(each, make_arguments):
        x, y = make_arguments(X.clone())
        first, second = each(x, y)
        return first.add_(1), second, x, y, each.total, y._version > 0

    with runs_stored_code(2):
        for _ in range(2):
            assert_close(*(outcome(each, lambda x: (x, -x)) for each in (loaded, module)))
    for reason, make_arguments in {
        "another layout": lambda x: (x, x.t().contiguous().t()),
        "shares its memory": lambda x: (x, x),
    }.items():
        with falls_back(reason), torch.no_grad():
            assert_close(*(outcome(each, make_arguments) for each in (loaded, module)))


def test_a_result_that_is_a_view_stays_one(path):
    loaded = precompiled(torch.compile(lambda x: (x[0], x + 1)), path, X)
    x = X.clone()
    with runs_stored_code():
        loaded(x)[0].zero_()
    assert not x[0].any()
    x = torch.ones(4, 3).t()
    with falls_back("another layout"), torch.no_grad():
        loaded(x)[0].zero_()
    assert not x[0].any()


def test_a_single_channel_in_either_layout(path):
    module = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten())
    module(x := torch.randn(2, 1, 6, 6))
    loaded = precompiled(torch.compile(module, mode="reduce-overhead"), path, x).eval()
    odd = torch.randn(1, 5, 7, 1).permute(0, 3, 1, 2)
    for each in (x, odd, torch.randn(20, 1, 5, 5)):
        with runs_stored_code():
            assert_close(loaded(each), module.eval()(each))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, rows):
        return self.last(self.first(x).tanh()).view(rows, 4) / rows


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block(), Block()])

    def forward(self, x):
        for block in self.blocks:
            x = block(x.cos(), x.size(0))
        return x

    def encode(self, x, doubled=False):
        return self.blocks[0](x * 2 if doubled else x, x.size(0))


def test_only_the_compiled_parts_and_each_method(path):
    module, compiled = (original := Stack()), copy.deepcopy(original)
    for block in compiled.blocks[:2]:
        block.compile()
    methods = {"encode": [gconv.Example((X,)), gconv.Example((X, True))]}
    loaded = precompiled(compiled, path, X, methods=methods)
    assert path.read_bytes().count(b"\x7fELF") <= 3, "a variant's blocks share their library"
    for x in (X, X[:1]):
        with runs_stored_code(2):
            assert_close(loaded(x), module(x))
        with runs_stored_code(2):
            for doubled in (False, True):
                assert_close(loaded.encode(x, doubled), module.encode(x, doubled))


def test_a_disabled_part_stays_out(path):
    module, compiled = (original := Stack()), copy.deepcopy(original)
    compiled.blocks[1] = torch.compiler.disable(compiled.blocks[1])
    loaded = precompiled(torch.compile(compiled), path, X)
    with runs_stored_code(2):
        assert_close(loaded(X[:2]), module(X[:2]))


def test_a_model_that_was_saved_under_autocast(path):
    module = nn.Linear(4, 4)
    with torch.autocast("cpu"):
        loaded = precompiled(torch.compile(module), path, X)
        with runs_stored_code():
            torch.testing.assert_close(loaded(X), module(X), rtol=0.02, atol=0.02)


def test_a_recurrent_layer_is_right_at_other_lengths(path):
    module = nn.GRU(4, 4, batch_first=True).eval()
    loaded = precompiled(torch.compile(module), path, x := torch.randn(2, 3, 4))
    with runs_stored_code():
        assert_close(loaded(x), module(x))
    with falls_back("outside its guards"), torch.no_grad():
        assert_close(loaded(x[:, :2]), module(x[:, :2]))


def test_sizes_that_inductor_cannot_keep_dynamic_are_fixed(path, monkeypatch):
    from torch._inductor import aot_compile

    def batch_only(graph, *args, **kwargs):
        (x,) = (each.meta["val"] for each in graph.graph.find_nodes(op="placeholder"))
        assert isinstance(x.size(1), int)
        return aot_compile(graph, *args, **kwargs)

    monkeypatch.setattr("torch._inductor.aot_compile", batch_only)
    loaded = precompiled(torch.compile(lambda x: x[:2].sum(0)), path, X)
    for x in (X[:1], torch.randn(9, 4)):
        with runs_stored_code():
            assert_close(loaded(x), x[:2].sum(0))
    with falls_back("outside its guards"), torch.no_grad():
        assert_close(loaded(X[:, :3]), X[:2, :3].sum(0))


def test_a_graph_that_inductor_cannot_build(path):
    with raises(4, "Inductor cannot build the model.*as other numbers"):
        precompiled(torch.compile(lambda x: x.view(torch.int32)), path, X)
    assert not path.exists()
