"""Random operators have PyTorch's distributions, though not its numbers."""

import pytest
import torch
from harness import run_onnxruntime
from lowering import export, lower
from package import gconv

COUNT = 20_000
WEIGHTS = torch.tensor([1.0, 0, 3, 4])

SAMPLERS = {
    "rand": lambda x: torch.rand(COUNT),
    "two draws": lambda x: torch.rand_like(x) - torch.rand_like(x),
    "randn": lambda x: torch.randn(COUNT),
    "randint": lambda x: torch.randint(-2, 5, (COUNT,)),
    "randint_like": lambda x: torch.randint_like(x, 3),
    "randperm": lambda x: torch.randperm(COUNT) - torch.arange(COUNT),
    "uniform_": lambda x: x.clone().uniform_(-2, 5),
    "normal_": lambda x: x.clone().normal_(3, 2),
    "normal": lambda x: torch.normal(x, 0.5),
    "log_normal_": lambda x: x.clone().log_normal_(),
    "exponential_": lambda x: x.clone().exponential_(3),
    "geometric_": lambda x: x.clone().geometric_(0.3),
    "cauchy_": lambda x: x.clone().cauchy_(1, 2),
    "bernoulli": torch.bernoulli,
    "bernoulli_": lambda x: x.clone().bernoulli_(0.8),
    "gumbel_softmax": lambda x: torch.nn.functional.gumbel_softmax(WEIGHTS.expand(COUNT, 4))[:, 2],
    "multinomial": lambda x: WEIGHTS.multinomial(COUNT, replacement=True),
    "without replacement": lambda x: WEIGHTS.expand(COUNT, 4).multinomial(2)[:, 1],
}


def distance(a, b):
    """Kolmogorov and Smirnov's. Like samples of this size pass 0.035 once in 10^10."""
    a, b = a.sort().values, b.sort().values
    points = torch.cat([a, b])
    ranks = [torch.searchsorted(x, points, right=True) for x in (a, b)]
    return (ranks[0] - ranks[1]).abs().max() / COUNT


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_distribution_is_pytorchs(tmp_path, name):
    x = torch.full([COUNT], 0.3)
    source = export(tmp_path, SAMPLERS[name], [x])
    inputs = {each.name: x.numpy() for each in lower(source).graph.input}
    (exported,) = run_onnxruntime(source.with_suffix(".onnx"), inputs).values()
    session, expected = gconv.Session(source), SAMPLERS[name](x)
    first, second = session(x), session(x)
    assert not torch.equal(first, second)
    for actual in (first, torch.from_numpy(exported)):
        assert actual.dtype == expected.dtype
        assert distance(actual, expected) < 0.035


def test_a_fraction_is_not_rounded_up_to_one(tmp_path):
    x = torch.zeros(COUNT, dtype=torch.bfloat16)
    assert gconv.Session(export(tmp_path, torch.rand_like, [x]))(x).max() < 1
