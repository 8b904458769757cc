"""Training checkpoints as people write them, and what loading one does to a module."""

import argparse
import collections
import dataclasses
import enum
import pathlib

import numpy as np
import pytest
import torch
from harness import gconv
from package import assert_same, raises
from package import gconv as package
from safetensors.torch import save_file
from torch import nn
from torch.optim.swa_utils import AveragedModel
from weight_files import Tied, assert_same_tensors, read_safetensors, refused


class AttributeDict(dict):
    """Lightning keeps its hyperparameters in such a class."""


class Stage(enum.Enum):
    FIT = "fit"


@dataclasses.dataclass
class Node:
    parent: object = None


class Keywords:
    def __new__(cls, *, size):
        return super().__new__(cls)

    def __getnewargs_ex__(self):
        return (), {"size": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.pt"


def prefixed(prefix, module):
    return {prefix + name: tensor for name, tensor in module.state_dict().items()}


def assert_loads(path, source, target=None):
    target = Tied(1) if target is None else target
    assert package.load(path, into=target) is target
    assert_same(list(target.state_dict().values()), list(source.state_dict().values()))


def other_objects():
    cycle = Node()
    cycle.parent = cycle
    return {
        "args": argparse.Namespace(lr=0.1, folder=pathlib.Path("runs")),
        "best": [np.float64(0.9), np.int32(3), np.arange(4.0), np.random.get_state()],
        "random": np.random.default_rng(0).bit_generator.state,
        "version": torch.__version__,
        "hyper_parameters": AttributeDict(loss=nn.CrossEntropyLoss(torch.ones(2)), act=nn.ReLU),
        "callbacks": {Stage.FIT: collections.deque([1, 2, 3]), Node: {"score": torch.tensor(1.0)}},
        "more": (cycle, Keywords(size=1), collections.defaultdict(list, a=[1]), range(3)),
    }


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_other_objects_are_skipped(path, zipped, protocol):
    checkpoint = {"state_dict": Tied(0).state_dict(), **other_objects()}
    torch.save(checkpoint, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_loads(path, Tied(0))
    assert torch.equal(package.State(path)["state_dict.norm.bias"], Tied(0).norm.bias)


def test_other_values_beside_the_tensors(path):
    torch.save({**Tied(0).state_dict(), "epoch": 3, "args": argparse.Namespace()}, path)
    assert_loads(path, Tied(0))


def test_a_skipped_object_is_never_built(path, tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save({"model": Tied(0).state_dict(), "extra": Maker()}, path)
    assert_loads(path, Tied(0))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["out.gmod", "out.py", "out.safetensors"])
def test_converting_reports_a_skipped_object(path, name):
    torch.save({"model": Tied(0).state_dict(), "run": {"args": argparse.Namespace()}}, path)
    out = path.with_name(name)
    refused(4, '"run.args" (argparse.Namespace)', "convert", path, out)
    assert "argparse.Namespace" in gconv("convert", path, out, "--allow-loss").stderr
    if out.suffix == ".safetensors":
        assert_same_tensors(read_safetensors(out)[0], prefixed("model.", Tied(0)))
    assert_loads(out, Tied(0))


def test_a_skipped_object_is_not_passed_off_as_a_modules_state(path):
    class Holder(nn.Linear):
        def get_extra_state(self):
            return {"scale": np.float32(2)}

        def set_extra_state(self, state):
            raise AssertionError

    torch.save(Holder(2, 2).state_dict(), path)
    with raises(4, "'_extra_state' holds an object"):
        package.load(path, into=Holder(2, 2))
    with raises(4, "'_extra_state' holds an object"):
        package.load(path, into=nn.Linear(2, 2))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: nn.DataParallel(model).state_dict(),
        lambda model: {"state_dict": prefixed("model.", model), "epoch": 1},
        lambda model: {"run": [{"net": prefixed("_orig_mod.module.model._orig_mod.", model)}]},
    ],
)
def test_a_wrappers_prefix_is_understood(path, wrap):
    torch.save(wrap(Tied(0)), path)
    assert_loads(path, Tied(0))
    assert_loads(path, Tied(0), nn.DataParallel(Tied(1)))


def test_a_child_that_is_called_module_keeps_its_name(path):
    def model(seed):
        return nn.ModuleDict({"module": Tied(seed)})

    for saved in (model(0), nn.DataParallel(model(0))):
        torch.save(saved.state_dict(), path)
        assert_loads(path, model(0), model(1))


