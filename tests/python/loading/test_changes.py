"""A change to a loaded module gives what the original gives, or raises."""

import copy
import math
import pickle

import pytest
import torch
from package import assert_same, gconv, raises, training_step
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.utils.flop_counter import FlopCounterMode
from torch_cases import make

X = torch.randn(4, 3)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep")


class Model(nn.Module):
    offset = 1.0

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3, bias=False), nn.LeakyReLU(0.1), nn.Dropout())
        self.head, self.twin, self.unused = nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 3)
        self.twin.weight = self.head.weight
        self.temperature, self.settings, self.labels = 2.0, {"gains": [1, 2]}, ["cat"]
        self.limit = 0.5

    def forward(self, x):
        y = self.twin(self.head(self.body(x))) / self.temperature + self.offset
        return y.clamp(max=self.limit) * self.settings["gains"][1] * getattr(self, "boost", 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = Model().eval(), tmp_path_factory.mktemp("changes") / "model.gmod"
    gconv.save(module, path, (X,))
    return module, path


def hook(*arguments):
    return None


def pickled(module):
    return pickle.loads(pickle.dumps(module))


REFUSED = {
    "attribute": lambda m: setattr(m, "limit", 3.0),
    "attribute of the class": lambda m: setattr(m, "offset", 0.0),
    "attribute that was absent": lambda m: setattr(m, "boost", 2),
    "deleted attribute": lambda m: delattr(m, "limit"),
}


@pytest.mark.parametrize("duplicate", [lambda m: m, pickled])
@pytest.mark.parametrize("name", REFUSED)
def test_a_change_that_the_graph_would_ignore_is_refused(name, duplicate, saved):
    loaded = duplicate(gconv.load(saved[1]))
    with raises(4, "cannot be changed"):
        REFUSED[name](loaded)
    assert_same(loaded(X), saved[0](X))


class Doubled(nn.Module):
    def forward(self, weight):
        return weight * 2


def negated(module, tensors, *_):
    return tuple(None if each is None else -each for each in tensors)


FOLLOWED = {
    "the same value": lambda m: setattr(m, "limit", 0.5),
    "number in arithmetic": lambda m: setattr(m, "temperature", 3.0),
    "attribute that was not read": lambda m: (m.labels.append("dog"), setattr(m, "step", 7)),
    "attribute of a layer": lambda m: setattr(m.body[1], "negative_slope", 0.5),
    "child": lambda m: setattr(m, "head", nn.Linear(3, 3)),
    "child by path": lambda m: m.set_submodule("body.1", nn.Tanh()),
    "child in its parent's table": lambda m: m.body._modules.update({"1": nn.Tanh()}),
    "child in __dict__": lambda m: vars(m).update(head=nn.Linear(3, 3)),
    "child that was not called": lambda m: setattr(m, "unused", nn.Tanh()),
    "deleted child": lambda m: delattr(m.body, "1"),
    "appended layer": lambda m: m.body.append(nn.Tanh()),
    "forward of a child": lambda m: setattr(m.head, "forward", lambda x, f=m.head.forward: -f(x)),
    "flag": lambda m: m.body[2].train(),
    "flag that was not read": lambda m: m.head.train(),
    "parameter": lambda m: setattr(m.head, "bias", nn.Parameter(X[1])),
    "bias that was None": lambda m: m.body[0].register_parameter("bias", nn.Parameter(X[0])),
    "one name of a tied weight": lambda m: setattr(m.twin, "weight", nn.Parameter(X[:3])),
    "parametrisation": lambda m: parametrize.register_parametrization(m.head, "bias", Doubled()),
    "pruning": lambda m: prune.l1_unstructured(m.body[0], "weight", 0.5),
    "writes to __dict__": lambda m: vars(m).update(temperature=2.0, labels=[], step=7),
    "weight in __dict__": lambda m: vars(m.head).update(bias=X[1]),
    "forward hook": lambda m: m.head.register_forward_hook(lambda _, inputs, output: -output),
    "forward pre-hook": lambda m: m.body.register_forward_pre_hook(negated),
    "backward hook": lambda m: m.head.register_full_backward_hook(negated),
    "backward pre-hook": lambda m: m.head.register_full_backward_pre_hook(negated),
    "hook on the root": lambda m: m.register_forward_hook(lambda _, inputs, output: -output),
    "forward of the root": lambda m: setattr(m, "forward", lambda x, f=m.forward: f(x + 1)),
}


@pytest.mark.parametrize("duplicate", [lambda m: m, pickled])
@pytest.mark.parametrize("name", FOLLOWED)
def test_any_other_change_works(name, duplicate, saved):
    def after_change(module):
        torch.manual_seed(1)
        FOLLOWED[name](module)
        return training_step(module, X)

    loaded = duplicate(gconv.load(saved[1]))
    assert_same(after_change(loaded), after_change(copy.deepcopy(saved[0])))


@pytest.mark.parametrize(
    "name", ["child", "number in arithmetic", "appended layer", "flag", "attribute of a layer"]
)
def test_a_changed_module_saves_again(name, saved, round_trip):
    loaded = gconv.load(saved[1])
    FOLLOWED[name](loaded)
    assert_same(training_step(round_trip(loaded), X), training_step(loaded, X))


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: torch.compile(m, backend="eager")])
def test_a_change_in_place_is_found_by_the_next_call(wrap, saved, path):
    loaded = gconv.load(saved[1])
    call = wrap(loaded)
    assert_same(call(X), saved[0](X))
    loaded.settings["gains"][1] = 5
    for use in (lambda: call(X), lambda: gconv.save(loaded, path)):
        with raises(4, "'settings' has changed"):
            use()


