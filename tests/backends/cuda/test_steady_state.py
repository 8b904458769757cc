"""Whole models through the CUDA backend, on the stand-in: their results, and what a call costs."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import reference_models
from harness import BUILD, DIGITS, gconv, on_device
from onnx_cases import parse
from safetensors.numpy import load_file, save_file

PROGRAMS = ["resnet18", "vit_tiny", "bert", "gpt2", "llama"]
MODELS = [
    *(f"{name}.onnx" for name in reference_models.MODELS),
    *(f"{name}.pt2" for name in PROGRAMS),
]
MOST_CALLS = {"bert": 54, "minilm": 54, "resnet18": 25, "resnet18_a1": 25}
CONVOLUTIONS = {"resnet18": 20, "resnet18_a1": 20, "vit_tiny": 1}


def path_of(model):
    name, extension = model.split(".")
    if extension == "onnx":
        return reference_models.folder_of(name) / "model.onnx"
    import seeded_models

    return seeded_models.folder_of(name) / "model.pt2"


def run_program(name, *arguments, **settings):
    environment = {**os.environ, **on_device("cuda"), **settings}
    command = [BUILD / "tests" / "bin" / name, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def count_calls(model, **settings):
    """Require a model's expected outputs, and one graph a call. Return the call's counts."""
    files = [model.with_name(f"{name}.safetensors") for name in ("inputs", "expected")]
    counts = json.loads(run_program("count_calls", model, *files, **settings))
    assert (counts["graph_launches"], counts["plain_calls"], counts["allocations"]) == (1, 0, 0)
    return counts


def test_a_steady_call_is_one_graph():
    assert count_calls(DIGITS / "model.onnx")["calls"] > 1


@pytest.mark.full
@pytest.mark.parametrize("model", MODELS)
def test_a_reference_model_is_one_graph_of_few_calls(model):
    name = model.split(".")[0]
    counts = count_calls(path_of(model))
    # The stand-in runs a convolution only if the real cuDNN has planned it, with its epilogue.
    assert counts["cudnn_calls"] == CONVOLUTIONS.get(name, 0)
    assert name not in MOST_CALLS or counts["calls"] <= MOST_CALLS[name]


@pytest.mark.full
@pytest.mark.parametrize("name", ["resnet18", "bert"])
def test_bf16_takes_no_more_calls_and_is_as_near_to_f32_as_eager(name, tmp_path):
    import seeded_models
    import torch
    from safetensors import torch as files
    from torch.fx.experimental.optimization import fuse

    module, inputs = seeded_models.build(name)
    module.requires_grad_(False).bfloat16()
    inputs = {k: x.bfloat16() if x.is_floating_point() else x for k, x in inputs.items()}
    model, given, found = (tmp_path / x for x in ("m.pt2", "x.safetensors", "y.safetensors"))
    torch.export.save(torch.export.export(module, (*inputs.values(),)), model)
    files.save_file(inputs, given)
    gconv(
        "run", model, "--device=cuda", "--inputs", given, "--outputs", found, env=on_device("cuda")
    )
    assert json.loads(run_program("count_calls", model, given, found))["calls"] <= MOST_CALLS[name]

    # Folding a batch norm rounds the weights once more, so the peer is PyTorch's folded model.
    has_norms = any(isinstance(each, torch.nn.BatchNorm2d) for each in module.modules())
    eager = (fuse(module) if has_norms else module)(*inputs.values())
    exact = module.float()(*(x.float() if x.is_floating_point() else x for x in inputs.values()))
    assert (files.load_file(found)["output_0"] - exact).norm() < 1.5 * (eager - exact).norm()


@pytest.mark.full
def test_a_convolutional_model_runs_without_cudnn():
    assert count_calls(path_of("resnet18.onnx"), CUDA_STANDIN_HAS_CUDNN="0")["cudnn_calls"] == 0


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["80", "90", "100"])
def test_every_primitive_in_every_dtype_compiles_without_spills(architecture):
    options = ["--gtest_also_run_disabled_tests", "--gtest_filter=*/CudaCase.*"]
    output = run_program("cuda_test", *options, CUDA_STANDIN_ARCHITECTURE=architecture)
    assert "EveryDtype" in output


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["80", "100"])
@pytest.mark.parametrize("model", MODELS)
def test_a_reference_model_compiles_without_spills(model, architecture):
    path = path_of(model)
    gconv(
        *("run", path, "--device", "cuda", "--inputs", path.with_name("inputs.safetensors")),
        env={**on_device("cuda"), "CUDA_STANDIN_ARCHITECTURE": architecture},
    )


def run_text(text, inputs, folder, *options, code=0, **settings):
    onnx.save(parse(text), folder / "model.onnx")
    save_file(inputs, folder / "x.safetensors")
    return gconv(
        *("run", folder / "model.onnx", "--device", "cuda", "--inputs", folder / "x.safetensors"),
        *options,
        code=code,
        env={**on_device("cuda"), **settings},
    )


PRODUCT = "g (float[m,k] a, float[k,n] b) => (float[m,n] y) { y = MatMul(a, b) }"


@pytest.mark.parametrize(("options", "expected"), [([], 1 + 2**-12), (["--tf32"], 1)])
def test_tf32_is_used_only_on_request(options, expected, tmp_path):
    inputs = {"a": np.full((64, 64), 1 + 2**-12, np.float32), "b": np.eye(64, dtype=np.float32)}
    run_text(PRODUCT, inputs, tmp_path, "--outputs", tmp_path / "y.safetensors", *options)
    assert (load_file(tmp_path / "y.safetensors")["y"] == expected).all()


def test_running_out_of_memory_is_exit_code_5(tmp_path):
    inputs = {"a": np.ones((4096, 2), np.float32), "b": np.ones((2, 4096), np.float32)}
    result = run_text(PRODUCT, inputs, tmp_path, code=5, CUDA_STANDIN_MEMORY_MIB="48")
    assert "cuda:0 is out of memory" in result.stderr


def test_an_index_out_of_range_is_exit_code_2(tmp_path):
    text = "g (float[3] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }"
    inputs = {"x": np.ones(3, np.float32), "i": np.array([0, 3])}
    assert "index 3 is out of range" in run_text(text, inputs, tmp_path, code=2).stderr


def test_a_trace_has_the_steps_of_every_call(tmp_path):
    gconv(
        *("run", DIGITS / "model.onnx", "--device", "cuda", "--repeat", 2),
        *("--trace", tmp_path / "trace.json"),
        env=on_device("cuda"),
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"load", "plan", "compile", "step"} <= {event["cat"] for event in events}
    names = [event["name"] for event in events if event["cat"] == "step"]
    assert names == names[: len(names) // 3] * 3
