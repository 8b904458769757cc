"""The built Python package, and what its tests share."""

import collections
import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import pytest
import torch
from harness import BUILD
from lowering import assert_equal
from torch.utils._pytree import tree_flatten_with_path

if not list((BUILD / "python" / "gconv").glob("_native.*.so")):
    pytest.skip("gconv was built without -DGCONV_PYTHON=ON", allow_module_level=True)
sys.path.insert(0, str(BUILD / "python"))

import gconv

__all__ = [
    "assert_near",
    "assert_same",
    "counted_work",
    "gconv",
    "plain",
    "raises",
    "run_python",
    "training_step",
]


def run_python(*arguments):
    """Run a new Python that can import gconv and the tests' support, and return what it prints."""
    path = os.pathsep.join(map(str, (BUILD / "python", Path(__file__).parent)))
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": path},
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def raises(code, pattern):
    return pytest.raises(gconv.Error, match=pattern, check=lambda error: error.code == code)


@contextlib.contextmanager
def counted_work():
    """Yield a Counter that, afterwards, says how often sessions planned, and copied their state."""
    counts = collections.Counter()
    gconv._native.start_trace()
    try:
        yield counts
    finally:
        with tempfile.TemporaryDirectory() as folder:
            gconv._native.save_trace(f"{folder}/trace.json")
            events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    counts["plans"] = sum(event["cat"] == "plan" for event in events)
    counts["copies"] = sum(event["name"] == "copy state" for event in events)


def plain(tree):
    """Describe a tree exactly, in a form that compares with == and that JSON can hold."""
    if isinstance(tree, torch.Tensor):
        data = tree.detach().flatten().clone(memory_format=torch.contiguous_format)
        data = data.as_strided([data.numel()], [1]).view(torch.uint8).numpy().tobytes().hex()
        return [str(tree.dtype), list(tree.shape), tree.requires_grad, data]
    if isinstance(tree, Mapping):
        return {str(key): plain(item) for key, item in tree.items()}
    if dataclasses.is_dataclass(tree):
        return [type(tree).__name__, plain(vars(tree))]
    if isinstance(tree, set | frozenset):
        return [type(tree).__name__, *sorted(map(plain, tree), key=repr)]
    if isinstance(tree, list | tuple):
        return [type(tree).__name__, list(getattr(tree, "_fields", ())), *map(plain, tree)]
    return repr(tree)


def assert_same(actual, expected):
    assert plain(actual) == plain(expected)


def training_step(module, *inputs):
    """Return the result of a seeded call, each parameter's gradient, and the state after it."""
    torch.manual_seed(2)
    module.zero_grad()
    result = module(*inputs)
    result.square().mean().backward()
    gradients = {name: each.grad for name, each in module.named_parameters()}
    return result, gradients, {name: x.clone() for name, x in module.state_dict().items()}


def assert_near(actual, expected):
    """The trees are alike, and their tensors agree as those of two runtimes should."""
    pairs = zip(tree_flatten_with_path(actual)[0], tree_flatten_with_path(expected)[0], strict=True)
    for (path, ours), (expected_path, theirs) in pairs:
        assert path == expected_path
        if torch.is_tensor(theirs):
            assert_equal(ours, theirs.detach(), path)
        else:
            assert ours == theirs
