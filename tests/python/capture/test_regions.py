"""Autocast, grad modes, control flow and other structure in a graph."""

import pytest
import torch
from package import assert_same, gconv, raises
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch_cases import CASES, make

X = torch.randn(2, 3)


def operators(path):
    function = gconv._native.Module.load(path).record().functions[0]
    return [str(node.op) for graph in function.graphs for node in graph.nodes]


def loop(self, x):
    def body(count, value):
        return count + 1, self.fc(value).tanh()

    start = torch.zeros((), dtype=torch.long), x
    return torch._higher_order_ops.while_loop(lambda count, _: count < 3, body, start)[1]


@pytest.mark.parametrize(
    "name",
    ["autocast_and_no_grad", "cond_captures_parameters", "dataclass_input", "namedtuple_output"],
)
def test_a_loaded_module_compiles_as_one_graph(name, round_trip):
    module, args, _ = CASES[name]()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(round_trip(module, *args), backend=backend, fullgraph=True)
    assert_same(compiled(*args), module(*args))
    assert len(graphs) == 1


def test_an_autocast_around_save_becomes_a_region(round_trip):
    module = make(lambda self, x: (self.fc(x), self.fc(x).float() + x), fc=nn.Linear(3, 3))
    with torch.autocast("cpu", torch.bfloat16):
        loaded, expected = round_trip(module, X), module(X)
    assert expected[0].dtype == torch.bfloat16
    assert_same(loaded(X), expected)


def test_a_loaded_module_runs_under_the_callers_autocast(round_trip):
    module = make(lambda self, x: (self.fc(x), self.fc(x).float()), fc=nn.Linear(3, 3))
    loaded = round_trip(module, X)
    with torch.autocast("cpu", torch.bfloat16):
        assert_same(loaded(X), module(X))


def test_a_region_of_autocast_can_go_to_the_meta_device(round_trip):
    module, (x,), _ = CASES["autocast_and_no_grad"]()
    assert all(result.is_meta for result in round_trip(module, x).to("meta")(x.to("meta")))


def test_an_empty_autocast_is_kept(round_trip, path):
    def function():
        with torch.autocast("cpu"):
            pass

    assert round_trip(function, example_kwargs={})() is None
    assert operators(path) == ["torch.autocast"]


def test_grad_modes_hold_whatever_the_callers_mode(round_trip):
    def forward(self, x):
        with torch.no_grad():
            off = self.fc(x)
            with torch.enable_grad():
                on = self.fc(x)
        with torch.set_grad_enabled(False):
            also_off = self.fc(x)
        return off, on, also_off, self.fc(x)

    module = make(forward, fc=nn.Linear(3, 3))
    with torch.no_grad():
        loaded = round_trip(module, X)
        assert_same(loaded(X), module(X))
    assert_same(loaded(X), module(X))


def test_cond_takes_either_branch(round_trip):
    module, (x,), _ = CASES["cond_captures_parameters"]()
    assert_same(round_trip(module, x)(-x), module.right(-x).tanh())


def test_while_loop(round_trip):
    module = make(loop, fc=nn.Linear(3, 3).requires_grad_(False))
    expected = module.fc(module.fc(module.fc(X).tanh()).tanh()).tanh()
    loaded = round_trip(module, X)
    assert_same(loaded(X), expected)
    assert_same(torch.compile(loaded, backend="eager", fullgraph=True)(X), expected)


def test_while_loop_carries_a_python_number(round_trip):
    def step(count, value):
        return count + 1, value * 2

    def function(x):
        return torch._higher_order_ops.while_loop(lambda count, _: count < 3, step, (0, x))[1]

    assert_same(round_trip(function, X)(X), X * 8)


def test_inner_compiles_and_compile_regions_dissolve(round_trip, path):
    inner = torch.compile(lambda x: x.sin(), backend="eager")
    region = torch.compiler.nested_compile_region(lambda x: x.cos())
    loaded = round_trip(make(lambda self, x: region(inner(x))), X)
    assert operators(path) == ["aten.sin", "aten.cos"]
    assert_same(loaded(X), X.sin().cos())


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention(round_trip):
    def forward(self, x):
        mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 8, 8, device="cpu")
        return flex_attention(x, x, x, lambda score, b, h, q, k: score + self.slope[h] * k, mask)

    module, x = make(forward, slope=nn.Buffer(torch.rand(2))), torch.randn(1, 2, 8, 16)
    torch.testing.assert_close(round_trip(module, x)(x), module(x))


def test_another_higher_order_operator_is_refused_when_saving(path):
    with raises(4, r"higher_order.map_impl"):
        gconv.save(lambda x: torch._higher_order_ops.map(lambda row: row.sin(), x), path, (X,))
