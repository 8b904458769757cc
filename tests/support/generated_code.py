"""Writes ONNX models as readable Python, runs that, and compares its results."""

import importlib.util
import json
import re
import subprocess
import sys

import onnx
import torch
from harness import assert_close, convert, gconv, run_onnxruntime
from onnx import numpy_helper
from onnx_equality import assert_same_model

# Of these test models, the stored outputs are one draw.
# The distributions are checked in test_onnx_helpers.py.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")


def load(path):
    spec = importlib.util.spec_from_file_location("generated", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.load()


def ruff(*arguments):
    command = [sys.executable, "-m", "ruff", *map(str, arguments), "--isolated", "--no-cache"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[:4000] + result.stderr


def round_trip(source, folder):
    """Return the code for `source`, once it has given that model back."""
    folder.mkdir(exist_ok=True)
    code = convert(source, folder / "model.py")
    assert_same_model(source, convert(code, folder / "restored.onnx"))
    return code


def assert_examine_foresees(source, error):
    """Require that examine names the operator for which generated code raised `error`."""
    report = json.loads(gconv("examine", source, "--for", "python", "--json", code=4).stdout)
    operator = re.search(r"(\S+) at opset", str(error))[1]
    assert operator in [row["operator"] for row in report["unsupported"]]


def save(model, folder):
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def to_torch(value):
    """What PyTorch cannot hold becomes NotImplemented, as such a weight does."""
    if value is None or isinstance(value, list):
        return value and [to_torch(item) for item in value]
    name = value.dtype.name
    if not hasattr(torch, name) or name in ("int4", "uint4", "int2", "uint2"):
        return NotImplemented
    if value.size == 0:
        return torch.empty(value.shape, dtype=getattr(torch, name))
    data = bytearray(value.tobytes())
    return torch.frombuffer(data, dtype=getattr(torch, name)).reshape(value.shape)


def read_values(folder, prefix, declarations):
    readers = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    values = []
    for i, declaration in enumerate(declarations):
        message, to_numpy = readers[declaration.type.WhichOneof("value")]
        data = (folder / f"{prefix}_{i}.pb").read_bytes()
        values.append(to_torch(to_numpy(message.FromString(data))))
    return tuple(values)


def assert_same(actual, expected):
    if expected is None or isinstance(expected, list | tuple):
        assert type(actual) is type(expected)
        for pair in zip(actual or [], expected or [], strict=True):
            assert_same(*pair)
        return
    assert actual.dtype == expected.dtype
    if actual.is_floating_point() and actual.element_size() == 1:
        torch.testing.assert_close(actual.float(), expected.float(), rtol=0, atol=0, equal_nan=True)
    elif actual.is_floating_point() and actual.element_size() == 2:
        step = torch.finfo(actual.dtype).eps
        torch.testing.assert_close(actual, expected, rtol=2 * step, atol=step, equal_nan=True)
    else:
        assert_close(actual.detach(), expected)


def arguments_for(graph, inputs):
    """Turn inputs by ONNX's names into the arguments and the keywords of `forward`."""
    defaults = {weight.name for weight in graph.initializer}
    arguments = [inputs[value.name] for value in graph.input if value.name not in defaults]
    return arguments, {name: value for name, value in inputs.items() if name in defaults}


def call(model, graph, inputs):
    """Call `model` with inputs by ONNX's names, and return a tuple."""
    arguments, keywords = arguments_for(graph, inputs)
    outputs = model(*arguments, **keywords)
    return (outputs,) if len(graph.output) == 1 else outputs


def assert_agrees_with_onnxruntime(source, code, inputs):
    tensors = {name: to_torch(value) for name, value in inputs.items()}
    expected = tuple(map(to_torch, run_onnxruntime(source, inputs).values()))
    assert_same(call(load(code), onnx.load(source).graph, tensors), expected)
