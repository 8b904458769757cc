"""The readable form of a PyTorch graph gives the original's result, or raises."""

import copy
import re
from pathlib import Path

import pytest
import torch
from generated_code import load
from package import assert_same, gconv, training_step
from pytorch_code import round_trip
from torch import nn
from torch.nn.utils import parametrize
from torch.utils.flop_counter import FlopCounterMode
from torch_cases import make

X = torch.randn(4, 3)


def build():
    def forward(self, x):
        hidden = self.act(self.body(x)) * self.scales[0] / self.temperature
        return self.head(hidden) + self.twin(hidden)

    head, twin = nn.Linear(3, 3, bias=False), nn.Linear(3, 3)
    twin.weight = head.weight
    body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
    members = {"body": body, "act": nn.ReLU(), "head": head, "twin": twin}
    return make(forward, **members, temperature=2.0, scales=[3.0]).eval()


def readable(folder, module, *inputs, flat=False):
    """A model that frees its argument is written as flat code."""
    gconv.save(module, folder / "model.gmod", inputs, donate=[0] if flat else [])
    code = round_trip(folder / "model.gmod")
    assert f"GCONV_FORMAT = {1 if flat else 2}" in code.read_text()
    return code


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    module = build()
    return module, readable(tmp_path_factory.mktemp("flat"), module, X, flat=True)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    module = build()
    return module, readable(tmp_path_factory.mktemp("classes"), module, X)


@pytest.fixture(params=["flat", "classes"])
def saved(request):
    return request.getfixturevalue(request.param)


def swap(model):
    model.act, model.body = model.body, model.act


IGNORED = {
    "train a child": (lambda m: m.body[2].train(), r"self\.body\.2\.training"),
    "flag": (lambda m: setattr(m.body[1], "training", True), r"self\.body\.1\.training"),
    "attribute": (lambda m: setattr(m, "temperature", 9.0), r"self\.temperature keeps"),
    "a child's attribute": (lambda m: setattr(m.body[1], "eps", 1.0), r"body\.1\.eps keeps"),
    "item": (lambda m: m.scales.insert(0, 5.0), r"self\.scales keeps"),
    "deleted": (lambda m: delattr(m, "temperature"), r"self\.temperature keeps"),
    "new bias": (lambda m: setattr(m.head, "bias", nn.Parameter(X[0])), r"head\.bias keeps"),
    "child": (lambda m: setattr(m, "act", nn.Tanh()), r"self\.act is not replaced"),
    "swapped children": (swap, "is not replaced"),
    "new child": (lambda m: m.body.add_module("3", nn.Tanh()), r"body\._modules holds"),
    "forward": (lambda m: setattr(m.act, "forward", torch.tanh), "no new forward"),
    "hook": (lambda m: m.body[0].register_forward_hook(print), r"body\.0 has no hook"),
    "pre-hook": (lambda m: m.act.register_forward_pre_hook(print), "act has no hook"),
    "backward hook": (lambda m: m.head.register_full_backward_hook(print), "head has no hook"),
    "half": (lambda m: m.half(), "stays torch.float32"),
    "sizes": (lambda m: setattr(m.twin, "bias", nn.Parameter(X)), r"sizes \[3\]"),
    "untied": (lambda m: setattr(m.head, "weight", nn.Parameter(X[:3])), "stays tied"),
}


@pytest.mark.parametrize("name", IGNORED)
def test_a_change_that_flat_code_would_ignore_raises(flat, name):
    change, message = IGNORED[name]
    model = load(flat[1])
    changed = copy.deepcopy(model)
    change(changed)
    with pytest.raises(RuntimeError, match=message):
        changed(X)
    assert_same(model(X), flat[0](X))


