"""`save` finds the common cases in which a model differs, and each way to run it follows them."""

import itertools

import pytest
import torch
from generated_code import load, ruff
from harness import run_onnxruntime
from package import assert_near, assert_same, gconv, raises, training_step
from pytorch_code import round_trip as as_readable_code
from torch import nn
from torch_cases import make

SHAPES = [(3, 5, 4), (1, 5, 4), (3, 1, 4), (1, 1, 4), (2, 40, 4)]


def by_sizes(self, x):
    x = self.drop(self.fc(x))
    x = x - x.mean(0) if x.size(0) > 1 else x.tanh()
    return x.cumsum(1) if x.size(1) != 1 else -x


def counting(self, x):
    self.total.add_(x.sum() if x.size(1) > 1 else 1)
    return x * self.total


def onnx_result(path, x):
    gconv.convert(path, path.with_suffix(".onnx"))
    results = run_onnxruntime(path.with_suffix(".onnx"), {"x": x.numpy()})
    return [torch.from_numpy(each) for each in results.values()]


@pytest.mark.parametrize("example", SHAPES[:2])
def test_sizes_of_one(example, round_trip, path):
    module = make(by_sizes, fc=nn.Linear(4, 4), drop=nn.Dropout()).eval()
    loaded, code = round_trip(module, torch.randn(example)), as_readable_code(path)
    ruff("check", code)
    session, readable = gconv.Session(path), load(code)
    for x in map(torch.randn, SHAPES):
        assert_near([session(x), *onnx_result(path, x)], [module.eval()(x)] * 2)
        for training in (False, True):
            results = []
            for each in (module, loaded, readable):
                torch.manual_seed(1)
                results.append(each.train(training)(x))
            assert_same(results[1:], [results[0]] * 2)


def test_variants_compile_without_breaks(round_trip, path):
    def forward(self, x):
        return by_sizes(self, x) * (2 if torch.is_grad_enabled() else 3)

    module = make(forward, fc=nn.Linear(4, 4), drop=nn.Identity())
    for model in (round_trip(module, torch.randn(SHAPES[0])), load(as_readable_code(path))):
        torch.compiler.reset()
        compiled = torch.compile(model, backend="eager", fullgraph=True)
        for x, grad in itertools.product(map(torch.randn, SHAPES[:3]), (False, True)):
            with torch.set_grad_enabled(grad):
                assert_same(compiled(x), module(x))


def test_variants_that_write_a_buffer_join_in_onnx(path):
    gconv.save(make(counting, total=nn.Buffer(torch.tensor(2.0))), path, torch.randn(SHAPES[0]))
    for x in map(torch.randn, SHAPES):
        module = make(counting, total=nn.Buffer(torch.tensor(2.0)))
        assert_near(onnx_result(path, x), [module(x), module.total])


def test_static_examples_join_in_onnx(path):
    def function(x):
        return torch.stack([row * i for i, row in enumerate(x)])

    inputs = [torch.randn(rows, 4) for rows in (2, 5, 3)]
    gconv.save(function, path, methods={"forward": [gconv.Example((x,), {}, {}) for x in inputs]})
    for x in inputs:
        assert_near(onnx_result(path, x), [function(x)])
    with pytest.raises(Exception, match="the guards of every variant fail"):
        onnx_result(path, torch.randn(4, 4))


def test_a_variant_whose_result_has_another_rank_is_left_out_of_onnx(round_trip, path):
    x = torch.randn(3, 4)
    loaded = round_trip(lambda x: x[0] if x.size(0) == 1 else x * 2, x)
    assert_same(loaded(x[:1]), x[0])
    assert_near(onnx_result(path, x), [x * 2])
    with pytest.raises(Exception, match="the guard"):
        onnx_result(path, x[:1])


@pytest.mark.parametrize("saved_with_grad", [False, True])
def test_both_grad_modes(saved_with_grad, round_trip, path):
    def function(x):
        return (x.sin() if torch.is_grad_enabled() else x.cos()) * (2 if x.size(0) > 1 else 3)

    x = torch.randn(3, 4)
    with torch.set_grad_enabled(saved_with_grad):
        loaded = round_trip(function, x)
        assert_near(onnx_result(path, x), [function(x)])
    session, readable = gconv.Session(path), load(as_readable_code(path))
    for grad, given in itertools.product((False, True), (x, x[:1])):
        with torch.set_grad_enabled(grad):
            assert_near([loaded(given), session(given), readable(given)], [function(given)] * 3)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(4))

    def forward(self, x):
        dtype, y = x.dtype, x.float()
        y = y * y.square().mean(-1, keepdim=True).add(torch.finfo(dtype).eps).rsqrt()
        return self.gain * y.to(dtype)


def masked(self, x):
    x = self.norm(self.drop(self.fc(x.to(self.fc.weight.dtype))))
    return x.masked_fill(x < 0, torch.finfo(x.dtype).min).softmax(-1) + torch.ones(4).to(x)


@pytest.mark.parametrize("saved_as", [torch.float32, torch.bfloat16])
def test_a_model_that_reads_dtypes_can_be_converted(saved_as, round_trip):
    module = make(masked, fc=nn.Linear(4, 4), drop=nn.Dropout(), norm=Norm()).eval().to(saved_as)
    x = torch.randn(3, 4)
    loaded = round_trip(module, x.to(saved_as))
    for dtype in (torch.bfloat16, torch.float32, torch.float16):
        for training in (True, False):
            steps = (
                training_step(m.to(dtype).train(training), x.to(dtype)) for m in (loaded, module)
            )
            assert_same(*steps)
        assert_same(loaded.norm(x.to(dtype)), module.norm(x.to(dtype)))
    compiled = torch.compile(loaded, backend="eager", fullgraph=True)
    assert_same(compiled(x.half()), module(x.half()))
    assert_same(round_trip(loaded, x.half()).float()(x), module.float()(x))
    with raises(2, "depends on a tensor's dtype"):
        loaded.double()(x.double())


def test_a_dtype_that_takes_another_branch_is_refused(round_trip):
    def forward(self, x):
        return self.fc(x).clamp(-1, 1) if x.dtype == torch.float16 else self.fc(x)

    module, x = make(forward, fc=nn.Linear(4, 4)), torch.randn(3, 4)
    loaded = round_trip(module, x)
    assert_same(loaded.bfloat16()(x.bfloat16()), module.bfloat16()(x.bfloat16()))
    with raises(2, "depends on a tensor's dtype"):
        loaded.half()(x.half())


def test_a_call_that_none_fits_says_how_to_save_it(round_trip):
    loaded = round_trip(lambda x: -x if x.size(0) > 99 else x.squeeze(0) * 2, torch.randn(3, 4))
    with raises(2, r"s\d+ <= 99 .*[sS]ave"):
        loaded(torch.randn(100, 4))


def test_a_method_named_like_a_variant_is_refused_in_readable_code(path):
    module = make(lambda self, x: -x, forward_variant_2=lambda x: x.sin())
    gconv.save(module, path, torch.ones(2), methods={"forward_variant_2": torch.ones(2)})
    with raises(4, "could not tell forward_variant_2 from a variant"):
        gconv.convert(path, path.with_suffix(".py"))
