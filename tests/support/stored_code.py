"""What the tests of precompiled modules share."""

import contextlib
import warnings

import pytest
import torch
from package import gconv


@contextlib.contextmanager
def runs_stored_code(times=1):
    """The block calls so many libraries, without gradients, and gives no warning."""
    with warnings.catch_warnings(), torch.no_grad(), torch.profiler.profile() as profile:
        warnings.filterwarnings("error", "the stored code")
        yield
    assert sum(event.name == "gconv::precompiled" for event in profile.events()) == times


@contextlib.contextmanager
def falls_back(reason):
    with pytest.warns(UserWarning, match=f"the stored code does not fit.*{reason}") as caught:
        yield
    assert sum("stored code" in str(each.message) for each in caught) == 1


def precompiled(module, path, *inputs, **options):
    gconv.save(module, path, inputs, precompile=True, **options)
    return gconv.load(path, trust_kernels=True)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
