"""A model saved with open sizes runs on its example by every route, at size 1 and rank 0 too."""

import pytest
import torch
import torch.nn.functional as F
from generated_code import load
from lowering import as_module, assert_equal, lower, run, tensors
from package import gconv, raises
from torch import nn, randn, tensor


def lstm(**options):
    layer = nn.LSTM(3, 4, **options)
    return layer, randn(5, 1, 3), (randn(1, 1, options.get("proj_size", 4)), randn(1, 1, 4))


CALLS = {
    "tensordot": lambda: (lambda a, b: torch.tensordot(a, b, 2), randn(4, 1, 5), randn(5, 1, 2)),
    "einsum": lambda: (lambda a, b: torch.einsum("ij,jk", a, b), randn(2, 1), randn(4, 3)),
    "same padding": lambda: (
        lambda x, w: F.conv1d(x, w, padding="same", dilation=2),
        randn(2, 3, 7),
        randn(4, 3, 5),
    ),
    "padding by the kernel": lambda: (
        lambda x, w: F.conv2d(x, w, padding=w.shape[-1] // 2, groups=x.shape[1]),
        randn(1, 2, 6, 7),
        randn(4, 1, 3, 3),
    ),
    "stride by the kernel": lambda: (
        lambda x, w: F.conv_transpose1d(x, w, stride=w.shape[-1]),
        randn(2, 3, 5),
        randn(3, 1, 4),
    ),
    "scaled by a size": lambda: (
        lambda a, b: torch.baddbmm(a @ b, a, b, alpha=a.shape[-1] ** -0.5, beta=1 / b.shape[-1]),
        randn(1, 2, 3),
        randn(1, 3, 4),
    ),
    "a size for a number": lambda: (
        lambda x: (
            F.hardtanh(x * 4, 0, x.shape[0]),
            F.leaky_relu(x, 1 / x.shape[0]),
            F.threshold(x, 0, x.shape[0]),
            F.softplus(x, x.shape[0]),
            x.var(1, correction=x.shape[0]),
            x[:, :: x.shape[0]],
        ),
        randn(2, 5),
    ),
    "given state": lstm,
    "given projected state": lambda: lstm(proj_size=2),
    "squeeze": lambda: (lambda x: (x.squeeze(), torch.squeeze_copy(x, 0)), randn(1, 3, 1)),
    "bags": lambda: (
        lambda w, i, starts: F.embedding_bag(i, w, starts, mode="sum", padding_idx=-1),
        randn(5, 3),
        tensor([4, 1, 1, 0, 4, 4]),
        tensor([0, 3]),
    ),
    "indexing rank 0": lambda: (
        lambda x, i: (
            x.index_add(0, i, x, alpha=2),
            x.index_copy(0, i, -x),
            x.index_fill(0, i, 3),
            x.index_select(0, i),
            x.unfold(0, 1, 1),
            x.mT,
        ),
        tensor(0.5),
        tensor([0]),
    ),
    "nonzero of rank 0": lambda: (lambda x: (x.nonzero(), torch.where(x)), tensor(True)),
    "losses of rank 0": lambda: (
        lambda x, target: (
            F.cosine_similarity(x, -x, dim=0),
            F.pairwise_distance(x, -x),
            F.multi_margin_loss(x, target),
            F.multilabel_margin_loss(x, target),
        ),
        tensor(0.5),
        tensor(0),
    ),
    "an empty index": lambda: (
        lambda x, i, j: (x.gather(0, i), x.gather(0, j)),
        randn(5),
        torch.zeros(2, 0, dtype=torch.int64),
        torch.zeros(0, dtype=torch.uint8),
    ),
    "a sorter": lambda: (
        lambda bounds, x: torch.searchsorted(bounds, x, sorter=bounds.argsort()),
        randn(6),
        tensor(0.25),
    ),
}


def save(folder, function, *inputs):
    gconv.save(as_module(function).eval(), folder / "model.gmod", inputs)
    return folder / "model.gmod"


@pytest.mark.parametrize("name", CALLS)
def test_every_route_gives_eagers_result(name, tmp_path):
    function, *inputs = CALLS[name]()
    archive, expected = save(tmp_path, function, *inputs), tensors(function(*inputs))
    exported = lower(archive)
    feeds = dict(zip((info.name for info in exported.graph.input), tensors(inputs), strict=True))
    gconv.convert(archive, tmp_path / "model.py")
    routes = {
        "session": gconv.Session(archive)(*inputs),
        "onnx": run(exported, feeds, tmp_path),
        "python": load(tmp_path / "model.py")(*inputs),
    }
    for route, results in routes.items():
        for actual, wanted in zip(tensors(results), expected, strict=True):
            assert_equal(actual, wanted, route)


def write_to_a_copy(x):
    source = x * 2
    source.permute(1, 0, 2).flatten(0, 1).add_(1)
    return source


def write_to_its_source(x):
    source = x * 2
    merged = source.permute(1, 0, 2).flatten(0, 1)
    source.add_(1)
    return merged


@pytest.mark.parametrize("function", [write_to_a_copy, write_to_its_source, torch.squeeze])
def test_a_size_of_1_that_eager_treats_otherwise_is_refused(function, tmp_path):
    session = gconv.Session(save(tmp_path, function, randn(2, 3, 4)))
    x = randn(5, 2, 3)
    assert_equal(session(x), function(x), "other sizes")
    with raises(2, "when the model was saved|guard"):
        session(randn(1, 3, 4))


def test_a_copy_needs_no_check_if_its_source_is_not_read_again(tmp_path):
    def function(x):
        return (x * 2).permute(1, 0, 2).flatten(0, 1).add_(1)

    x = randn(1, 3, 4)
    assert_equal(gconv.Session(save(tmp_path, function, randn(2, 3, 4)))(x), function(x), "one")
