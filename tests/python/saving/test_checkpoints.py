"""A tree of modules, optimisers and data comes back whole, and a run resumes bit for bit."""

import argparse
import collections
import copy
import random

import numpy as np
import pytest
import torch
from package import assert_same, gconv, raises
from torch import nn
from torch.optim import lr_scheduler

ir = gconv._ir


class Model(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(0.3))
        self.head = nn.Linear(width, 2)
        self.register_buffer("drift", torch.randn(2), persistent=False)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return self.head(self.body(x)) + self.drift / self.calls


SCHEDULERS = {
    "steps": lambda o: lr_scheduler.MultiStepLR(o, [2, 5]),
    "cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=20),
    "lambda": lambda o: lr_scheduler.LambdaLR(o, lambda step: np.float64(0.9) ** step),
    "sequence": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o, 0.1), lr_scheduler.CosineAnnealingLR(o, 9)], [4]
    ),
}
OPTIMIZERS = {
    "adamw": lambda p: torch.optim.AdamW(p, amsgrad=True),
    "sgd": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9),
}


def start(seed, optimizer="adamw", scheduler="steps", width=8):
    torch.manual_seed(seed)
    model = Model(width)
    optimizer = OPTIMIZERS[optimizer](model.parameters())
    return {
        "model": model,
        "average": torch.optim.swa_utils.AveragedModel(model),
        "optimizer": optimizer,
        "scheduler": SCHEDULERS[scheduler](optimizer),
        "scaler": torch.amp.GradScaler("cpu", growth_interval=2),
        "random": (
            torch.default_generator,
            random.Random(seed),
            np.random.default_rng(seed),
            np.random.RandomState(seed),
        ),
        "losses": [],
        "step": 0,
    }


def train(run, steps):
    _, python, generator, legacy = run["random"]
    for _ in range(steps):
        target = python.gauss(0, 1) + generator.normal() + legacy.randn()
        loss = (run["model"](torch.randn(6, 4)) - target).square().mean()
        run["optimizer"].zero_grad()
        run["scaler"].scale(loss).backward()
        run["scaler"].step(run["optimizer"])
        run["scaler"].update()
        run["scheduler"].step()
        run["average"].update_parameters(run["model"])
        run["losses"].append(loss.item())
        run["step"] += 1
    return run


def state_of(run):
    states = {k: v.state_dict() for k, v in run.items() if hasattr(v, "state_dict")}
    return copy.deepcopy([states, run["losses"], run["step"], run["model"].calls])


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_run_resumes_bit_for_bit(optimizer, scheduler, path):
    run = train(start(0, optimizer, scheduler), 3)
    gconv.save(run, path)
    expected = state_of(train(run, 4))

    resumed = start(1, optimizer, scheduler)
    objects, weight = dict(resumed), resumed["model"].head.weight
    assert gconv.load(path, into=resumed) is resumed
    assert all(resumed[key] is objects[key] for key in ("model", "optimizer", "losses"))
    assert resumed["model"].head.weight is weight
    assert_same(state_of(train(resumed, 4)), expected)


def test_without_into_each_object_is_its_state_dict(path):
    run = train(start(0), 2)
    gconv.save(run | {"model": torch.compile(run["model"], backend="eager")}, path)
    tree = gconv.load(path)
    assert list(tree) == list(run)
    for key in ("model", "average", "optimizer", "scheduler", "scaler"):
        assert_same(tree[key], run[key].state_dict())
    assert tree["model"]._metadata == run["model"].state_dict()._metadata
    assert tree["random"][2] == run["random"][2].bit_generator.state


def test_into_may_name_only_some_objects(path):
    run, model = train(start(0), 2), Model()
    gconv.save(run, path)
    tree = gconv.load(path, into={"model": model, "mine": 5})
    assert tree["model"] is model and (tree["step"], tree["mine"]) == (2, 5)
    assert_same(model.state_dict(), run["model"].state_dict())
    assert_same(tree["optimizer"], run["optimizer"].state_dict())


@pytest.mark.parametrize(
    "pack",
    [
        lambda m: {"net": m, "step": 1},
        lambda m: [3, nn.DataParallel(m)],
        lambda m: {"net": m.state_dict()},
        lambda m: m.state_dict(),
        lambda m: dict(m.state_dict()),
    ],
)
def test_a_module_alone_gets_the_only_module(pack, path):
    original, model = Model(), Model()
    gconv.save(pack(original), path)
    assert gconv.load(path, into=model) is model
    assert_same(model.state_dict(), original.state_dict())


