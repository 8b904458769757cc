"""The command line runs each model in ONNX's test data, but for the listed refusals."""

import os
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnx_cases
import onnx_corpus
import pytest
from harness import gconv, on_device
from onnx_expectations import is_random, name_of, refused

REFUSED = 4


def check_all(run, models):
    listed = refused()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(map(name_of, models), pool.map(run, models), strict=True))
    assert not {
        name: result.stderr
        for name, result in results.items()
        if result.returncode not in ((0, REFUSED) if name in listed else (0,))
    }


def expectation(path):
    return () if is_random(name_of(path)) else ("--expect", path.parent / "test_data_set_0")


def run_on_its_data(path, device="cpu"):
    options = ("--inputs", path.parent / "test_data_set_0", "--threads", 1, "--device", device)
    return gconv("run", path, *options, *expectation(path), code=None, env=on_device(device))


def test_a_sample_on_the_cpu():
    """test_onnx_backend.py runs them all, so this is for the files of each kind of value."""
    unusual = ("seq", "opt", "str", "test_cast_")
    models = [
        path
        for i, path in enumerate(onnx_corpus.models())
        if i % 10 == 0 or any(word in path.parent.name for word in unusual)
    ]
    check_all(run_on_its_data, models)


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_all(device):
    check_all(lambda path: run_on_its_data(path, device), onnx_corpus.models())


def test_in_the_interpreter(tmp_path):
    """With its inputs as weights, a small model is folded whole by the interpreter."""

    def run_folded(path):
        model, data = onnx.load(path), path.parent / "test_data_set_0"
        if not all(declared.type.HasField("tensor_type") for declared in model.graph.input):
            return run_on_its_data(path)
        for i, declared in enumerate(model.graph.input):
            model.graph.initializer.append(onnx.load_tensor(data / f"input_{i}.pb"))
            model.graph.initializer[-1].name = declared.name
        folded = tmp_path / f"{path.parent.name}.onnx"
        onnx.save(model, folded)
        return gconv("run", folded, *expectation(path), "--threads", 1, code=None)

    models = [path for path in onnx_corpus.models("node") if "expanded" not in path.parent.name]
    check_all(run_folded, models)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_awkward_cases(name, device, tmp_path):
    gconv(
        *("run", onnx_cases.write_case(name, tmp_path), "--device", device),
        *("--inputs", tmp_path / "inputs.safetensors"),
        *("--expect", tmp_path / "expected.safetensors"),
        env=on_device(device),
    )
