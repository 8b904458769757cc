"""Whatever a trace assumed holds in each call, or the call raises."""

import copy
import functools
import itertools
import math

import numpy as np
import pytest
import torch
from package import assert_near, assert_same, gconv, raises
from torch import nn
from torch.nn import functional
from torch_cases import make

X = torch.randn(4, 3)
IMAGE = torch.randn(2, 3, 6, 6)
CHANNELS_LAST = IMAGE.contiguous(memory_format=torch.channels_last)

both_runners = pytest.mark.parametrize("runner", [gconv.load, gconv.Session])


def operators(path):
    return set(gconv.inspect(path)["operators"])


# Constants


@both_runners
@pytest.mark.parametrize(
    "constant",
    [
        lambda rows: torch.tensor([1.0, 2.0, 3.0 if rows == 1 else 4.0]),
        lambda rows: torch.from_numpy(np.full(3, 0.0 if rows == 1 else -0.0, "f4")),
        lambda rows: torch.tensor(2, dtype=torch.float64 if rows == 1 else torch.float32),
    ],
    ids=["element", "sign of zero", "dtype"],
)
def test_a_constant_that_a_size_chooses_gets_a_variant(runner, constant, path):
    def function(x):
        return x / constant(x.shape[0])

    gconv.save(function, path, (X,))
    for x in (X[:3], X[:1]):
        assert_near(runner(path)(x), function(x))


def test_a_constant_that_the_mode_chooses_follows_the_mode(round_trip):
    module = make(lambda self, x: x * torch.tensor(0.5 if self.training else 1.0))
    loaded = round_trip(module, X)
    for training in (True, False):
        assert_same(loaded.train(training)(X), module.train(training)(X))


# Dtypes


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1).masked_fill(x > 0, torch.finfo((x + 1).dtype).min),
        lambda x: torch.ones(3).to(x),
        lambda x: torch.ones(3).type(x.type()),
        lambda x: IMAGE.to(x),
        lambda x: x.to(torch.result_type(x, 1.0)),
    ],
    ids=["finfo", "to", "type", "to, of a constant", "result_type"],
)
def test_a_dtype_that_only_chooses_constants_may_be_any_common_one(function, round_trip):
    loaded = round_trip(function, X)
    for x in (X, X.half(), X.bfloat16()):
        assert_same(loaded(x), function(x))
    with raises(2, "dtype, which was torch.float32 when it was saved, and is torch.float64"):
        loaded(X.double())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(max=0) if x.dtype == torch.float16 else x,
        lambda x: x * x.element_size(),
        lambda x: x.new_tensor([0.1]),
        lambda x: torch.cond(x.sum() > 0, lambda y: y.float().to(y.dtype) + 1, torch.neg, (x,)),
    ],
    ids=["branch", "element_size", "new_tensor", "in a branch"],
)
def test_a_dtype_that_the_model_read_is_checked(function, round_trip):
    loaded = round_trip(function, X)
    assert_same(loaded(X), function(X))
    with raises(2, "dtype, which was torch.float32 when it was saved, and is torch.float16"):
        loaded(X.half())


def test_the_kind_of_an_input_is_checked(round_trip):
    loaded = round_trip(lambda x: x if torch.is_floating_point(x) else x / 255, X)
    with raises(2, "x must be of the same kind as torch.float32.*torch.uint8"):
        loaded(X.to(torch.uint8))
    loaded = round_trip(lambda mask: functional.pad(mask, (1, 1)), X > 0)
    with raises(2, "same kind as torch.bool"):
        loaded(X.long())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_model_that_reads_no_dtype_takes_any(dtype, round_trip):
    def forward(self, x, rows):
        hidden = self.norm(self.fc(x) + self.table(rows))
        return hidden.float().sum(), hidden * 2, torch.ones(3).type_as(x)

    layers = {"fc": nn.Linear(3, 3), "norm": nn.LayerNorm(3), "table": nn.Embedding(5, 3)}
    module, rows = make(forward, **layers), torch.tensor([0, 4, 2, 2])
    loaded, inputs = round_trip(module, X, rows), (X.to(dtype), rows.int())
    assert_same(loaded.to(dtype)(*inputs), module.to(dtype)(*inputs))