def test_a_module_alone_does_not_guess_among_several(path):
    gconv.save(start(0), path)
    with raises(2, r"the modules \['model', 'average'\]. Choose one"):
        gconv.load(path, into=Model())


def test_state_dicts_that_the_user_took_restore_objects_too(path):
    run, other = train(start(0), 2), start(1)
    keys = "model", "optimizer"
    gconv.save({key: run[key].state_dict() for key in keys}, path)
    gconv.load(path, into={key: other[key] for key in keys})
    assert_same(state_of(other)[0]["model"], state_of(run)[0]["model"])
    assert_same(other["optimizer"].state_dict(), run["optimizer"].state_dict())


def with_two_groups(run):
    model = run["model"]
    groups = [{"params": part.parameters()} for part in (model.body, model.head)]
    return {"optimizer": torch.optim.AdamW(groups)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: {"average": nn.Linear(2, 2)}, r"into\['average'\]: `into` is another model"),
        (with_two_groups, r"into\['optimizer'\] does not take the stored state"),
        (lambda run: {"scaler": run["scheduler"]}, "is a MultiStepLR, and the file has a 'GradSc"),
        (lambda run: {"optimiser": run["optimizer"]}, r"nothing for into\['optimiser'\]"),
        (lambda run: {"step": torch.zeros(())}, "and the file has a int"),
        (lambda run: {"step": [nn.ReLU()]}, "the file has something else"),
        (lambda run: {"random": (random.Random(), *run["random"][1:])}, "is a Random"),
    ],
)
def test_a_tree_that_does_not_fit_changes_nothing(change, message, path):
    saved = train(start(0), 3)
    # The optimiser comes last, so that others have been restored by the time it fails.
    gconv.save(saved | {"optimizer": saved.pop("optimizer")}, path)
    run = train(start(1), 1)
    before, generator = state_of(run), torch.get_rng_state()
    with torch.random.fork_rng():
        changed = run | change(run)
    with raises(2, message):
        gconv.load(path, into=changed)
    assert_same([state_of(run), torch.get_rng_state()], [before, generator])


ARRAYS = [
    np.arange(6.0).reshape(2, 3).T,
    np.arange(5, dtype=np.uint16)[::-1],
    np.arange(3, dtype=">i4"),
    np.array(2.5, np.float16),
    np.zeros((0, 3), bool),
    np.broadcast_to(np.int8(3), (2, 2)),
    np.array(["cat", "zèbre"]),
    np.array(["2020-01-01"], "datetime64[D]"),
    np.array([], "S3"),
    np.float32(0.1),
    np.float64("nan"),
    np.bool_(True),
    np.str_(""),
]


@pytest.mark.parametrize("array", ARRAYS, ids=repr)
def test_numpy_data(array, path):
    gconv.save({"a": array}, path)
    loaded = gconv.load(path, device="meta")["a"]
    assert type(loaded) is type(array) and loaded.dtype == array.dtype
    np.testing.assert_array_equal(loaded, array, strict=True)


@pytest.mark.parametrize(
    "tree",
    [
        {},
        None,
        torch.randn(2).bfloat16(),
        [1, (2.5, None), {b"\xff", "x"}, 2**100, -(2**70), 1j, torch.Size([2]), torch.int8],
        collections.OrderedDict(b=torch.ones(1), a=collections.Counter("aab")),
        {"training": torch.ones(1), "forward": {"_gconv": 1}, (1, 2): torch.zeros(1), "": 2},
    ],
    ids=range(6),
)
def test_plain_trees(tree, path):
    gconv.save(tree, path)
    loaded = gconv.load(path)
    assert type(loaded) is type(tree)
    assert_same(loaded, tree)


def test_keys_that_spell_the_same_path_stay_apart(path):
    def make():
        keys = ["a", "a.weight", "a_weight", "a_weight.bias", 1, "1", "", "_", ".a", "a..b"]
        modules = {key: nn.Linear(1, 1) for key in keys}
        return modules | {"a.bias": torch.randn(1), "b.c": torch.randn(1), "b": {"c": nn.PReLU()}}

    saved, other = make(), make()
    gconv.save(saved, path)
    gconv.load(path, into=other)
    for key in saved.keys() - {"b"}:
        assert_same(*(getattr(x[key], "weight", x[key]) for x in (other, saved)))


