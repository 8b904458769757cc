"""Arguments, results, dynamic sizes and guards."""

import dataclasses
import inspect
import weakref

import pytest
import torch
from package import assert_same, gconv, raises
from torch import nn
from torch.export import Dim
from torch_cases import Batch, Prediction, make

X = torch.randn(2, 3)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep.*activation")


@dataclasses.dataclass(frozen=True)
class Output:
    total: torch.Tensor
    rows: int


def test_trees_keywords_and_constants(round_trip):
    def forward(self, items, unused=None, scale=1.0, *, table, kind="sum"):
        batch, (prediction, dtype) = items
        total = batch.features * batch.mask + prediction.scores * scale - table["a"] / table[2]
        return [Output(total.to(dtype), total.shape[0]), {"kind": kind}, total.max(0)]

    def call(rows):
        a, b, c, d = torch.randn(4, rows, 3)
        items = [Batch(a, a > 0), (Prediction(b, None), torch.float64)]
        return items, {"table": {"a": c, 2: d}, "scale": 0.5}

    module = make(forward)
    items, keywords = call(2)
    loaded = round_trip(module, items, example_kwargs=keywords)
    assert str(inspect.signature(loaded.forward)) == str(inspect.signature(module.forward))
    items, keywords = call(5)
    table = dict(reversed(keywords["table"].items()))
    actual, expected = loaded(items, None, 0.5, table=table), module(items, **keywords)
    assert_same(actual[:2], expected[:2])
    assert_same(actual[2].indices, expected[2].indices)
    with raises(2, r"scale must be 0.5, as when it was saved, but is 1.0"):
        loaded(items, table=table)
    with raises(2, r"table must be a dict with the keys \['a', 2\]"):
        loaded(items, scale=0.5, table={"a": X})
    with raises(2, r"items\[0\] must have the fields"):
        loaded(items[::-1], **keywords)


def test_variadic_arguments_and_a_tensor_passed_twice(round_trip):
    loaded = round_trip(
        lambda *xs, **named: xs[0] - xs[1] * named["y"], X, X, example_kwargs={"y": X}
    )
    assert_same(loaded(X, X + 1, y=X + 2), X - (X + 1) * (X + 2))


@pytest.mark.parametrize("example", [1, pytest.param(2, marks=pytest.mark.full)])
def test_any_batch_size_is_accepted(round_trip, example):
    module = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    loaded = round_trip(module, torch.randn(example, 5, 8))
    for x in (torch.randn(1, 4, 8), torch.randn(3, 7, 8)):
        torch.testing.assert_close(loaded(x), module(x))
    with raises(2, r"src must be a tensor of shape \[\w+, \w+, 8\], but .* \[2, 5, 9\]"):
        loaded(torch.randn(2, 5, 9))


@pytest.mark.full
@pytest.mark.parametrize("example", [(5, 1, 8), (1, 3, 8)])
def test_guards_that_come_from_layouts_are_lifted_on_any_axis(round_trip, example):
    layers = [nn.TransformerEncoderLayer(8, 2, 16) for _ in range(2)]
    module = nn.Sequential(*layers).eval()
    loaded = round_trip(module, torch.randn(example))
    for length, batch in [(5, 1), (4, 3), (1, 3), (1, 1), (7, 70)]:
        x = torch.randn(length, batch, 8)
        torch.testing.assert_close(loaded(x), module(x))


def test_a_recurrent_layer_takes_any_length(round_trip):
    def forward(self, x):
        steps, state = self.lstm(x)
        return steps.contiguous().view(-1, 8), state

    module = make(forward, lstm=nn.LSTM(3, 4, batch_first=True, bidirectional=True))
    loaded, x = round_trip(module, torch.randn(2, 5, 3)), torch.randn(3, 7, 3)
    assert_same(loaded(x), module(x))


@pytest.mark.parametrize(("example", "other"), [(1, 2), (2, 1)])
def test_a_batch_of_one_that_is_squeezed_is_guarded(round_trip, example, other):
    def function(x):
        return x * x.squeeze(0).dim()

    loaded = round_trip(function, X[:example])
    assert_same(loaded(X[:example]), function(X[:example]))
    with raises(2, r"guard|must be a tensor of shape"):
        loaded(X[:other])