BYPASSES = {
    "attribute": lambda m: vars(m).update(limit=3.0),
    "attribute of the class": lambda m: object.__setattr__(m, "offset", 0.0),
    "attribute that was absent": lambda m: vars(m).update(boost=2),
    "deleted attribute": lambda m: vars(m).pop("limit"),
    "equal container, then changed": lambda m: vars(m).update(settings={"gains": [1, 3]}),
}


@pytest.mark.parametrize("duplicate", [lambda m: m, copy.deepcopy])
@pytest.mark.parametrize("name", BYPASSES)
def test_a_change_that_bypasses_setattr_is_found(name, duplicate, saved, path):
    original, loaded = copy.deepcopy(saved[0]), duplicate(gconv.load(saved[1]))
    for module in (original, loaded):
        BYPASSES[name](module)
    assert name == "deleted attribute" or not original(X).equal(saved[0](X))
    for use in (lambda: loaded(X), lambda: gconv.save(loaded, path)):
        with raises(4, "has changed"):
            use()


@pytest.mark.parametrize("name", ["attribute of the class", "attribute that was absent"])
def test_torch_compile_finds_such_a_change(name, saved):
    torch.compiler.reset()
    loaded = gconv.load(saved[1])
    call = torch.compile(loaded, backend="eager")
    assert_same(call(X), saved[0](X))
    BYPASSES[name](loaded)
    with raises(4, "has changed"):
        call(X)


