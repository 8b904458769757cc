"""A branch on a tensor's storage, identity or device, or on being compiled, is right or raises."""

import pytest
import torch
from package import assert_near, assert_same, gconv, raises
from torch import nn
from torch.compiler import is_compiling
from torch_cases import make

X = torch.randn(4, 3)
TRANSPOSED = X.t().contiguous().t()
SHIFTED = torch.randn(5, 3)[1:]

both_runners = pytest.mark.parametrize("runner", [gconv.load, gconv.Session])


def operators(path):
    return set(gconv.inspect(path)["operators"])


# Storage and history


@both_runners
@pytest.mark.parametrize(
    ("read", "example", "other"),
    [
        (lambda x: x.storage_offset() == 0, X, SHIFTED),
        (lambda x: x.storage_offset() == 3, SHIFTED, X),
        (lambda x: x[:, 1:].storage_offset() == 1, X, SHIFTED),
        (lambda x: x._base is None, X, X[:]),
        (lambda x: x._is_view(), X, X[:]),
        (lambda x: x.is_leaf, X, X.clone().requires_grad_() * 1),
        (lambda x: x.is_shared(), X, X.clone().share_memory_()),
        (lambda x: x.is_inference(), X, torch.inference_mode()(X.clone)()),
    ],
    ids=["offset", "other offset", "view's offset", "base", "view", "leaf", "shared", "inference"],
)
def test_a_property_that_was_read_is_checked(runner, read, example, other, path):
    def function(x):
        return x + 1 if read(x) else x - 1

    gconv.save(function, path, (example,))
    assert_near(runner(path)(example), function(example))
    assert read(other) != read(example)
    with raises(2, "the model depends on a tensor's"):
        runner(path)(other)


def test_a_branch_on_a_weights_gradient_is_checked(round_trip):
    module = make(lambda self, x: x * self.w if self.w.grad is None else x, w=nn.Parameter(X[0]))
    loaded = round_trip(module, X)
    loaded(X).sum().backward()
    with raises(2, "grad, which was None"):
        loaded(X)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x._version,
        lambda x: x.data_ptr() % 64,
        lambda x: x.untyped_storage().nbytes() > 48,
        lambda x: x[1:]._base.shape[0] > 4,
    ],
)
def test_a_read_that_cannot_be_checked_is_refused(read, path):
    with raises(4, "into="):
        gconv.save(lambda x: x + 1 if read(x) else x, path, (X,))


def test_a_property_check_survives_another_capture(round_trip):
    loaded = round_trip(lambda x: x + x.storage_offset(), X)
    with raises(2, "storage_offset"):
        round_trip(loaded, X, keep_example=True)(SHIFTED)


# Identity


def same(a, b):
    return id(a) == id(b)


def prepared(x):
    return x.contiguous()


@both_runners
@pytest.mark.parametrize(
    ("test", "example", "other"),
    [
        (lambda x: x.contiguous() is x, X, TRANSPOSED),
        (lambda x: x is x.contiguous(), TRANSPOSED, X),
        (lambda x: prepared(x) is x, TRANSPOSED, X),
        (lambda x: same(x.contiguous(), x), X, TRANSPOSED),
        (lambda x: x.to(torch.float32) is x, X, X.double()),
        (lambda x: x.double() is x, X, X.double()),
        (lambda x: x.float() in {x}, X, X.double()),
    ],
    ids=["kept", "copied", "by a helper", "by id", "to", "cast", "in a set"],
)
def test_whether_a_call_gave_its_operand_back(runner, test, example, other, path):
    def function(x):
        return x + 1 if test(x) else x - 1

    gconv.save(function, path, (example,))
    assert_near(runner(path)(example), function(example))
    assert test(other) != test(example)
    with raises(2, None):
        runner(path)(other)


@both_runners
def test_a_size_of_one_may_make_a_call_give_its_operand_back(runner, path):
    def function(x):
        return x + 1 if (y := x.t()).contiguous() is y else x - 1

    gconv.save(function, path, (X,))
    for x in (X, X[:1]):
        assert_near(runner(path)(x), function(x))


def test_a_move_that_gave_its_operand_back_fixes_the_device(round_trip):
    loaded = round_trip(lambda x: x + 1 if x.to("cpu") is x else x, X)
    assert_same(loaded(X), X + 1)
    with raises(2, "device, which was cpu"):
        loaded.to("meta")(X.to("meta"))


def test_identity_that_makes_no_difference_leaves_dtypes_and_strides_free(round_trip):
    def function(x, mask=None):
        y = x.float().contiguous()
        return x, y, y if mask is None else mask

    assert_same(round_trip(function, X)(TRANSPOSED.double()), function(TRANSPOSED.double()))