@pytest.mark.parametrize("name", IGNORED)
def test_classes_follow_a_change_or_raise(classes, name):
    change, message = IGNORED[name]
    original, model = copy.deepcopy(classes[0]), copy.deepcopy(load(classes[1]))
    change(original)
    change(model)
    if name in ("attribute", "item", "deleted", "half"):
        with pytest.raises(RuntimeError, match="dtype" if name == "half" else message):
            model(X)
    else:
        assert_same(training_step(model, X), training_step(original, X))


class Doubled(nn.Module):
    def forward(self, weight):
        return weight * 2


HONOURED = {
    "there and back": lambda m: m.train().eval(),
    "same value": lambda m: setattr(m, "temperature", 2.0),
    "new attribute": lambda m: setattr(m, "note", "mine"),
    "removed hook": lambda m: m.act.register_forward_hook(print).remove(),
    "hook on the root": lambda m: m.register_forward_hook(lambda module, inputs, y: y + 1),
    "new weight": lambda m: setattr(m.twin, "bias", nn.Parameter(X[0])),
    "parametrization": lambda m: parametrize.register_parametrization(m.twin, "bias", Doubled()),
}


@pytest.mark.parametrize("name", HONOURED)
def test_a_change_that_takes_effect_is_allowed(saved, name):
    original, model = copy.deepcopy(saved[0]), load(saved[1])
    HONOURED[name](original)
    HONOURED[name](model)
    assert_same(model(X), original(X))


def test_the_checks_hold_under_torch_compile(saved):
    model = load(saved[1])
    compiled = torch.compile(model, backend="eager")
    assert_same(compiled(X), saved[0](X))
    model.temperature = 3.0
    with pytest.raises(RuntimeError, match="temperature"):
        compiled(X)


def test_the_checks_compile_with_symbolic_numbers(saved):
    compiled = torch.compile(load(saved[1]), backend="eager", fullgraph=True, dynamic=True)
    assert_same(compiled(X), saved[0](X))


def test_it_can_be_saved_again(saved, tmp_path):
    gconv.save(load(saved[1]), tmp_path / "again.gmod", (X,))
    assert_same(gconv.load(tmp_path / "again.gmod")(X[:2]), saved[0](X[:2]))


@pytest.mark.parametrize("saved_mode", [False, True])
def test_both_modes_work(saved_mode, tmp_path):
    module = build().train(saved_mode)
    model = load(readable(tmp_path, module, X))
    for mode in (True, False):
        assert_same(training_step(model.train(mode), X), training_step(module.train(mode), X))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(3)], ids=["dropout", "batch norm"])
def test_the_operators_of_a_pt2_file_tell_its_mode(tmp_path, layer, training):
    torch.export.save(torch.export.export(layer.train(training), (X,)), tmp_path / "model.pt2")
    model = load(round_trip(tmp_path / "model.pt2"))
    assert model.training == training and model(X).shape == X.shape
    with pytest.raises(RuntimeError, match=f"training is {training}"):
        model.train(not training)(X)


def test_a_container_is_checked_under_each_of_its_names(tmp_path):
    settings = {"scale": 2.0}
    block = make(lambda self, x: x * self.settings["scale"], settings=settings)
    module = make(lambda self, x: self.block(x), settings=settings, block=block, unread=1)
    model = load(readable(tmp_path, module, X))
    model.unread = 2
    assert_same(model(X), module(X))
    model.settings["scale"] = 3.0
    with pytest.raises(RuntimeError, match=r"block\.settings keeps"):
        model(X)


def test_a_graph_that_is_the_same_in_both_modes_takes_both(tmp_path):
    module = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    model = load(readable(tmp_path, module, X))
    for mode in False, True:
        assert_same(model.train(mode)(X), module(X))