def test_ties_and_views_are_kept_and_nothing_behind_a_view_is(path):
    records, weight = torch.randn(10_000), nn.Parameter(torch.randn(4))
    gconv.save({"a": weight, "b": [weight, weight.detach()[2:]], "few": records[:2]}, path)
    tree = gconv.load(path)
    assert isinstance(tree["a"], nn.Parameter) and tree["a"] is tree["b"][0]
    assert tree["b"][1].data_ptr() == tree["a"][2:].data_ptr()
    assert path.stat().st_size < 4000


def test_tensors_and_arrays_are_restored_in_place(path):
    saved = {"t": torch.randn(3), "n": np.arange(3.0)}
    own = {"t": torch.zeros(3), "n": np.zeros(3)}
    tensor, array = own.values()
    gconv.save(saved, path)
    gconv.load(path, into=own)
    assert tensor.equal(saved["t"]) and (array == saved["n"]).all()
    with raises(2, r"is torch.float16 of shape \[3\], and the file has torch.float32"):
        gconv.load(path, into={"t": tensor.half()})


def looped():
    tree = []
    tree.append(tree)
    return tree


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (argparse.Namespace(lr=1), "'x.0', which is or holds a argparse.Namespace"),
        (np.array([None]), "NumPy data of dtype object"),
        (np.ma.array([1], mask=[True]), "MaskedArray"),
        (len, "builtin_function"),
        (torch.eye(2).to_sparse(), "x.0: a torch.sparse_coo tensor"),
        (looped(), "holds itself"),
    ],
    ids=range(6),
)
def test_what_cannot_be_kept_is_refused_by_its_place(value, message, path):
    with raises(4, message):
        gconv.save({"x": [value]}, path)
    assert not path.exists()


def test_a_modules_attribute_that_is_not_kept_is_named(path):
    model = Model()
    model.head.noise = np.random.default_rng()
    with pytest.warns(UserWarning, match=r"a checkpoint does not keep: model.head.noise \("):
        gconv.save({"model": model}, path)


def test_a_step_is_stored_against_the_one_before(tmp_path):
    first, second = tmp_path / "1.gmod", tmp_path / "2.gmod"
    run = train(start(0, width=4096), 2)
    gconv.save(run, first, compress=True)
    run["optimizer"].state[run["model"].head.bias]["exp_avg"].add_(1)
    gconv.save(run, second, base=first)
    assert second.stat().st_size < first.stat().st_size / 20
    assert_same(gconv.load(second, mmap=True)["optimizer"], run["optimizer"].state_dict())
    assert [each["where"].partition(",")[0] for each in gconv.diff(first, second)][-1:] == [
        "optimizer.state.5.exp_avg"
    ]


def test_other_commands_read_a_checkpoint(path, tmp_path):
    run = train(start(0), 1)
    gconv.save(run, path)
    report = gconv.inspect(path)
    assert "checkpoint" in report["features"] and {"step", "model.calls"} < {*report["attributes"]}
    assert gconv.State(path)["model.head.weight"].equal(run["model"].head.weight)
    gconv.convert(path, tmp_path / "again.gmod", compress=True)
    assert gconv.verify(tmp_path / "again.gmod") == gconv.verify(path)
    with raises(4, "has no place for"):
        gconv.convert(path, tmp_path / "weights.safetensors")


def test_options_that_do_not_apply_are_refused(path):
    with raises(2, "a checkpoint and no examples"):
        gconv.save({"model": Model()}, path, (torch.ones(2, 4),))
    gconv.save({"step": 1}, path)
    with raises(2, "no backend"):
        gconv.load(path, backend="eager")
    with raises(2, "`into` is a str"):
        gconv.load(path, into="model")
    gconv.save(Model(), path)
    with raises(2, "was not given a tree"):
        gconv.load(path, into={"model": Model()})


def test_a_forged_tree_gives_a_value_or_a_clear_error(path):
    gconv.save({"m": nn.BatchNorm1d(1), "a": np.ones(2), "s": np.int8(1), "i": 2**70}, path)
    sound = gconv._native.Module.load(path).record()
    replacements = [None, "O", "no,such", 7, ir.Blob("x"), ir.TensorId(0), ir.Collection(3, [])]
    records = sound.state.submodules[0].attributes.items
    errors = 0
    for record, position in [(each, i) for each in records for i in range(len(each.items))]:
        for replacement in replacements:
            kept, record.items[position] = record.items[position], replacement
            gconv._native.write_archive(sound, path.with_stem("forged"), False)
            record.items[position] = kept
            for into in (None, {"m": nn.BatchNorm1d(1), "a": np.ones(2)}):
                try:
                    gconv.load(path.with_stem("forged"), into=into)
                except gconv.Error:
                    errors += 1
    assert errors > 80
