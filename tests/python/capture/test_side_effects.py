"""A call's effects outside the graph: what `save` refuses, and what it takes back."""

import functools
import itertools
import random
import types

import numpy as np
import pytest
import torch
from package import assert_same, gconv, raises
from torch import nn
from torch_cases import make

X = torch.randn(2, 3)
GENERATOR = np.random.default_rng(0)
TABLES = {}
latest = None


@pytest.mark.parametrize(
    ("forward", "name"),
    [
        (lambda self, x: x + random.gauss(0, 1), "Python's random module"),
        (lambda self, x: -x if random.random() < 1e-9 else x, "Python's random module"),
        (lambda self, x: x[:, np.random.permutation(3)], "numpy.random"),
        (lambda self, x: -x if GENERATOR.random() < 1e-9 else x, "a NumPy Generator"),
        (lambda self, x: x * self.helper.state.rand(), "a NumPy RandomState"),
        (lambda self, x: x * self.own.choice([1, 1]), "a random.Random"),
    ],
)
def test_random_numbers_are_refused_by_name_and_given_back(forward, name, path):
    helper = types.SimpleNamespace(state=np.random.RandomState(0))
    module = make(forward, helper=helper, own=random.Random(0))

    def states():
        numpy = np.random.get_state(), helper.state.get_state(), GENERATOR.bit_generator.state
        return repr((random.getstate(), module.own.getstate(), numpy))

    before = states()
    with raises(4, f"draws from {name}"):
        gconv.save(module, path, (X,))
    assert states() == before and not path.exists()


@pytest.mark.parametrize(
    "source", [lambda: np.random.default_rng().random(), itertools.count().__next__]
)
def test_any_other_value_that_changes_is_refused(source, path):
    with raises(4, "two traces of the same call differ"):
        gconv.save(lambda x: x * source(), path, (X,))


def test_seeded_numbers_and_draws_in_the_other_mode_are_fine(round_trip):
    def forward(self, x):
        return x * (random.random() if self.training else np.random.RandomState(1).rand())

    module = make(forward).eval()
    loaded = round_trip(module, X)
    assert_same(loaded(X), module(X))
    with raises(4, "captured in eval mode"):
        loaded.train()


def count(self, x):
    self.calls += 1
    return x * self.calls


def warm_up(self, x):
    self.calls += 1
    return x if self.calls < 1000 else -x


def remember(self, x):
    self.seen.append(None)
    return x * len(self.seen)


@pytest.mark.parametrize("forward", [count, warm_up, remember])
def test_an_attribute_that_changes_later_calls_is_refused(forward, path):
    module = make(forward, calls=0, seen=[])
    with raises(4, r"the call changes (calls|seen), and later calls differ"):
        gconv.save(module, path, (X,))
    assert (module.calls, module.seen) == (0, [])


def in_lru_cache(maxsize):
    return functools.lru_cache(maxsize)(lambda: (torch.arange(3.0), "unit"))


def in_global_dict():
    TABLES.clear()
    return lambda: TABLES.setdefault("ramp", [torch.arange(3.0)])


def in_global_variable():
    def table():
        global latest
        latest = latest or [torch.arange(3.0)]
        return latest

    return table


def in_closure():
    kept, is_kept = None, False

    def table():
        nonlocal kept, is_kept
        if not is_kept:
            kept, is_kept = torch.arange(3.0), True
        return [kept]

    return table


def in_object():
    class Tables:
        @functools.cached_property
        def ramp(self):
            return [torch.arange(3.0)]

    tables = Tables()
    return lambda: tables.ramp


def in_class():
    class Tables:
        ramp = None

        def __call__(self):
            Tables.ramp = Tables.ramp or [torch.arange(3.0)]
            return Tables.ramp

    return Tables()


@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize(
    "make_cache",
    [
        functools.partial(in_lru_cache, 4),
        functools.partial(in_lru_cache, None),
        in_global_dict,
        in_global_variable,
        in_closure,
        in_object,
        in_class,
    ],
)
def test_no_fake_tensor_stays_in_a_cache(make_cache, round_trip):
    table = make_cache()
    module = nn.Sequential(make(lambda self, x: x + table()[0]))
    assert_same(round_trip(module, X)(X), X + torch.arange(3.0))
    assert type(table()[0]) is torch.Tensor
    assert_same(module(X), X + torch.arange(3.0))


@pytest.mark.filterwarnings("ignore:.*does not keep")
def test_no_fake_tensor_stays_with_a_hook_when_the_save_fails(path):
    features = []
    module = make(lambda self, x: x if self.fc(x).sum() > 0 else -x, fc=nn.Linear(3, 3))
    module.fc.register_forward_hook(lambda module, inputs, output: features.append(output))
    with raises(4, "cannot capture"):
        gconv.save(module, path, (X,))
    assert features == []
