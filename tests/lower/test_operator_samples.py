"""Every entry of PyTorch's OpInfo and ModuleInfo gives eager's results, or is a listed refusal."""

import random
import re
from pathlib import Path

import pytest
import torch
from operator_samples import ROUTES, entries, expectation_of, refusal_of, sample_of
from package import gconv

LIST = Path(__file__).with_name("refused_operators.txt")
LINES = [line.split() for line in LIST.read_text().splitlines() if not line.startswith("#")]
REFUSED = {name: set(routes) for name, *routes in LINES}
PARTS = 16

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def without_fused_layers():
    """In inference, torch's transformer layers give padded positions other values."""
    torch.backends.mha.set_fastpath_enabled(False)
    yield
    torch.backends.mha.set_fastpath_enabled(True)


def refusals_of(name, path):
    call = sample_of(name)
    expected = expectation_of(name, call)
    try:
        gconv.save(call, path, tuple(call.inputs()))
    except gconv.Error as error:
        return dict.fromkeys(ROUTES, error)
    found = {route: refusal_of(route, name, path, call.inputs(), expected) for route in ROUTES}
    return {route: error for route, error in found.items() if error is not None}


def names_the_cause(message, name):
    """By an operator of the graph or the entry's own function, unless it calls none."""
    if "returns only constants" in message:
        return True
    own = re.sub(r"nn\.|functional\.|_", "", name).lower().split(".")
    return "aten." in message or any(part in message.replace("_", "").lower() for part in own)


def check(names, folder):
    problems = []
    for name in names:
        try:
            refusals = refusals_of(name, folder / "model.gmod")
            assert refusals.keys() == REFUSED.get(name, set()), refusals
            for error in refusals.values():
                assert error.code == 4, error
                assert names_the_cause(str(error).replace(str(folder), ""), name), error
        except Exception as error:
            problems.append(f"{name}: {error!r}")
    assert not problems, "\n".join(problems)


def test_a_sample_of_the_entries(tmp_path):
    check(random.Random(0).sample(sorted(entries()), 24), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("part", range(PARTS))
def test_all_entries(tmp_path, part):
    check(sorted(entries())[part::PARTS], tmp_path)


@pytest.mark.parametrize(
    ("route", "share"), [("session", 0.85), ("onnx", 0.85), ("readable", 0.97)]
)
def test_the_refusals_are_few(route, share):
    assert REFUSED.keys() <= entries().keys()
    assert sum(route in routes for routes in REFUSED.values()) <= (1 - share) * len(entries())