def test_a_weights_dtype_and_an_autocast_are_seen(round_trip):
    module = make(lambda self, x: self.fc(x.to(self.fc.weight.dtype)), fc=nn.Linear(3, 3))
    with raises(2, "dtype"):
        round_trip(module, X).double()(X)
    module = make(lambda self, x: (y := self.fc(x)).float().exp().to(y.dtype), fc=module.fc)
    loaded = round_trip(module, X)
    with torch.autocast("cpu"), raises(2, "is torch.bfloat16"):
        loaded(X)


def test_a_graph_that_was_not_observed_takes_only_its_own_dtypes(tmp_path):
    module = make(lambda self, x: self.fc(x).double().to(x.dtype), fc=nn.Linear(3, 3))
    torch.export.save(torch.export.export(module, (X,)), tmp_path / "model.pt2")
    loaded = gconv.load(tmp_path / "model.pt2")
    assert_same(loaded(X), module(X))
    with raises(2, "x must be torch.float32"):
        loaded(X.double())
    with raises(2, r"fc.weight must be torch.float32"):
        loaded.double()(X)


def test_the_checks_survive_another_capture(round_trip):
    loaded = round_trip(round_trip(lambda x: x * x.element_size(), X), X, keep_example=True)
    with raises(2, "dtype"):
        loaded(X.double())


# Grad mode


@both_runners
@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x, on=torch.is_grad_enabled: self.fc(x) if on() else self.fc(x).sigmoid(),
        lambda self, x: y if (y := self.fc(x)).requires_grad else y.round(),
    ],
    ids=["is_grad_enabled", "requires_grad"],
)
def test_each_grad_mode_has_its_graph_and_arrays_get_that_of_the_save(
    runner, enabled, forward, path
):
    module = make(forward, fc=nn.Linear(3, 3))
    with torch.set_grad_enabled(enabled):
        gconv.save(module, path, (X,))
        expected = module(X).detach()
        assert_near(runner(path)(X).detach(), expected)
    with torch.set_grad_enabled(not enabled):
        assert_near(runner(path)(X).detach(), module(X).detach())
        assert_near(torch.from_numpy(gconv.Session(path)(X.numpy())), expected)


def test_a_branch_on_requires_grad_is_checked_only_if_it_matters(round_trip, path):
    module = make(lambda self, x: x * self.w if self.w.requires_grad else x, w=nn.Parameter(X[0]))
    with raises(2, "requires_grad, which was True"):
        round_trip(module, X).requires_grad_(False)(X)
    loaded = round_trip(lambda x: [x.requires_grad, x + 1][1], X)
    assert operators(path) == {"aten.add.Tensor"}
    assert loaded(X.clone().requires_grad_()).requires_grad


def test_the_grad_mode_leaves_no_mark_where_it_makes_no_difference(tmp_path):
    module = make(lambda self, x: torch.no_grad()(self.fc)(x) + self.fc(x), fc=nn.Linear(3, 3))
    for enabled in (False, True):
        with torch.set_grad_enabled(enabled):
            gconv.save(module, tmp_path / f"{enabled}.gmod", (X,))
    assert (tmp_path / "True.gmod").read_bytes() == (tmp_path / "False.gmod").read_bytes()


def test_a_branch_on_both_modes_follows_them(round_trip):
    module = make(lambda self, x: -x if self.training and not torch.is_grad_enabled() else x)
    loaded = round_trip(module.eval(), X)
    for training, grad in itertools.product((False, True), repeat=2):
        with torch.set_grad_enabled(grad):
            assert_same(loaded.train(training)(X), module.train(training)(X))


