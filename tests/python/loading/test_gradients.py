"""A backward pass through a loaded module gives what the original's does, or raises."""

import copy

import pytest
import torch
from generated_code import load
from package import assert_near, assert_same, gconv, raises, training_step
from pytorch_code import round_trip as as_readable_code
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_cases import make

X = torch.randn(4, 3)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep", "ignore:None of the inputs")


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x)
    backward = staticmethod(lambda context, gradient: -gradient)


class Signs(torch.autograd.Function):
    forward = staticmethod(lambda context, x, scale: ((x > 0).to(x) * scale, x.argmax()))
    backward = staticmethod(lambda context, gradient, _: (gradient, None))


class Clipped(torch.autograd.Function):
    @staticmethod
    def forward(x, limit):
        return x.sin()

    @staticmethod
    def setup_context(context, inputs, output):
        context.save_for_backward(inputs[0], output)
        context.limit = inputs[1]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        x, y = context.saved_tensors
        return (gradient * x + y).clamp(-context.limit, context.limit), None


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.mask, context.shape = torch.rand_like(x) > 0.5, x.shape
        return (x * context.mask).flatten()

    @staticmethod
    def backward(context, gradient):
        return gradient.view(context.shape) * context.mask / context.shape[0]


class Pair(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(context, a, b):
        context.mark_non_differentiable(constant := a + b)
        return a.exp(), constant, b.cos()

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context, first, zeros, last):
        wanted = context.needs_input_grad[1]
        return first * last + zeros + 1, last.to(first.dtype) * 3 if wanted else None


class Branching(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, each: each if each.sum() > 0 else -each)


class InPlace(torch.autograd.Function):
    forward = staticmethod(lambda context, x: (context.mark_dirty(x), x.mul_(2))[1])
    backward = staticmethod(lambda context, gradient: gradient * 5)


def checkpointed(**options):
    layers = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.BatchNorm1d(3), nn.Tanh())
    return make(lambda self, x: checkpoint(self.layers, x, **options) / x.size(0), layers=layers)


def hooked_after_its_use(x):
    y = x.sin()
    if x.requires_grad:
        x.register_hook(torch.zeros_like)
    return y


def hooked_on_its_node(x):
    if x.grad_fn is not None:
        x.grad_fn.register_prehook(lambda gradients: tuple(-each for each in gradients))
    return x


def with_backward_hook():
    module = nn.Tanh()
    module.register_full_backward_hook(lambda module, inputs, outputs: (-inputs[0],))
    return module


def with_rounded_activations(x):
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, torch.Tensor.float):
        return x.sin().mul_(x)


STEPS = {
    "saved tensors": lambda: with_rounded_activations,
    "branch on the gradient": lambda: Branching.apply,
    "in place": lambda: InPlace.apply,
    "tensor hook": lambda: hooked_after_its_use,
    "node hook": lambda: hooked_on_its_node,
    "module hook": with_backward_hook,
}
KEPT = {
    "identity": lambda: Reversed.apply,
    "no gradient of its own": lambda: lambda x: Signs.apply(x, 2.0)[0].mul_(3),
    "saved result": lambda: lambda x: Clipped.apply(x, 0.1),
    "random mask and sizes": lambda: lambda x: Noisy.apply(x).view_as(x),
    "several results": lambda: lambda x: sum(Pair.apply(x, x.neg())),
    "one operand twice": lambda: lambda x: Pair.apply(x, x)[2],
    "weight": lambda: make(
        lambda self, x: x * Clipped.apply(self.gain, 0.5), gain=nn.Parameter(torch.randn(3))
    ),
    "checkpoint": lambda: checkpointed(use_reentrant=False),
    "checkpoint with new draws": lambda: checkpointed(use_reentrant=True, preserve_rng_state=False),
    "reentrant checkpoint": lambda: checkpointed(use_reentrant=True),
    "both": lambda: lambda x: checkpoint(Reversed.apply, x.sin(), use_reentrant=False),
}


def around(step):
    layers = {"first": nn.Linear(3, 3), "step": step, "last": nn.Linear(3, 3)}
    return make(lambda self, x: self.last(self.step(self.first(x))), **layers)


@pytest.mark.parametrize("saved_with_grad", [False, True])
@pytest.mark.parametrize("name", KEPT)
def test_a_gradient_is_kept(name, saved_with_grad, round_trip):
    module = around(KEPT[name]()).eval()
    with torch.set_grad_enabled(saved_with_grad):
        loaded = round_trip(module, X)
    for training in (False, True):
        inputs = X[:3].clone().requires_grad_(), X[:3].clone().requires_grad_()
        steps = map(training_step, (loaded.train(training), module.train(training)), inputs)
        assert_same(*steps)
        assert_same(inputs[0].grad, inputs[1].grad)


