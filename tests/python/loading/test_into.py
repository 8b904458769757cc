"""`into=` gives a module an archive's state, and keeps the objects that others hold."""

import collections
import copy

import pytest
import torch
from package import assert_same, gconv, plain, raises
from torch import nn
from torch_cases import make

X = torch.randn(4, 3)


def network():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())


def test_an_optimiser_and_hooks_that_came_first_go_on_working(path):
    saved, mine, seen = network(), network(), []
    saved(X)
    saved[0].bias.requires_grad_(False)
    gconv.save(saved, path)
    optimisers = [torch.optim.SGD(each.parameters(), 0.1) for each in (saved, mine)]
    mine[0].weight.register_hook(seen.append)
    addresses = [tensor.data_ptr() for tensor in mine.state_dict().values()]
    gconv.load(path, into=mine)
    assert addresses == [tensor.data_ptr() for tensor in mine.state_dict().values()]
    for module, optimiser in zip((saved, mine), optimisers, strict=True):
        module(X).square().sum().backward()
        optimiser.step()
    assert_same(mine.state_dict(keep_vars=True), saved.state_dict(keep_vars=True))
    assert len(seen) == 1


def test_the_module_keeps_its_dtypes_unless_it_has_no_elements(path):
    saved = network()
    gconv.save(saved, path)
    with torch.device("meta"):
        empty = network().double()
    assert_same(gconv.load(path, into=empty).state_dict(), saved.state_dict())
    assert_same(gconv.load(path, into=network().double()).state_dict(), saved.double().state_dict())


def test_expanded_and_inference_tensors_are_filled(path):
    def model(row):
        return make(None, rows=nn.Buffer(row.expand(2, 3)), plain=row.clone())

    gconv.save(model(X[0]), path)
    with torch.inference_mode():
        mine = model(X[1].clone())
    gconv.load(path, into=mine)
    assert_same((mine.rows, mine.plain), (X[0].expand(2, 3), X[0]))


def sharing(scale):
    settings, log = {"scales": [scale], "table": X * scale}, []
    weight = nn.Parameter(X[0] * scale)
    child = make(lambda self, x: x * settings["scales"][0] * settings["table"], pair=(log, 1))
    return make(None, child=child, settings=settings, log=log, weight=weight, groups=[weight])


def test_containers_stay_shared_with_modules_and_closures(path):
    gconv.save(sharing(2.0), path)
    mine = sharing(5.0)
    scales = mine.settings["scales"]
    gconv.load(path, into=mine)
    assert_same(mine.child(X), X * 2 * (X * 2))
    assert mine.settings["scales"] is scales and mine.child.pair[0] is mine.log
    assert mine.groups[0] is mine.weight


def test_what_the_original_shared_is_shared_again(path):
    def model(settings):
        return make(lambda self, x: x, settings=settings, child=make(None, settings=settings))

    gconv.save(model({"scale": 2}), path, (X,))
    for loaded in (gconv.load(path), gconv.load(path, into=model(None))):
        assert loaded.settings is loaded.child.settings and loaded.settings == {"scale": 2}


def tied(module):
    module[1].weight = module[0].weight
    return module


def named(*names):
    return nn.Sequential(collections.OrderedDict((name, nn.Linear(3, 3)) for name in names))


@pytest.mark.parametrize(
    ("saved", "mine", "message"),
    [
        (network(), nn.Sequential(*network()[:2], nn.GELU()), "'2' is a GELU, not a 'Tanh'"),
        (nn.Conv1d(3, 3, 2), nn.ConvTranspose1d(3, 3, 2), "the root is a ConvTranspose1d"),
        (named("a", "b"), named("b", "a"), "in another order"),
        (named("0", "1"), tied(named("0", "1")), "'0.weight' and '1.weight' are one object"),
    ],
)
def test_another_structure_is_refused_before_anything_changes(saved, mine, message, path):
    gconv.save(saved.eval(), path)
    before = plain(mine.state_dict())
    with raises(2, message):
        gconv.load(path, into=mine)
    assert plain(mine.state_dict()) == before and all(each.training for each in mine.modules())


def test_a_subclass_and_a_tie_of_the_files_are_taken(path):
    saved = tied(named("0", "1"))
    gconv.save(saved, path)
    mine = type("Mine", (nn.Sequential,), {})(*named("0", "1"))
    assert gconv.load(path, into=mine)[1].weight is mine[0].weight
    assert_same(mine(X), saved(X))


@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize("saved_wrapper", [lambda m: m, nn.DataParallel])
@pytest.mark.parametrize("own_wrapper", [lambda m: m, nn.DataParallel])
def test_data_parallel_may_be_on_either_side(saved_wrapper, own_wrapper, path):
    saved, mine = network(), network()
    gconv.save(saved_wrapper(saved), path)
    wrapped = own_wrapper(mine)
    assert gconv.load(path, into=wrapped) is wrapped
    assert_same(mine.state_dict(), saved.state_dict())


def test_a_loaded_module_takes_weights_but_no_other_attributes(round_trip, path):
    def model(gain):
        return make(lambda self, x: self.fc(x).clamp(max=self.gain), fc=nn.Linear(3, 3), gain=gain)

    loaded, other = round_trip(model(2), X), model(2)
    gconv.save(other, path)
    assert_same(gconv.load(path, into=loaded)(X), other(X))
    before = copy.deepcopy(loaded)
    gconv.save(model(3), path)
    with raises(4, "'gain' cannot be changed"):
        gconv.load(path, into=loaded)
    assert_same(loaded(X), before(X))
