"""Each model in ONNX's test data runs to its expected outputs or is refused. None is wrong."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnx_cases
import onnx_corpus
import pytest
from harness import gconv, on_device

PASSING_AT_LEAST = 1338
REFUSED = 4


def check_all(run, models):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(models, pool.map(run, models), strict=True))
    wrong = {
        path.parent.name: result.stderr
        for path, result in results.items()
        if result.returncode not in (0, REFUSED)
    }
    assert not wrong
    return sum(result.returncode == 0 for result in results.values())


def run_on_its_data(model, device="cpu"):
    data = model.parent / "test_data_set_0"
    options = ("--inputs", data, "--expect", data, "--threads", 1, "--device", device)
    return gconv("run", model, *options, code=None, env=on_device(device))


def test_on_the_cpu():
    assert check_all(run_on_its_data, onnx_corpus.models()) >= PASSING_AT_LEAST


@pytest.mark.full
def test_on_cuda():
    run = functools.partial(run_on_its_data, device="cuda")
    assert check_all(run, onnx_corpus.models()) >= PASSING_AT_LEAST


def test_in_the_interpreter(tmp_path):
    """With its inputs as weights, a small model is folded whole by the interpreter."""

    def run_folded(path):
        model, data = onnx.load(path), path.parent / "test_data_set_0"
        for i, declared in enumerate(model.graph.input):
            if declared.type.HasField("tensor_type"):
                model.graph.initializer.append(onnx.load_tensor(data / f"input_{i}.pb"))
                model.graph.initializer[-1].name = declared.name
        folded = tmp_path / f"{path.parent.name}.onnx"
        onnx.save(model, folded)
        return gconv("run", folded, "--expect", data, "--threads", 1, code=None)

    models = [path for path in onnx_corpus.models("node") if "expanded" not in path.parent.name]
    assert check_all(run_folded, models) >= 800


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_awkward_cases(name, device, tmp_path):
    gconv(
        *("run", onnx_cases.write_case(name, tmp_path), "--device", device),
        *("--inputs", tmp_path / "inputs.safetensors"),
        *("--expect", tmp_path / "expected.safetensors"),
        env=on_device(device),
    )