@pytest.mark.parametrize("enabled", [False, True])
def test_saving_leaves_the_grad_mode_as_it_was(enabled, path):
    module = around(lambda x: Reversed.apply(x + 0 if torch.compiler.is_compiling() else x))
    with torch.set_grad_enabled(enabled):
        gconv.save(module, path, X)
        assert torch.is_grad_enabled() == enabled


@pytest.mark.parametrize("name", ["saved result", "several results", "weight", "checkpoint"])
def test_a_kept_gradient_survives_each_use_of_the_file(name, round_trip, path):
    module = around(KEPT[name]()).eval()
    loaded, expected = round_trip(module, X), training_step(copy.deepcopy(module), X)
    assert "gradients" in gconv.inspect(path)["features"]
    assert_near(gconv.Session(path)(X), expected[0])
    assert_same(training_step(load(as_readable_code(path)), X), expected)
    torch.compiler.reset()
    torch.testing.assert_close(training_step(loaded, X), expected)
    loaded.compile(backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(training_step(loaded, X), expected)
    changed = gconv.load(path)
    changed.last = module.last = nn.Linear(3, 5).eval()
    assert_same(training_step(round_trip(changed).train(), X), training_step(module.train(), X))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_keeps_no_activations(reentrant, round_trip):
    def step(x):
        return checkpoint(lambda y: y.repeat(1, 50).sin().cos()[:, :3], x, use_reentrant=reentrant)

    loaded, sizes = round_trip(around(step), X), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, id):
        loaded(X)
    assert max(sizes) == X.numel()


def test_a_second_derivative_of_a_function_is_refused(round_trip):
    loaded = round_trip(around(lambda x: Clipped.apply(x, 1.0)), X)
    with raises(4, "only the first derivative"):
        torch.autograd.grad(loaded(X).sum(), loaded.first.weight, create_graph=True)


@pytest.mark.parametrize("saved_with_grad", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_a_gradient_that_no_graph_holds_is_refused(name, saved_with_grad, path):
    module = around(STEPS[name]())
    with torch.set_grad_enabled(saved_with_grad):
        gconv.save(module, path, (X,))
    loaded = gconv.load(path)
    with torch.no_grad():
        assert_same(loaded(X), module(X))
        torch.testing.assert_close(gconv.Session(path)(X), module(X))
    result = loaded(X)
    assert_same(result, module(X))
    with raises(4, "the gradient goes through"):
        result.sum().backward()


def test_what_follows_such_a_gradient_can_be_trained(round_trip):
    module = around(Branching.apply)
    loaded = round_trip(module, X)
    for each in (module, loaded):
        each.first.requires_grad_(False)
        each(X).sum().backward()
    assert_same(loaded.last.weight.grad, module.last.weight.grad)


@pytest.mark.parametrize("step", [Branching.apply, hooked_after_its_use])
def test_such_a_gradient_is_refused_though_the_example_needed_none(step, round_trip):
    loaded = round_trip(lambda x: step(x) * 2, X)
    with pytest.raises(gconv.Error, match=r"the gradient goes through|requires_grad"):
        loaded(X.clone().requires_grad_()).sum().backward()


def test_a_compiled_module_refuses_only_when_the_backward_pass_runs(round_trip):
    module = around(Branching.apply)
    result = round_trip(torch.compile(module, backend="aot_eager", fullgraph=True), X)(X)
    assert_same(result, module(X))
    with raises(4, r"Branching\.backward"):
        result.sum().backward()


def test_hooks_on_saved_tensors_are_refused_for_a_weight_alone(round_trip):
    def forward(self, x):
        with torch.autograd.graph.saved_tensors_hooks(torch.zeros_like, lambda saved: saved):
            return self.fc(x)

    with raises(4, "the gradient goes through saved_tensors_hooks"):
        round_trip(make(forward, fc=nn.Linear(3, 3)), X)(X).sum().backward()


def offloaded(x):
    with torch.autograd.graph.save_on_cpu():
        return x.sin()


@pytest.mark.parametrize(
    "step", [lambda x: checkpoint(torch.tanh, x, use_reentrant=False), offloaded]
)
def test_torchs_own_hooks_on_saved_tensors_keep_the_gradient(step, round_trip):
    module = around(step)
    loaded = round_trip(module, X)
    for each in (module, loaded):
        each(X).sum().backward()
    assert_same(loaded.first.weight.grad, module.first.weight.grad)
