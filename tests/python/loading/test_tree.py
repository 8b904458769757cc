"""A loaded model is a tree of modules, each of which acts as the original's does."""

import copy
import pickle
import random
import traceback

import pytest
import torch
from package import assert_near, assert_same, gconv, raises, training_step
from torch import nn
from torch_cases import make

from gconv import _ir as ir

X = torch.randn(4, 5, 6)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep")


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.heads, self.rate = nn.Linear(6, 18), 2, 0.25

    def forward(self, x, *, causal=False):
        batch, length, _ = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        rate = self.rate if self.training else 0.0
        y = nn.functional.scaled_dot_product_attention(q, k, v, None, rate, causal)
        return y.transpose(1, 2).reshape(batch, length, -1)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention, self.skip = nn.LayerNorm(6), Attention(), nn.Identity()
        self.mlp = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Dropout(0.2), nn.Linear(8, 6))
        self.gain = nn.Parameter(torch.randn(6))

    def forward(self, x):
        x = self.skip(x) + self.attention(self.norm(x), causal=True)
        return {"hidden": x + self.gain * self.mlp(x), "length": x.shape[1]}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.norm, self.head, self.unused = nn.BatchNorm1d(6), nn.Linear(6, 3), Block()
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, x):
        for block in self.blocks:
            out = block(x)
            x = out["hidden"]
        return self.head(self.norm(x.transpose(1, 2)).sum(2) / out["length"])


@pytest.fixture(scope="module", params=["eval", "train"])
def saved(request, tmp_path_factory):
    torch.manual_seed(0)
    module, path = Model().train(request.param == "train"), tmp_path_factory.mktemp("tree")
    gconv.save(module, path / "model.gmod", (X,))
    return module, path / "model.gmod"


@pytest.fixture
def pair(saved):
    return copy.deepcopy(saved[0]), gconv.load(saved[1])


def assert_alike(pair, use):
    """Use the original and the loaded module in the same way, under one seed."""
    results = []
    for module in pair:
        torch.manual_seed(1)
        results.append(use(module))
    assert_same(results[1], results[0])


def test_layers_have_their_own_classes(pair):
    for original, loaded in zip(*(each.modules() for each in pair), strict=True):
        if type(original).__module__.startswith("torch.nn"):
            assert type(loaded) is type(original)
            assert loaded.extra_repr() == original.extra_repr()


