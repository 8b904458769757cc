"""PyTorch's own descriptions of its operators and layers, as modules with their inputs."""

import functools
import re
import warnings
from dataclasses import dataclass

import lowering
import onnx
import torch
from generated_code import load
from package import gconv
from torch import nn
from torch.utils import _pytree as pytree

ROUTES = ("load", "readable", "session", "onnx")

# Their elements are whatever the memory held.
UNINITIALISED = re.compile(r"^(new_)?empty|^resize")


class Call(nn.Module):
    """Calls a function with the given tensors in place of those of a sample."""

    def __init__(self, function, args, kwargs):
        super().__init__()
        self.function = function
        leaves, spec = pytree.tree_flatten((args, kwargs))
        self.inputs = lambda: [x.detach().clone() for x in leaves if torch.is_tensor(x)]

        def arguments(tensors):
            rest = iter(tensors)
            filled = [next(rest) if torch.is_tensor(x) else x for x in leaves]
            return pytree.tree_unflatten(filled, spec)

        self.arguments = arguments

    def forward(self, *tensors):
        args, kwargs = self.arguments(tensors)
        return tuple(x for x in pytree.tree_leaves(self.function(*args, **kwargs)) if x is not None)


@functools.cache
def entries():
    """For each entry that takes f32, a function that lists its samples."""
    from torch.testing._internal import common_methods_invocations, common_modules

    def of_operator(info):
        # Most random operators are wrapped in a call that sets the seed, which no model has.
        function = info.op
        common_methods_invocations.wrapper_set_seed = lambda op, *a, **k: op(*a, **k)
        for sample in info.sample_inputs("cpu", torch.float32):
            yield Call(function, (sample.input, *sample.args), sample.kwargs)

    def of_module(info):
        options = {"dtype": torch.float32, "requires_grad": False, "training": False}
        for sample in info.module_inputs_func(info, device="cpu", **options):
            made, given = sample.constructor_input, sample.forward_input
            layer = info.module_cls(*made.args, **made.kwargs).float().eval()
            yield Call(layer, given.args, given.kwargs).eval()

    operators = {
        info.full_name: functools.partial(of_operator, info)
        for info in common_methods_invocations.op_db
        # The jiterator has no CPU kernels, whatever its entries say.
        if torch.float32 in info.supported_dtypes("cpu") and "jiterator" not in info.name
    }
    layers = {x.name: functools.partial(of_module, x) for x in common_modules.module_db}
    return operators | layers


def sample_of(name):
    """The first sample that has results. One whose input has several elements is preferred."""
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        samples = list(entries()[name]())
        samples.sort(key=lambda call: not all(x.numel() > 1 for x in call.inputs()[:1]))
        return next(call for call in samples if seeded(call, call.inputs()))


@dataclass
class Expectation:
    results: list
    is_exact: bool  # Otherwise only the dtypes and shapes can be compared.

    def check(self, actual, *, seeded):
        actual = [torch.as_tensor(x) for x in pytree.tree_leaves(actual)]
        assert len(actual) == len(self.results)
        for found, result in zip(actual, self.results, strict=True):
            wanted = torch.as_tensor(result, dtype=None if torch.is_tensor(result) else found.dtype)
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            if self.is_exact or seeded:
                torch.testing.assert_close(found, wanted, rtol=2e-4, atol=2e-4, equal_nan=True)


def seeded(function, inputs, seed=1):
    torch.manual_seed(seed)
    with torch.no_grad():
        return function(*inputs)


def expectation_of(name, call):
    results = list(seeded(call, call.inputs()))
    after = torch.get_rng_state()
    is_random = not torch.equal(after, torch.manual_seed(1).get_state())
    return Expectation(results, not is_random and not UNINITIALISED.match(name))


def through_onnx(path, inputs):
    gconv.convert(path, exported := path.with_suffix(".onnx"))
    onnx.checker.check_model(exported, full_check=True)
    model = onnx.load(exported)
    feeds = {value.name: x for value, x in zip(model.graph.input, inputs, strict=False)}
    outputs = lowering.run(model, feeds, path.parent)
    return [value for name, value in outputs.items() if not name.startswith("new_")]


def through_code(path, inputs):
    gconv.convert(path, code := path.with_suffix(".py"))
    assert gconv.diff(path, code) == []
    return seeded(load(code), inputs)


RUNNERS = {
    "load": lambda path, inputs: seeded(gconv.load(path), inputs),
    "readable": through_code,
    "session": lambda path, inputs: gconv.Session(path, threads=1)(*inputs),
    "onnx": through_onnx,
}


def refusal_of(route, name, path, inputs, expected):
    """Return the route's refusal, or None once it has given eager PyTorch's results."""
    try:
        actual = RUNNERS[route](path, [x.clone() for x in inputs])
    except gconv.Error as error:
        return error
    expected.check(actual, seeded=route in ROUTES[:2] and not UNINITIALISED.match(name))
    return None
