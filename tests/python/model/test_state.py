"""What a module holds, and what can be done with a loaded one."""

import collections
import copy
import pickle

import pytest
import torch
from package import assert_same, gconv, plain, raises
from torch import nn
from torch_cases import make

X = torch.randn(2, 3)
DTYPES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64
    complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu float4_e2m1fn_x2"""


class Counted(nn.Module):
    def __init__(self, steps=0):
        super().__init__()
        self.fc, self.steps = nn.Linear(3, 3), [steps]

    def forward(self, x):
        return self.fc(x) + torch.ones(3, device=x.device) * torch.tensor([1.0, 2.0, 3.0])

    def get_extra_state(self):
        return {"steps": self.steps[0], "seen": torch.tensor(self.steps)}

    def set_extra_state(self, state):
        self.steps = [state["steps"]]


def identity(**attributes):
    return make(lambda self, x: x + 1, **attributes)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_and_empty_and_scalar_tensors(round_trip):
    data = torch.randint(0, 2, (32,), dtype=torch.uint8)
    buffers = {f"of_{n}": nn.Buffer(data.clone().view(getattr(torch, n))) for n in DTYPES.split()}
    module = make(
        lambda self, x: [buffer[1:] for buffer in self.buffers()],
        **buffers,
        empty=nn.Buffer(torch.ones(0, 3)),
        one=nn.Parameter(X[0, 0] + 1),
    )
    loaded = round_trip(module, X)
    assert_same((loaded(X), loaded.state_dict()), (module(X), module.state_dict()))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("size", [12, 100_000])
def test_views_share_a_storage_and_writes_reach_nothing_else(round_trip, path, size, compress):
    whole = torch.arange(float(size))
    views = {"whole": whole, "column": whole.view(-1, 4)[:, 1], "equal": whole.clone()}
    module = identity(**{name: nn.Buffer(view) for name, view in views.items()})
    loaded, twin = round_trip(module, X, compress=compress), gconv.load(path)
    loaded.column.zero_()
    assert torch.equal(gconv.load(path).whole, whole)
    gconv.save(loaded, path)
    path.unlink()
    assert loaded.whole[:7].tolist() == [0, 0, 2, 3, 4, 0, 6]
    assert torch.equal(twin.whole, whole) and torch.equal(loaded.equal, whole)


def test_attributes_flags_and_odd_names(round_trip):
    cache = nn.Buffer(X, persistent=False)
    settings = collections.OrderedDict(a=[1, (2.5, None)], b={3, 4}, c=b"\xff\0", d=-0.0, e=2j)
    module = make(
        lambda self, x: self.get_submodule("a b\n'é'").get_submodule("class")(x),
        settings=settings,
        kinds=(torch.bfloat16, torch.device("cpu"), torch.channels_last, cache),
        size=torch.Size([2]),
        cache=cache,
    )
    inner = nn.Sequential(collections.OrderedDict({"class": nn.Linear(3, 2, bias=False)}))
    inner[0].weight.requires_grad_(False)
    module.add_module("a b\n'é'", inner.eval())
    loaded = round_trip(module, X)
    assert repr((loaded.settings, loaded.size)) == repr((settings, module.size))
    assert loaded.kinds[:3] == module.kinds[:3] and loaded.kinds[3] is loaded.cache
    assert [each.training for each in loaded.modules()] == [True, False, False]
    assert loaded[0][0].bias is None
    assert_same(loaded.state_dict(keep_vars=True), module.state_dict(keep_vars=True))
    assert_same(loaded(X), module(X))


def test_a_module_with_two_paths_is_one_module_again(round_trip):
    block = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval()
    module = nn.Sequential(block, nn.Tanh(), block)
    module.add_module("__last", nn.Linear(3, 3))
    loaded = round_trip(module, X)
    assert loaded[0] is loaded[2] and len(list(loaded.modules())) == len(list(module.modules()))
    assert_same((loaded(X), loaded.state_dict()), (module(X), module.state_dict()))


def test_an_attribute_that_a_call_changes_gets_a_warning_or_is_refused(path):
    def count(self, x):
        self.calls, self.latest, self.first = self.calls + 1, x, x + 1
        return x * 2

    module = make(count, calls=0, latest=X + 1)
    module.register_buffer("first", None)
    with pytest.warns(UserWarning, match=r"calls \(a call's change to it\), latest.*first") as seen:
        gconv.save(module, path, (X,))
    assert len(seen) == 1
    grow = make(lambda self, x: self.seen.append(self.seen[-1] + x), seen=[X + 1])
    with raises(4, "reads the tensor attribute seen, and changes it"):
        gconv.save(grow, path, (X,))


def test_a_gradient_that_cannot_be_traced_gets_a_warning(path):
    class Straight(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.round())
        backward = staticmethod(lambda context, each: each if each.sum() > 0 else -each)

    module = make(lambda self, x: Straight.apply(self.fc(x)), fc=nn.Linear(3, 3))
    with pytest.warns(UserWarning, match=r"Straight.backward"):
        gconv.save(module, path, (X,))


def test_hooks_and_foreign_objects_are_named_in_one_warning(path):
    module = identity(fc=nn.Linear(3, 3), lock=object())
    module.fc.register_forward_hook(lambda *_: None)
    with pytest.warns(UserWarning, match=r"lock \(a builtins.object\), fc._forward_hooks") as seen:
        gconv.save(module, path)
    assert len(seen) == 1


@pytest.mark.parametrize(
    "tensor", [X.to_sparse(), X.to("meta"), torch.empty(2, dtype=torch.bits8)], ids=range(3)
)
def test_a_tensor_that_cannot_be_stored_is_refused_by_name(tensor, path):
    with raises(4, r"^odd: .*(sparse|meta|bits8)"):
        gconv.save(identity(odd=nn.Buffer(tensor)), path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = Counted(7), tmp_path_factory.mktemp("state") / "counted.gmod"
    gconv.save(torch.compile(module, backend="eager"), path, (X,))
    return module, path


def test_training_matches_the_original(saved):
    original, loaded = copy.deepcopy(saved[0]), gconv.load(saved[1])
    for module in (original, loaded):
        module.eval().train()(X).square().sum().backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert_same(loaded.state_dict(), original.state_dict())
    assert plain(loaded.state_dict()) != plain(saved[0].state_dict())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_whole_and_independent(saved, duplicate):
    loaded = gconv.load(saved[1])
    twin = duplicate(loaded)
    loaded.fc.weight.detach().zero_()
    assert_same((twin(X), twin.state_dict()), (saved[0](X), saved[0].state_dict()))


def test_constants_and_devices_in_the_graph_follow_the_module(saved):
    moved = gconv.load(saved[1], compile=False).to("meta")
    for module in (moved, gconv.load(saved[1], device="meta", compile=False)):
        assert module(X.to("meta")).is_meta


def test_device_remaps_a_graph_that_has_no_inputs_or_weights(path):
    gconv.save(lambda: torch.ones(3, device="cpu"), path, ())
    assert gconv.load(path, device="meta")().is_meta


@pytest.mark.parametrize("examples", [None, (X,)])
def test_saving_again_keeps_graph_state_and_settings(saved, path, examples):
    gconv.save(gconv.load(saved[1]), path, examples)
    again, batch = gconv.load(path), torch.randn(5, 3)
    assert_same((again(batch), again.state_dict()), (saved[0](batch), saved[0].state_dict()))
    settings = [gconv._native.Module.load(p).record().compile_settings for p in (path, saved[1])]
    assert settings[0] == settings[1] != []


def test_a_changed_module_is_captured_again(saved, path, round_trip):
    loaded = gconv.load(saved[1], compile=False).double()
    with raises(2, "Give example inputs"):
        gconv.save(loaded, path)
    expected = copy.deepcopy(saved[0]).double()(X.double())
    assert_same(round_trip(loaded, X.double())(X.double()), expected)


def test_a_mode_that_has_no_graph_gives_a_warning_and_is_refused(round_trip):
    uncapturable = make(lambda self, x: -x if self.training and x.sum() > 0 else x + 1)
    with pytest.warns(UserWarning, match="does not keep: forward in train mode"):
        loaded = round_trip(nn.Sequential(nn.Linear(3, 3), uncapturable).eval(), X).eval()
    for module in (loaded, loaded[1]):
        with raises(4, "captured in eval mode"):
            module.train()
    assert not any(each.training for each in loaded.modules())


def test_a_dropout_of_nothing_does_not_fix_the_mode(round_trip):
    assert round_trip(nn.Dropout(0.0).eval(), X).train().training


def test_a_pt2_file_loads_in_the_mode_that_it_was_exported_in(tmp_path):
    module = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval()
    torch.export.save(torch.export.export(module, (X,)), tmp_path / "model.pt2")
    loaded = gconv.load(tmp_path / "model.pt2")
    assert_same((loaded(X), dict(loaded.state_dict())), (module(X), dict(module.state_dict())))
    with raises(4, "captured in eval mode"):
        loaded.eval().train()


def test_a_graph_in_train_mode_updates_its_buffers(round_trip):
    module = nn.BatchNorm1d(3)
    loaded = round_trip(module, X)
    assert_same((loaded(X), loaded.state_dict()), (module(X), module.state_dict()))


def test_into_restores_state_or_changes_nothing(path):
    module = Counted(7).eval()
    gconv.save(module, path)
    with raises(2, r"no graph.*into="):
        gconv.load(path)
    other = Counted()
    other.fc = nn.Linear(3, 4)
    before = plain(other.state_dict())
    with raises(2, r"only the file has 'fc.bias' of shape \[3\]"):
        gconv.load(path, into=other)
    assert plain(other.state_dict()) == before
    fresh = Counted()
    assert gconv.load(path, into=fresh) is fresh and not fresh.fc.training
    assert_same(fresh.state_dict(), module.state_dict())


def test_into_fills_what_the_constructor_left_open(path):
    def model():
        module = identity(fc=nn.LazyLinear(2))
        module.register_buffer("cache", None)
        return module

    module = model()
    module.cache = module.fc(X).detach()
    gconv.save(module, path)
    assert_same(gconv.load(path, into=model()).state_dict(), module.state_dict())


def test_a_load_that_fails_midway_changes_nothing(path):
    gconv.save(Counted(7).eval(), path)
    other = Counted()
    other.set_extra_state = lambda state: state["absent"]
    before = plain(other.state_dict())
    with pytest.raises(KeyError):
        gconv.load(path, into=other)
    assert plain(other.state_dict()) == before and other.training


@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize("fails", [False, True])
def test_saving_leaves_everything_as_it_was(path, fails):
    def forward(self, items):
        self.calls["seen"].append(1)
        self.total.add_(items.pop().add_(1) + torch.rand(2, 3))
        torch.set_grad_enabled(True)
        return self.fc(self.total) if fails and self.total.sum() > 0 else self.total

    child = torch.compile(nn.Linear(3, 3), backend="eager")
    module = make(forward, calls={"seen": []}, total=nn.Buffer(torch.zeros(2, 3)), fc=child)
    items = [X.clone()]

    def snapshot():
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), module.training
        return plain([modes, torch.get_rng_state(), module.state_dict(), module.calls, items])

    with torch.no_grad(), torch.autocast("cpu"):
        before = snapshot()
        try:
            gconv.save(module, path, (items,), donate=["items"])
        except gconv.Error:
            assert fails
        assert snapshot() == before and module.fc is child and path.exists() != fails
