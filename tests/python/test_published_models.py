"""Whole models give eager's outputs in PyTorch, gconv's runtime, onnxruntime and readable code."""

import tempfile
from pathlib import Path

import harness
import pytest
import torch
import without_gconv
from generated_code import ruff
from harness import assert_close
from package import gconv
from published_models import MODELS, download
from pytorch_code import round_trip
from safetensors.torch import load_file, save_file
from torch.utils._pytree import tree_leaves

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*does not keep")]


def named(result, name=""):
    """Return a result's tensors, under the names that gconv gives them."""
    if torch.is_tensor(result):
        return {name or "output_0": result.detach().contiguous()}
    if isinstance(result, list | tuple):
        result = dict(enumerate(result))
    items = result if isinstance(result, dict) else getattr(result, "__dict__", {})
    parts = (named(item, f"{name}_{key}" if name else key) for key, item in items.items())
    return {key: tensor for part in parts for key, tensor in part.items()}


def assert_all_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name])


def check_readable(path, calls, folder):
    code = round_trip(path, folder)
    ruff("check", code)
    results = without_gconv.run({i: (code, (), call[0]) for i, call in enumerate(calls)}, folder)
    for (_, expected), result in zip(calls, results.values(), strict=True):
        tensors = [leaf.detach() for leaf in tree_leaves(result) if torch.is_tensor(leaf)]
        assert_all_close(dict(zip(expected, tensors, strict=True)), expected)


def check_everywhere(path, calls, folder):
    """Each call is a pair of inputs and eager's outputs, both by name."""
    loaded, session = gconv.load(path), gconv.Session(path)
    gconv.convert(path, folder / "model.onnx")
    given, wanted = folder / "inputs.safetensors", folder / "expected.safetensors"
    for inputs, expected in calls:
        with torch.no_grad():
            assert_all_close(named(loaded(**inputs)), expected)
        arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
        assert_all_close(named(session(**inputs)), expected)
        assert_all_close(harness.run_onnxruntime(folder / "model.onnx", arrays), expected)
        save_file(inputs, given)
        save_file({name: tensor.clone() for name, tensor in expected.items()}, wanted)
        harness.gconv("run", path, "--inputs", given, "--expect", wanted)
    check_readable(path, calls, folder)
    return loaded


@pytest.fixture
def folder():
    """Unlike tmp_path, it does not keep hundreds of megabytes."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.parametrize("name", MODELS)
def test_saved_at_one_size_and_run_at_others(name, folder):
    model, make_inputs = download(name), MODELS[name][1]
    with torch.no_grad():
        sizes = (make_inputs(1, 8), make_inputs(2, 11))
        calls = [(inputs, named(model(**inputs))) for inputs in sizes]
    gconv.save(model, folder / "model.gmod", example_kwargs=calls[0][0])
    loaded = check_everywhere(folder / "model.gmod", calls, folder)
    assert list(loaded.state_dict()) == list(model.state_dict())


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny", "bert", "gpt2", "llama"])
def test_a_full_size_pt2_file(name, folder):
    import seeded_models

    source = seeded_models.folder_of(name)
    call = load_file(source / "inputs.safetensors"), load_file(source / "expected.safetensors")
    check_everywhere(source / "model.pt2", [call], folder)