def test_a_size_that_broadcasts_stays_fixed(round_trip):
    x = torch.randn(5, 4)
    assert_same(round_trip(lambda a, b: a + b, X, X[:1])(x, x[:1]), x + x[:1])


def test_a_failed_guard_is_named(round_trip):
    loaded = round_trip(lambda a, b: a + b if len(a.shape) and a.shape[0] % 2 == 0 else a, X, X)
    with raises(2, r"the guard .*% 2.* failed: \w+ \(from a.shape\[0\]\) is 3"):
        loaded(torch.ones(3, 3), torch.ones(3, 3))
    with raises(2, r"the guard b.shape\[0\] == \w+ failed: b.shape\[0\] is 1"):
        loaded(X, X[:1])


def test_dynamic_false_fixes_every_size(round_trip):
    loaded = round_trip(torch.compile(nn.ReLU(), backend="eager", dynamic=False), X)
    with raises(2, r"shape \[2, 3\]"):
        loaded(torch.ones(4, 3))


def test_dynamic_shapes_are_kept_as_given(round_trip):
    shapes = {"items": [{0: 2 * Dim("half", max=4)}], "count": Dim.DYNAMIC}
    loaded = round_trip(
        lambda items, count: items[0] * count, [X.repeat(2, 1)], 5, dynamic_shapes=shapes
    )
    assert_same(loaded([X.repeat(3, 1)], 7), X.repeat(3, 1) * 7)
    for shape, message in [((5, 3), r"== 2 ?\*"), ((10, 3), "<= 4"), ((4, 4), "of shape")]:
        with raises(2, message):
            loaded([torch.ones(shape)], 7)


def test_an_example_may_come_from_inference_mode(round_trip):
    module = nn.Linear(3, 3)
    with torch.inference_mode():
        loaded = round_trip(module, X + 1)
    assert_same(loaded(X), module(X))


def test_written_inputs_and_buffers(round_trip):
    def forward(self, x, position):
        self.cache.index_copy_(0, position, x.mul_(2))
        before, self.calls = self.calls, self.calls + 1
        return self.cache.sum(0) * self.calls, before

    module = make(forward, cache=nn.Buffer(torch.zeros(4, 3)), calls=nn.Buffer(torch.tensor(0)))
    loaded = round_trip(module, X[:1], torch.tensor([0]))
    for step in range(2):
        ours, theirs, position = X[:1].clone(), X[:1].clone(), torch.tensor([step])
        assert_same((loaded(ours, position), ours), (module(theirs, position), theirs))


def test_a_donated_list_is_emptied_and_freed_at_its_last_use(round_trip):
    loaded = round_trip(lambda items: items[0].sin().cos() + items[1], [X, X], donate=["items"])
    items, alive = [X.clone(), X.clone()], {}
    references = list(map(weakref.ref, items))

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            alive[function] = [reference() is not None for reference in references]
            return function(*args, **(kwargs or {}))

    with Watch():
        result = loaded(items)
    assert items == [] and alive[torch.ops.aten.cos.default] == [False, True]
    assert_same(result, X.sin().cos() + X)


def test_what_a_signature_cannot_hold_is_refused(path):
    with raises(4, r"options.0 is a builtins.object"):
        gconv.save(lambda x, options: x, path, (X, [object()]))
    with raises(4, "adds, removes or replaces items of cache"):
        gconv.save(lambda x, cache: cache.append(x), path, (X, []))
    grow = make(lambda self, x: setattr(self, "seen", torch.cat([self.seen, x])), seen=nn.Buffer(X))
    with raises(4, "the shape of the buffer seen"):
        gconv.save(grow, path, (X,))
    with raises(2, "cannot donate 'y'"):
        gconv.save(lambda x: x, path, (X,), donate=["y"])
    with raises(2, "the example does not fit"):
        gconv.save(nn.ReLU(), path, (X, X))