@pytest.mark.parametrize("inference", [False, True])
def test_a_branch_on_inference_mode_is_checked(inference, round_trip):
    def function(x):
        return -x if torch.is_inference_mode_enabled() else x + 1

    with torch.inference_mode(inference):
        loaded = round_trip(function, X)
        assert_same(loaded(X), function(X))
    with torch.inference_mode(not inference), raises(2, "is_inference_mode_enabled"):
        loaded(X)


def test_inference_mode_inside_the_call_stops_gradients(round_trip):
    module = make(
        lambda self, x: torch.inference_mode()(self.fc)(x).clone() + self.fc(x), fc=nn.Linear(3, 3)
    )
    loaded = round_trip(module, X)
    for each in (module, loaded):
        each(X).sum().backward()
    assert_same(loaded.fc.bias.grad, module.fc.bias.grad)


def test_a_branch_on_autocast_is_checked_only_if_it_matters(round_trip):
    branching = round_trip(lambda x: -x if torch.is_autocast_enabled("cpu") else x + 1, X)
    asking = round_trip(lambda x: [torch.is_autocast_enabled("cpu"), x + 1][1], X)
    assert_same(branching(X), X + 1)
    with torch.autocast("cpu"):
        assert_same(asking(X), X + 1)
        with raises(2, "autocast, which was off"):
            branching(X)


# Strides


@pytest.mark.parametrize(
    ("module", "x", "strided"),
    [
        (make(lambda self, x: x.contiguous().view(-1)), X, X.t().contiguous().t()),
        (make(lambda self, x: x.relu().contiguous().view(-1)), IMAGE, CHANNELS_LAST),
        (
            make(
                lambda self, x: (
                    x.contiguous(memory_format=torch.channels_last).permute(0, 2, 3, 1).view(-1)
                )
            ),
            CHANNELS_LAST,
            IMAGE,
        ),
        (make(lambda self, x: (x.contiguous().view(-1), x.mul_(2))[1]), X, X.t().contiguous().t()),
        (nn.TransformerEncoderLayer(6, 2, 8).eval(), IMAGE[0], IMAGE[0].transpose(1, 2)),
    ],
    ids=["input", "result", "channels last", "operand written", "inside torch"],
)
def test_an_input_may_have_other_strides(module, x, strided, round_trip):
    loaded, (ours, theirs) = round_trip(module, x.clone()), (strided.clone(), strided.clone())
    torch.testing.assert_close((loaded(ours), ours), (module(theirs), theirs))


@both_runners
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.is_contiguous() else -x,
        lambda x: x * (x + 1).stride(-1),
        lambda x: torch.as_strided(x + 1, (2, 2), (1, 2)),
        lambda x: x.reshape(-1).add_(1).sum() + x,
    ],
    ids=["is_contiguous", "stride", "as_strided", "write through reshape"],
)
def test_strides_that_matter_are_checked(runner, function, path):
    gconv.save(function, path, (X.clone(),))
    assert_near(runner(path)(X.clone()), function(X.clone()))
    with raises(2, r"layout, .* and is of strides \[1, 4\]"):
        runner(path)(X.t().contiguous().t())


@both_runners
@pytest.mark.parametrize("x", [CHANNELS_LAST, IMAGE[:, :2]], ids=["permuted", "sliced"])
def test_the_examples_own_strides_are_accepted(runner, x, path):
    gconv.save(lambda x: x if x.is_contiguous() else -x, path, (x,))
    assert_same(runner(path)(x).contiguous(), -x.contiguous())
    with raises(2, "layout"):
        runner(path)(x.contiguous())


# Sizes


@both_runners
@pytest.mark.parametrize("whole", [math.ceil, math.floor, math.trunc, round])
def test_a_size_that_is_rounded_stays_open(runner, whole, path):
    def function(x):
        return functional.pad(x, (0, whole(x.shape[1] * 0.3)))

    gconv.save(function, path, (torch.ones(2, 12),))
    for length in (12, 15, 25, 38):
        x = torch.randn(3, length)
        assert_same(runner(path)(x), function(x))