CHANGES = {
    "train": lambda m: m.train(),
    "eval": lambda m: m.eval(),
    "frozen norm": lambda m: m.train().norm.eval(),
    "one block trains": lambda m: m.eval().blocks[1].train(),
    "attention alone is still": lambda m: m.train().blocks[0].attention.eval(),
    "frozen block": lambda m: m.blocks[0].requires_grad_(False),
    "wider head": lambda m: setattr(m, "head", nn.Linear(6, 11)),
    "no head": lambda m: setattr(m, "head", nn.Identity()),
    "identity replaced": lambda m: setattr(m.blocks[0], "skip", nn.Tanh()),
    "block of the source": lambda m: m.blocks.__setitem__(0, Block().train(m.training)),
    "wrapped layer": lambda m: setattr(
        m.blocks[1].attention, "qkv", nn.Sequential(m.blocks[1].attention.qkv, nn.Tanh())
    ),
    "swapped blocks": lambda m: m.blocks._modules.update({"0": m.blocks[1], "1": m.blocks[0]}),
    "weight norm": lambda m: nn.utils.parametrizations.weight_norm(m.head),
    "hook that edits": lambda m: m.blocks[0].register_forward_hook(
        lambda _, inputs, out: out | {"hidden": out["hidden"] - inputs[0]}
    ),
    "hook with keywords": lambda m: m.blocks[0].attention.register_forward_pre_hook(
        lambda _, args, kwargs: ((args[0] * (1 + kwargs["causal"]),), kwargs), with_kwargs=True
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_has_the_effect_that_it_has_on_the_original(name, pair):
    assert_alike(pair, lambda m: (CHANGES[name](m), training_step(m, X[:3, :4]))[1])


@pytest.mark.parametrize("name", ["frozen norm", "wider head", "block of the source", "eval"])
def test_a_changed_model_saves_again(name, pair, round_trip, path):
    for module in pair:
        torch.manual_seed(1)
        CHANGES[name](module)
    again = pair[0], round_trip(pair[1])
    if not pair[0].training:
        assert_near(gconv.Session(path)(X[:3]), pair[0](X[:3]))
    assert_alike(again, lambda m: [training_step(m, X), training_step(m.train(), X[:2, :3])])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_another_dtype(dtype, pair):
    assert_alike(pair, lambda m: training_step(m.to(dtype), X.to(dtype)))


def test_each_child_can_be_called(pair):
    x = X[:3, :2]
    assert_alike(pair, lambda m: [m.blocks[1](x), m.blocks[0].mlp(x), m.blocks[0].mlp[:2](x)])
    assert_alike(pair, lambda m: m.blocks[0].attention(x, causal=True))


def test_a_call_that_the_model_never_made_is_refused(pair):
    with raises(4, "'unused' cannot be called"):
        pair[1].unused(X)
    for call in (lambda m: m(X), lambda m: m(X, causal=False)):
        with pytest.raises((gconv.Error, TypeError), match="causal"):
            call(pair[1].blocks[0].attention)


def test_a_shape_that_the_callers_code_read_must_stay(round_trip):
    loaded = round_trip(make(lambda self, x: (y := self.fc(x)) / y.size(2), fc=nn.Linear(6, 3)), X)
    loaded.fc = nn.Linear(6, 4)
    with raises(4, r"read a tensor's shape, and its graph has \[\?, \?, 3\]"):
        loaded(X)


@pytest.mark.parametrize("change", [lambda b: b.append(Block()), lambda b: b.pop(1)])
def test_a_list_that_the_callers_code_walked_must_keep_its_length(change, pair):
    change(pair[1].blocks)
    with raises(4, "has changed"):
        pair[1](X)


def test_a_class_that_the_callers_code_tested_must_stay(round_trip):
    def forward(self, x):
        return self.step(x) * (2 if isinstance(self.step, nn.ReLU) else 1)

    loaded = round_trip(make(forward, step=nn.ReLU()), X)
    loaded.step = nn.Tanh()
    with raises(4, "'step' has changed"):
        loaded(X)


def test_a_child_that_passes_results_aside_refuses_hooks(round_trip):
    def remember(self, x):
        self.last = x.sin()
        return x.cos()

    module = make(lambda self, x: self.inner(x) + self.inner.last, inner=make(remember, last=None))
    loaded = round_trip(module, X)
    assert_same(loaded(X), module(X))
    with raises(4, "a hook on 'inner' would never run"):
        loaded.inner.register_forward_hook(lambda *_: None)


def test_a_train_that_leaves_a_part_in_eval_mode_is_kept(round_trip):
    class Frozen(Model):
        def train(self, mode=True):
            super().train(mode).norm.eval()
            return self

    module = Frozen().eval()
    assert_alike((module, round_trip(module, X)), lambda m: training_step(m.train(), X))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_part_is_a_module_of_its_own(duplicate, pair):
    def use(module):
        block = duplicate(module.blocks[1])
        nn.init.zeros_(module.blocks[1].gain)
        return block(X), module(X)

    assert_alike(pair, use)


def test_a_part_saves_as_a_model(pair, round_trip):
    assert_alike((pair[0].blocks[1], round_trip(pair[1].blocks[1], X)), lambda m: m(X[:2, :3]))


@pytest.mark.parametrize("name", [None, "wider head", "hook that edits", "one block trains"])
def test_it_compiles_to_one_graph(name, pair):
    torch.compiler.reset()
    graphs = []

    def use(module):
        graphs.clear()
        CHANGES.get(name, id)(module)
        call = torch.compile(module, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
        return call(X), len(graphs)

    assert_alike(pair, use)


@pytest.mark.parametrize("part", ["", "blocks.0", "blocks.1.mlp", "head"])
def test_a_compiled_part_follows_later_changes(part, round_trip):
    torch.compiler.reset()
    module = Model().eval()
    compiled = copy.deepcopy(module)
    compiled.get_submodule(part).compile(backend="eager", fullgraph=True)
    pair = module, round_trip(compiled, X)
    assert_alike(pair, lambda m: m(X))
    for name in ("wider head", "hook with keywords", "identity replaced", "train"):
        assert_alike(pair, lambda m, name=name: (CHANGES[name](m), m(X))[1])


def collections_in(datum):
    if isinstance(datum, ir.Collection):
        yield datum
        for item in datum.items:
            yield from collections_in(item)


def test_a_forged_table_of_calls_gives_a_value_or_a_clear_error(path):
    gconv.save(Block().eval(), path, (X,))
    record, forged = gconv._native.Module.load(path).record(), path.with_stem("forged")
    tables = collections_in(record.functions[0].signature.module_calls)
    places = [(each.items, i) for each in tables for i in range(len(each.items))]
    replacements = [None, "no.such", -1, 0, 7, 10**9, ir.Symbol("%1"), ir.Symbol("=n"), True]
    rng, errors = random.Random(0), 0
    for _ in range(400):
        items, position = rng.choice(places)
        kept, items[position] = items[position], rng.choice([*replacements, ir.Collection(1, [])])
        gconv._native.write_archive(record, forged, False)
        items[position] = kept
        try:
            loaded = gconv.load(forged)
            loaded(X), loaded.attention(X, causal=True)
        except gconv.Error:
            errors += 1
        except (IndexError, RuntimeError, TypeError) as error:
            # As with a forged node, one of torch's layers may refuse what it is given.
            if "torch/nn" not in traceback.extract_tb(error.__traceback__)[-1].filename:
                raise
    assert errors > 100