@pytest.mark.parametrize(
    "combine",
    [
        lambda model, ema: {"model": model.state_dict(), "ema": AveragedModel(ema).state_dict()},
        lambda model, ema: {"model": prefixed("module.", model), "ema": ema.state_dict()},
        lambda model, ema: {**model.state_dict(), "ema": ema.state_dict()},
        lambda model, ema: prefixed("model.", model) | prefixed("ema.", ema),
        lambda model, ema: {"model": model.state_dict(), "ema": {"shadow": ema.state_dict()}},
        lambda model, ema: {"ema": dict(ema.named_parameters()), "model": model.state_dict()},
    ],
)
def test_averaged_weights_are_not_guessed_at(path, combine):
    torch.save(combine(Tied(0), Tied(2)), path)
    with raises(2, "several.*ema") as caught:
        package.load(path, into=Tied(1))
    model, advice = Tied(1), str(caught.value).partition("': ")[2]
    exec(advice, {"gconv": package, "path": path, "model": model})
    assert_same(model.state_dict(), Tied(0).state_dict())


def test_a_module_that_holds_its_own_average(path):
    def model():
        module = nn.Linear(2, 2)
        module.ema = nn.Module()
        module.ema.weight, module.ema.bias = nn.Buffer(torch.rand(2, 2)), nn.Buffer(torch.rand(2))
        return module

    source = model()
    torch.save({"model": source.state_dict()}, path)
    assert_loads(path, source, model())


def test_shapes_tell_models_with_the_same_names_apart(path):
    student = nn.Linear(2, 2)
    torch.save({"teacher": nn.Linear(2, 8).state_dict(), "student": student.state_dict()}, path)
    assert_loads(path, student, nn.Linear(2, 2))


def test_a_part_of_a_larger_model_is_not_taken(path):
    parts = nn.ModuleDict({"body": nn.Linear(2, 2), "head": nn.Linear(2, 5)})
    for larger in (parts, nn.Sequential(nn.Linear(2, 2), nn.ReLU())):
        torch.save(larger.state_dict(), path)
        with raises(2, "another model.*only the part"):
            package.load(path, into=nn.Linear(2, 2))


def test_optimisers_hooks_and_views_keep_working(path):
    source, target, seen = nn.Linear(3, 2), nn.Linear(3, 2), []
    # torch marks a state dict that was loaded in this way.
    nn.Linear(3, 2).load_state_dict(state := source.state_dict(), assign=True)
    torch.save(state, path)
    optimiser, row = torch.optim.SGD(target.parameters(), lr=1), target.weight.detach()[0]
    target.bias.register_hook(seen.append)
    package.load(path, into=target)
    assert torch.equal(row, source.weight[0])
    target(torch.ones(3)).sum().backward()
    optimiser.step()
    assert len(seen) == 1 and torch.equal(target.bias, source.bias - 1)


def test_the_modules_dtypes_and_frozen_parameters_stay(path):
    torch.save(Tied(0).state_dict(), path)
    target = Tied(1).double()
    target.norm.bias.requires_grad_(False)
    assert_loads(path, Tied(0).double(), target)
    assert not target.norm.bias.requires_grad and target.norm.weight.requires_grad


def test_tensors_that_cannot_be_written_are_replaced(path):
    def model(first):
        return nn.Sequential(first, nn.BatchNorm1d(2), nn.Linear(2, 2))

    source, target = model(nn.Linear(3, 2)), model(nn.LazyLinear(2))
    source(torch.randn(4, 3))
    target[1].running_var = torch.ones(1).expand(2)
    target[2].to("meta")
    kept = target[1].weight
    torch.save(source.state_dict(), path)
    assert_loads(path, source, target)
    assert target[1].weight is kept and all(each.requires_grad for each in target.parameters())
    x = torch.randn(4, 3)
    assert torch.equal(target(x), source(x))


def test_a_module_that_was_made_in_inference_mode(path):
    torch.save(Tied(0).state_dict(), path)
    with torch.inference_mode():
        target = Tied(1)
    assert_loads(path, Tied(0), target)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_hooks_may_take_other_names(path, device):
    with pytest.warns(FutureWarning):
        old = nn.utils.weight_norm(nn.Linear(3, 2))
    torch.save(old.state_dict(), path)
    with torch.device(device):
        new = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))
    torch.testing.assert_close(package.load(path, into=new).weight, old.weight)


@pytest.mark.parametrize(
    ("change", "fragment"),
    [
        (lambda state: state.pop("head.bias"), "the file lacks.*head.bias"),
        (lambda state: state.update(more=torch.ones(1)), "`into` lacks.*more"),
        (lambda state: state.update({"head.bias": torch.ones(3)}), "size mismatch"),
        (lambda state: state["head.weight"].add_(1), "ties 'table.weight' and 'head.weight'"),
        (lambda state: (state.clear(), state.update(a=torch.ones(1))), r"`into` lacks \['a'\]"),
    ],
)
def test_another_model_is_left_as_it_was(tmp_path, change, fragment):
    state = {name: tensor.clone() for name, tensor in Tied(0).state_dict().items()}
    change(state)
    save_file(state, tmp_path / "model.safetensors")
    target = Tied(1)
    before = list(target.parameters())
    with raises(2, f"(?s)another model.*{fragment}"):
        package.load(tmp_path / "model.safetensors", into=target)
    assert_same(target.state_dict(), Tied(1).state_dict())
    assert list(map(id, target.parameters())) == list(map(id, before))
