"""torch.compile(model, backend="gconv"), against eager PyTorch."""

import copy
import warnings

import pytest
import torch
from package import gconv, run_python
from torch import nn
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def sessions(monkeypatch):
    """The sessions that the backend makes."""
    made, make = [], gconv._native.Session
    monkeypatch.setattr(gconv._native, "Session", lambda *a: made.append(make(*a)) or made[-1])
    return made


def on_gconv(function, **settings):
    return torch.compile(function, backend="gconv", **settings)


def check(compiled, function, *inputs, **tolerance):
    """The results and what is left in the inputs are eager's."""
    twins = copy.deepcopy(inputs)
    actual, expected = (compiled(*inputs), inputs), (function(*twins), twins)
    torch.testing.assert_close(actual, expected, **({"rtol": 1e-4, "atol": 1e-5} | tolerance))
    return actual[0]


def small_network():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True)).eval()
    for tensor in (model[1].weight, model[1].bias, model[1].running_mean, model[1].running_var):
        tensor.uniform_(0.5, 1.5)
    return model


def test_the_entry_point_needs_no_import():
    script = """
import sys, torch
assert "gconv" in torch.compiler.list_backends() and "gconv" not in sys.modules
x = torch.arange(4.0)
compiled = torch.compile(lambda x: x.sin() + 1, backend="gconv")
compiled(x)
with torch.profiler.profile() as profile:
    y = compiled(x)
assert "aten::sin" not in [event.name for event in profile.events()]
torch.testing.assert_close(y, x.sin() + 1)
"""
    run_python("-c", script)


def test_changed_weights_are_seen_and_results_last(sessions):
    model, x = small_network(), torch.randn(2, 3, 8, 8)
    compiled = on_gconv(model)
    first = check(compiled, model, x)
    kept = first.clone()
    for change in (
        lambda: None,
        lambda: model[0].weight.data.mul_(-2),
        lambda: model[1].running_mean.numpy().fill(0.25),
        lambda: setattr(model[0], "bias", nn.Parameter(torch.randn(4))),
    ):
        change()
        check(compiled, model, x)
    assert torch.equal(first, kept)
    assert len(sessions) == 1


def test_one_session_serves_every_size_and_number(sessions):
    def function(x, count, scale):
        return x.reshape(x.shape[0] * 2, -1).softmax(-1) * scale + count, x.shape[1] + count

    compiled = on_gconv(function, dynamic=True)
    for rows, columns, count, scale in ((3, 4, 5, 0.5), (5, 8, 7, 1.5), (2, 6, 9, -2.0)):
        check(compiled, function, torch.randn(rows, columns), count, scale)
    assert len(sessions) == 1


def test_a_number_that_export_cannot_keep_open_is_still_followed():
    def function(x, epsilon):
        return nn.functional.layer_norm(x, [4], eps=epsilon)

    compiled = on_gconv(function, dynamic=True)
    for rows, epsilon in ((3, 0.5), (3, 2.0), (5, 0.5)):
        check(compiled, function, torch.randn(rows, 4), epsilon)


def test_graph_breaks_give_a_session_each(sessions):
    def function(x):
        y = x.exp()
        return y * 2 if y.sum() > 4 else y - 1

    compiled = on_gconv(function)
    check(compiled, function, torch.zeros(3))
    check(compiled, function, torch.ones(3))
    assert len(sessions) == 3


def test_inputs_and_buffers_are_written():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(4, 3))
            self.register_buffer("count", torch.zeros(1, dtype=torch.int64))
            torch._dynamo.mark_static_address(self.rows)

        def forward(self, x):
            x[1:].mul_(2)
            self.rows.index_copy_(0, self.count, x[None])
            self.count += 1
            return self.rows.sum(0)

    model, twin = Cache(), Cache()
    compiled = on_gconv(model)
    for _ in range(3):
        check(compiled, twin, torch.randn(3, 2)[:, 0])
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_strides_and_aliases(dynamic):
    def function(x):
        y = x + 1
        return x[1:].t(), y, y[:, 1], (x * 2).t(), x.sum(0).expand(2, -1)

    x = torch.randn(6, 4)[2:, :3]
    actual, expected = on_gconv(function, dynamic=dynamic)(x), function(x)
    torch.testing.assert_close(actual, expected, check_stride=True)
    actual[0].fill_(7)
    actual[2].fill_(8)
    assert x[1:].eq(7).all()
    assert actual[1][:, 1].eq(8).all()