def test_a_size_that_is_rounded_to_tens(round_trip):
    assert_same(round_trip(lambda x: x * round(x.shape[0] * 4, -1), X)(X), X * 20)


def test_sizes_whose_formulas_multiply_are_fixed(path):
    def function(x):
        for _ in range(12):
            size = x.shape[-1]
            x = functional.pad(x, (0, max((math.ceil(size / 2) - 1) * 2 + 3 - size, 0)))
            x = functional.avg_pool1d(x, 3, 2)
        return x

    gconv.save(function, path, (torch.ones(2, 3, 9000),))
    batch, channels, length = gconv.inspect(path)["inputs"][0]["shape"]
    assert isinstance(batch, str) and isinstance(channels, str) and length == 9000
    x = torch.randn(5, 1, 9000)
    assert_near(gconv.Session(path)(x), function(x))


def test_a_size_that_export_cannot_leave_open_is_fixed_and_the_batch_is_not(path):
    table = functools.lru_cache(lambda length: math.log(length))
    gconv.save(lambda x: x * table(x.shape[1]), path, (X,))
    assert_near(gconv.Session(path)(X[:2]), X[:2] * math.log(3))


def test_every_size_is_fixed_if_none_can_stay_open(path):
    table = functools.lru_cache(lambda *sizes: sum(sizes))
    gconv.save(lambda x: x * table(*x.shape), path, (X,))
    assert gconv.inspect(path)["inputs"][0]["shape"] == [4, 3]
    assert_near(gconv.Session(path)(X), X * 7)


@both_runners
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (functional.scaled_dot_product_attention, [(3, 2, 4), (3, 5, 4), (3, 5, 6)]),
        (functional.conv2d, [(1, 3, 4, 1), (1, 3, 2, 1)]),
        (functional.conv_transpose1d, [(1, 5, 2), (5, 1, 3)]),
        (torch.matmul, [(1, 1, 3), (4, 3, 1)]),
        (torch.squeeze, [(1, 3, 1)]),
        (torch.squeeze_copy, [(1, 2, 1)]),
        (torch.mul, [(), (1,)]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_model_runs_on_its_own_example(runner, function, shapes, path):
    inputs = tuple(map(torch.randn, shapes))
    gconv.save(lambda *tensors: function(*tensors), path, inputs)
    assert_near(runner(path)(*inputs), function(*inputs))


# The compile wrapper


def compiled_linear():
    return torch.compile(nn.Linear(3, 3), backend="eager")


@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.register_forward_hook(lambda module, inputs, output: output.tanh()),
        lambda m: m.register_forward_pre_hook(lambda module, inputs: inputs[0] + 1),
        lambda m: setattr(m, "forward", lambda x, inner=m.forward: inner(x.flip(0)) * 2),
        lambda m: setattr(m, "forward", torch.autocast("cpu")(m.forward)),
    ],
    ids=["hook", "pre-hook", "forward", "mixed precision"],
)
def test_what_was_added_to_a_compile_wrapper_is_captured(change, nested, round_trip, path):
    wrapper = compiled_linear()
    plain = copy.deepcopy(wrapper._orig_mod)
    change(wrapper)
    module = nn.Sequential(wrapper, nn.ReLU()) if nested else wrapper
    loaded = round_trip(module, X)
    assert_same(loaded(X), module(X))
    assert [name.rpartition(".")[2] for name in loaded.state_dict()] == list(plain.state_dict())
    assert [each["module"] for each in gconv.inspect(path)["compile"]] == ["0" if nested else ""]


def test_a_hook_on_a_loaded_root_is_captured_when_it_is_saved_again(round_trip):
    loaded = round_trip(nn.Linear(3, 3), X)
    loaded.register_forward_hook(lambda module, inputs, output: output - 1)
    with pytest.warns(UserWarning, match="_forward_hooks"):
        assert_same(round_trip(loaded, X)(X), loaded(X))