def test_a_module_at_two_paths_is_one(tmp_path):
    layer = nn.Linear(3, 3)
    module = nn.Sequential(layer, nn.ReLU(), layer)
    model = load(readable(tmp_path, module, X))
    module[0].weight = model.get_submodule("0").weight = nn.Parameter(X[:3])
    assert_same(model(X), module(X))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.double(), "torch.float32, not torch.float64"),
        (X[0], r"sizes \[None, 3\]"),
        (X[None], r"sizes \[None, 3\]"),
        (X[:, :1], r"sizes \[None, 3\]"),
        (X.numpy(), "x is a tensor"),
    ],
)
def test_an_input_has_the_traced_dtype_rank_and_fixed_sizes(saved, x, message):
    with pytest.raises(ValueError, match=message):
        load(saved[1])(x)


def edited(saved, folder, statement):
    """The saved model with one more statement, once that has been through the IR."""
    folder.mkdir(exist_ok=True)
    code = folder / "model.py"
    gconv.convert(saved[1], code)
    line = re.search(r" +check_sizes\(x.*\n", code.read_text())[0]
    code.write_text(code.read_text().replace(line, f"{line}        {statement}\n"))
    gconv.convert(code, folder / "edited.gmod")
    return load(round_trip(folder / "edited.gmod"))


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ("check_dtype(x + 1, torch.float32)", "check_dtype(x + 1, torch.float16)"),
        ("check_requires_grad(x, False)", "check_requires_grad(x, True)"),
        ('check_property(x, "is_leaf", ["True"])', 'check_property(x[1], "storage_offset", ["0"])'),
        ('check_property(x, "device", ["mps", "cpu"])', 'check_property(x, "device", ["cuda"])'),
        ("check_grad_mode(True)", "check_grad_mode(False)"),
        ("check_inference_mode(False)", "check_inference_mode(True)"),
        ("check_elements(x, x * 1)", "check_elements(x, x * 2)"),
        ("check_dense(x, [0, 1])", "check_dense(x, [1, 0])"),
        ("check_strides(x, [x.shape[1], 1])", "check_strides(x, [1, 4])"),
    ],
)
def test_the_graphs_own_checks(saved, tmp_path, holds, fails):
    assert_same(edited(saved, tmp_path, holds)(X), saved[0](X))
    with pytest.raises(ValueError, match="holds only if"):
        edited(saved, tmp_path / "other", fails)(X)


def test_a_graph_that_holds_only_without_autocast(saved, tmp_path):
    model = edited(saved, tmp_path, "check_no_autocast()")
    assert_same(model(X), saved[0](X))
    with torch.autocast("cpu"), pytest.raises(ValueError, match="autocast is off"):
        model(X)


def test_a_global_hook_is_refused_unless_it_is_torchs_own(flat):
    model = load(flat[1])
    with FlopCounterMode(display=False):
        assert_same(model(X), flat[0](X))
    hook = torch.nn.modules.module.register_module_forward_hook(lambda *_: None)
    with hook, pytest.raises(RuntimeError, match="no global module hook"):
        model(X)


def test_a_gradient_that_the_graph_lacks_is_refused(saved, tmp_path):
    model = edited(saved, tmp_path, 'x = refuse_backward(x, [self.twin.bias], "Mine.backward")')
    assert_same(model(X), saved[0](X))
    with pytest.raises(RuntimeError, match=r"Mine\.backward"):
        model(X).sum().backward()


def test_a_file_of_version_1_gains_the_checks_when_it_is_converted(tmp_path):
    # Never write this again. It is relu(fc(x)) + y.view(-1, 2), for at most 8 rows.
    released = Path(__file__).with_name("version_1") / "pytorch.txt"
    x, y = torch.eye(2), torch.ones(4)
    expected = torch.tensor([[2.5, 3.5], [3.5, 4.5]])
    gconv.convert(released, tmp_path / "model.py")
    model = load(tmp_path / "model.py")
    assert gconv.diff(released, tmp_path / "model.py") == []
    assert gconv.Session(released)(x, y).equal(expected) and model(x, y).equal(expected)
    with pytest.raises(ValueError, match="<= 8"):
        model(torch.ones(9, 2), torch.ones(18))
    with pytest.raises(RuntimeError, match="dtype"):
        model.double()(x, y)