ARITHMETIC = {
    "right": lambda self, x: x**self.number - self.number,
    "left": lambda self, x: self.number / x + self.number * torch.sin(x.abs()[0] + 1),
    "subtracted from": lambda self, x: self.number - x,
    "under no_grad": lambda self, x: x + torch.no_grad()(lambda: x * self.number)(),
}
OTHER_USES = {
    "function": lambda self, x: x * math.log(self.number) + self.number,
    "branch": lambda self, x: x * self.number if self.number > 2 else -x,
    "other number": lambda self, x: self.number * 1 * x,
    "negated": lambda self, x: x * -self.number,
    "variable": lambda self, x: x * (n := self.number) + math.exp(n),
    "size": lambda self, x: x[: self.number] * self.number,
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_a_number_that_only_meets_tensors_may_change(name, round_trip):
    module = make(ARITHMETIC[name], number=2)
    loaded = round_trip(module, X)
    for module.number in (2, 3, 0.25):
        loaded.number = module.number
        assert_same(loaded(X.abs()), module(X.abs()))
    loaded.number = torch.tensor(1.0)
    with raises(4, "'number' has changed"):
        loaded(X)


@pytest.mark.parametrize("name", OTHER_USES)
def test_a_number_that_python_computes_with_may_not(name, round_trip):
    with raises(4, "'number' cannot be changed"):
        round_trip(make(OTHER_USES[name], number=3), X).number = 2


def test_functional_call_may_replace_the_weights(saved):
    weights = {name: each * 2 for name, each in saved[0].named_parameters()}
    expected = torch.func.functional_call(saved[0], weights, X)
    assert_same(torch.func.functional_call(gconv.load(saved[1]), weights, X), expected)


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_a_global_hook_sees_each_module_and_is_not_saved(kind, saved, path, monkeypatch):
    # torch never resets this flag.
    monkeypatch.setattr(nn.modules.module, "_global_is_full_backward_hook", None)
    register, seen, orders = getattr(nn.modules.module, f"register_module_{kind}_hook"), [], []
    with register(lambda module, *_: seen.append(module)):
        for root in (gconv.load(saved[1]), copy.deepcopy(saved[0])):
            training_step(root, X.clone().requires_grad_())
            orders.append([list(root.modules()).index(each) for each in seen])
            seen.clear()
        with raises(4, "a global module hook"):
            gconv.save(saved[0], path, (X,))
    assert orders[0] == orders[1] != []


def test_the_flop_counter_and_the_profiler_work(saved):
    counts = []
    for module in (saved[0], gconv.load(saved[1])):
        with FlopCounterMode(display=False) as counter, torch.profiler.profile() as profile:
            module(X).sum().backward()
        counts.append(counter.get_total_flops())
        assert "aten::linear" in {event.name for event in profile.events()}
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("forward", "change"),
    [
        (lambda self, x: x * self.gain.item(), lambda m: m.gain.fill_(3)),
        (lambda self, x: x * float(self.gain), lambda m: setattr(m, "gain", torch.tensor(3.0))),
        (lambda self, x: x * self.gains[0].tolist(), lambda m: m.gains[0].neg_()),
        (lambda self, x: x.to(self.gain.dtype), lambda m: setattr(m, "gain", m.gain.double())),
        (lambda self, x: x * len(self.table), lambda m: setattr(m, "table", torch.ones(5))),
        (lambda self, x: x * len(self.table), lambda m: vars(m).update(table=torch.ones(5))),
        (
            lambda self, x: sum(x * each for each in self.buffers()),
            lambda m: m.register_buffer("more", X[0]),
        ),
    ],
    ids=["item", "float", "in a list", "dtype", "shape", "shape in __dict__", "all buffers"],
)
def test_what_python_read_of_a_tensor_cannot_change(forward, change, round_trip, path):
    gains = {"gain": torch.tensor(2.0), "gains": [torch.tensor(4.0)]}
    module = make(forward, **gains, table=nn.Buffer(X[1]))
    loaded = round_trip(module, X)
    assert_same(loaded(X), module(X))
    torch.testing.assert_close(gconv.Session(path)(X), module(X))
    with pytest.raises(gconv.Error, match=r"the model depends on|cannot be changed|has changed"):
        change(loaded)
        loaded(X)


@pytest.mark.parametrize("options", [{}, {"example_inputs": (X,), "keep_example": True}])
def test_the_refusals_survive_another_save(options, saved, path):
    gconv.save(gconv.load(saved[1]), path, **options)
    loaded = gconv.load(path)
    loaded.labels = []
    for change in REFUSED.values():
        with raises(4, None):
            change(loaded)


def test_a_file_that_does_not_say_what_was_read_refuses_every_change(tmp_path):
    torch.export.save(torch.export.export(Model().eval(), (X,)), tmp_path / "model.pt2")
    loaded = gconv.load(tmp_path / "model.pt2")
    for name in ("child", "forward hook"):
        with raises(4, None):
            FOLLOWED[name](loaded)
            loaded(X)


def test_a_method_that_a_library_gives_every_module_leaves_no_mark(path, monkeypatch):
    def saved_bytes():
        gconv.save(torch.vmap(torch.sin), path, (X,))
        return path.read_bytes()

    before = saved_bytes()
    monkeypatch.setattr(nn.Module, "smart_apply", lambda self: self, raising=False)
    assert saved_bytes() == before


def test_hooks_on_parameters_and_on_a_compile_wrapper_are_named(path):
    module = torch.compile(nn.Linear(3, 3), backend="eager")
    module.weight.register_hook(torch.neg)
    module.bias.register_post_accumulate_grad_hook(hook)
    module.register_forward_pre_hook(hook)
    with pytest.warns(UserWarning, match=r"weight._backward_hooks.*bias._post.* _forward_pre"):
        gconv.save(module, path)