@pytest.mark.parametrize("dynamic", [False, True])
def test_branches_and_checkpoints(dynamic):
    layer = nn.Linear(3, 3)

    def function(x):
        x = checkpoint(torch.sin, x, use_reentrant=False)
        return torch.cond(x.sum() > 0, lambda t: layer(t), lambda t: t / t.shape[0], (x,))

    compiled = on_gconv(function, dynamic=dynamic, fullgraph=True)
    for x in (torch.rand(2, 3), -torch.rand(2, 3)):
        y = x.sin()
        torch.testing.assert_close(compiled(x), layer(y) if y.sum() > 0 else y / 2)


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_torchs_fused_transformer_layers(norm_first, activation):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, activation, 0.1, True, norm_first).eval()
    for parameter in layer.parameters():
        parameter.normal_()

    def function(x, padding, future):
        encoded = layer(x), layer(x, src_key_padding_mask=padding), layer(x, future, padding)
        return encoded, layer.self_attn(x, x, x, attn_mask=future)

    padding, future = torch.arange(5) > torch.tensor([[2], [4]]), torch.ones(5, 5).triu(1).bool()
    check(on_gconv(function), function, torch.randn(2, 5, 8), padding, future, atol=1e-4)


def test_autocast_inside_and_around():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ w
        return y + x, x @ w

    compiled, inputs = on_gconv(function), (torch.randn(4, 4), torch.randn(4, 4))
    assert check(compiled, function, *inputs, atol=0.03)[1].dtype == torch.float32
    with torch.autocast("cpu", torch.float16):
        assert check(compiled, function, *inputs, atol=0.03)[1].dtype == torch.float16


def test_grad_modes_in_the_graph():
    def function(x, w):
        for _ in range(70):
            with torch.no_grad():
                x = x * w
        torch.set_grad_enabled(False)
        return x

    with torch.enable_grad():
        w = torch.full([3], 1.01, requires_grad=True)
        y = on_gconv(function)(torch.ones(3), w)
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(y, w**70)
    with torch.inference_mode():
        check(on_gconv(lambda x: x.add_(1) * 2), lambda x: x.add_(1) * 2, torch.ones(3))


def test_a_refusal_lists_every_reason():
    def function(x):
        return torch.linalg.matrix_exp(x) + torch.special.bessel_j0(x)

    reasons = r"(?s)no training.*(?=.*matrix_exp)(?=.*special_bessel_j0).*fallback"
    with torch.enable_grad(), pytest.raises(RuntimeError, match=reasons) as caught:
        on_gconv(function)(torch.eye(2, requires_grad=True))
    assert caught.value.inner_exception.code == 4
    with pytest.raises(RuntimeError, match='the options "fallback"'):
        on_gconv(function, options={"fall_back": "eager"})(torch.eye(2))
    with pytest.raises(gconv.Error, match="out of range"):
        on_gconv(lambda x, i: x[i])(torch.ones(2), torch.tensor([5]))


def test_random_numbers_are_left_to_pytorch():
    def noisy(x):
        return x + torch.randn_like(x)

    with pytest.raises(RuntimeError, match="needs PyTorch's random numbers"):
        on_gconv(noisy)(torch.ones(3))


def test_a_fallback_takes_only_what_gconv_cannot_run_and_warns_once():
    graphs = []

    def fallback(graph, inputs):
        graphs.append(graph)
        return graph

    def function(x, w):
        y = x.cos()
        torch._dynamo.graph_break()
        y = torch.special.bessel_j0(y)
        torch._dynamo.graph_break()
        return (y * w).sum()

    x, w = torch.randn(3), torch.ones(3, requires_grad=True)
    compiled = on_gconv(function, options={"fallback": fallback})
    with torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiled(x, w)
        compiled(x, w).backward()
    torch.testing.assert_close(w.grad, torch.special.bessel_j0(x.cos()))
    assert len(graphs) == 2
    (warning,) = [str(each.message) for each in caught if "gconv" in str(each.message)]
    assert "special_bessel_j0" in warning


def test_a_write_to_overlapping_inputs_is_not_got_wrong():
    def function(a, b):
        a.add_(1)
        return b * 2

    x = torch.zeros(4)
    compiled = on_gconv(function)
    assert compiled(x[:2], x[2:]).tolist() == [0, 0]
    with pytest.raises(gconv.Error, match="shares memory"):
        compiled(x[:2], x[1:3])
    with pytest.warns(UserWarning, match="shares memory"):
        assert on_gconv(function, options={"fallback": "eager"})(x[:2], x[1:3]).tolist() == [4, 0]
    assert x.tolist() == [2, 2, 0, 0]


def test_the_backend_is_saved_and_loaded(round_trip, sessions):
    model, x = small_network(), torch.randn(2, 3, 8, 8)
    check(round_trip(on_gconv(model, options={"fallback": "eager"}), x), model, x)
    assert sessions