def test_trying_identity_leaves_a_batch_of_one_dynamic(round_trip):
    def function(x):
        return x.contiguous().float()[:, 0]

    assert_same(round_trip(function, X[:1])(TRANSPOSED.double()), function(TRANSPOSED.double()))


# Devices


def is_gpu(device):
    return device.type == "cuda"


def in_mixed_precision(x, **options):
    with torch.autocast(x.device.type, **options):
        return x @ x.t()


@pytest.mark.parametrize(
    "test",
    [
        lambda self, x: x.is_cuda,
        lambda self, x: x.is_cpu,
        lambda self, x: x.is_meta,
        lambda self, x: x.get_device() < 0,
        lambda self, x: (x + 1).device.type == "meta",
        lambda self, x: x.device == torch.device("cpu"),
        lambda self, x: "cuda" in str(self.w.device),
        lambda self, x: is_gpu(x.device),
        lambda self, x: in_mixed_precision(x, enabled=x.is_cuda) is None,
        lambda self, x: in_mixed_precision(x) is None,
    ],
    ids=range(10),
)
def test_a_branch_on_the_device_is_checked(test, round_trip):
    module = make(lambda self, x: x * self.w if test(self, x) else x + 1, w=nn.Parameter(X[0]))
    loaded = round_trip(module, X)
    assert_same(loaded(X), module(X))
    with raises(2, "device, which was cpu when it was saved, and is meta"):
        loaded.to("meta")(X.to("meta"))


def test_a_branch_on_a_rare_device_allows_the_common_ones(path, tmp_path):
    gconv.save(lambda x: x if x.device.type == "mps" else x + 1, path, (X,))
    assert_near(gconv.Session(path)(X.numpy()).sum(), (X + 1).numpy().sum())
    gconv.convert(path, tmp_path / "model.py")
    assert 'check_property(x, "device", ["cpu", "cuda"])' in (tmp_path / "model.py").read_text()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.arange(3, device=x.device) + torch.tensor(2.0, device=x.device),
        lambda x: x + torch.ones(3).to(x.device) + torch.ones(3, device=x.device.type),
        lambda x: (x + 1).contiguous() if x.is_cuda else x + 1,
        lambda x: in_mixed_precision(x, enabled=False),
        lambda x: in_mixed_precision(x, dtype=torch.bfloat16),
        lambda x: torch.autocast("cuda", enabled=False)(torch.sin)(x.to(x.device)),
    ],
    ids=range(6),
)
def test_a_device_that_makes_no_difference_stays_free(function, round_trip, path):
    loaded = round_trip(function, X)
    assert "gconv.check_property" not in operators(path)
    assert_same(loaded(X), function(X))
    assert loaded.to("meta")(X.to("meta")).is_meta


# Being compiled


def installed(source):
    """A function as a library would define it."""
    return eval(compile(source, "/lib/site-packages/library.py", "eval"))


@both_runners
@pytest.mark.parametrize(
    "ask", [is_compiling, torch.compiler.is_exporting, torch._dynamo.is_compiling]
)
def test_the_users_code_takes_the_branch_that_eager_does(runner, ask, path):
    def function(x):
        return x * 2 if ask() else x * 3

    gconv.save(function, path, (torch.zeros(4, 3),))
    assert_near(runner(path)(X), function(X))
    assert not ask()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if is_compiling() or x.sum() > 100 else -x,
        installed("lambda x: x if torch.compiler.is_compiling() else x + 0.1"),
        installed("lambda x: x if is_compiling() else x.double()"),
        installed("lambda x: x + 1 if is_compiling() else x.add_(1) + 0"),
        torch.compile(lambda x: x if is_compiling() else -x, backend="eager"),
    ],
    ids=["not traceable", "library", "dtype", "write", "compiled"],
)
def test_branches_that_differ_are_refused(function, path):
    x = X.clone()
    with raises(4, r"is_compiling\(\) or is_exporting\(\), and its results"):
        gconv.save(function, path, (x,))
    assert_same(x, X)


def test_branches_that_agree_are_saved_and_leave_no_trace(round_trip):
    seen = []

    def forward(self, x):
        assert is_compiling() or x.isfinite().all()
        seen.append(x)
        with torch.no_grad():
            self.norm.weight.mul_(2)
        return self.drop(self.norm(x.add_(1)))

    module, x = make(forward, norm=nn.BatchNorm1d(3), drop=nn.Dropout()), X.clone()
    before = {name: each.clone() for name, each in module.state_dict().items()}
    generator = torch.get_rng_state()
    loaded = round_trip(module, x)
    assert_same((x, module.state_dict(), torch.get_rng_state(), seen), (X, before, generator, []))
    results = []
    for each in (loaded, module):
        torch.manual_seed(1)
        results.append(each(X.clone()))
    assert_same(*results)
