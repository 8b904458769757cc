"""ONNX's own runner drives gconv.onnx_backend. Each case passes, or is a refusal on the list."""

import importlib
import os
import re
import types
import unittest

import ml_dtypes
import numpy as np
import onnx
import onnx_corpus
import onnx_expectations
import pytest
from onnx import helper
from onnx.backend.test import BackendTest
from onnx_cases import parse, rand
from package import gconv, raises

backend = importlib.import_module("gconv.onnx_backend")

CATEGORIES = {
    "node": "OnnxBackendNodeModelTest",
    "simple": "OnnxBackendSimpleModelTest",
    "pytorch-converted": "OnnxBackendPyTorchConvertedModelTest",
    "pytorch-operator": "OnnxBackendPyTorchOperatorModelTest",
}
# These expect 1.9e-7, the rounding of an f32 transform, where the exact result is 0.
NOISY = {name: {"atol": 2e-7} for name in ("test_dft_inverse", "test_dft_inverse_opset19")}
# The runner skips a model that is not compatible. Without that function it shows what gconv does.
INSISTENT = types.SimpleNamespace(prepare=backend.prepare, supports_device=backend.supports_device)


class Runner(BackendTest):
    """ONNX's comparison, but for sequences, whose lengths it ignores and whose scalars break it."""

    @classmethod
    def assert_similar_outputs(cls, expected, actual, rtol, atol, model_dir=None):
        for wanted, found in zip(expected, actual, strict=True):
            assert type(found) is type(wanted)
            if isinstance(wanted, list):
                cls.assert_similar_outputs(wanted, found, rtol, atol)
            elif model_dir and "bernoulli" in model_dir:
                assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
                assert set(found.flat) <= {0, 1}
            elif wanted is not None:
                super().assert_similar_outputs([wanted], [found], rtol, atol)


def brief(error):
    """Return a refusal's reason, without the names of nodes."""
    reason = str(error).removeprefix("gconv can convert this model, but ")
    return re.sub(r' "[^"]*"(\.\.\.)?(?=:)| \(\d+ nodes?\)', "", reason)


def test_every_case_passes_or_is_a_listed_refusal():
    usual, insistent = (Runner(each, None, NOISY).test_cases for each in (backend, INSISTENT))
    refused, wrong = {}, {}
    for path in onnx_corpus.models():
        name, category = onnx_expectations.name_of(path), CATEGORIES[path.parents[1].name]
        method = f"{path.parent.name}_cpu"
        try:
            try:
                getattr(usual[category](method), method)()
            except unittest.SkipTest:
                getattr(insistent[category](method), method)()
                wrong[name] = "it is said not to be compatible, but passes"
        except gconv.Error as error:
            (refused if error.code == 4 else wrong)[name] = brief(error)
        except AssertionError as error:
            wrong[name] = str(error)
    if os.environ.get("GCONV_RENEW_REFUSED"):
        onnx_expectations.renew(refused)
    assert not wrong, "\n".join(f"{name}: {reason}" for name, reason in wrong.items())
    listed = onnx_expectations.refused()
    assert not {name: reason for name, reason in refused.items() if name not in listed}


def test_inputs_and_outputs_go_by_position_or_name():
    model = parse('g (float[2] x, float[2] "y.1") => (float[2] sum, float[2] "0") {'
                  ' sum = Add(x, "y.1")  "0" = Sub(x, "y.1") }')  # fmt: skip
    x, y = rand(2), rand(2, seed=1)
    prepared = backend.prepare(model, "CPU", threads=1, rtol=0)
    for outputs in (prepared.run([x, y]), backend.run_model(model, {"y.1": y, "x": x})):
        np.testing.assert_array_equal(outputs, [x + y, x - y])
        np.testing.assert_array_equal([outputs["0"], outputs.sum], [x - y, x + y])


def test_one_node_runs_at_the_opset_that_is_asked_for():
    x, top = np.float32([-2, 0, 2]), np.float32(1)
    clip = helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert backend.run_node(clip, [x, top])[0].tolist() == [-2, 0, 1]
    old = helper.make_node("Clip", ["x"], ["y"], min=-1.0)
    assert backend.run_node(old, x, opset_version=10)["y"].tolist() == [-1, 0, 2]
    join = helper.make_node("ConcatFromSequence", ["parts"], ["y"], axis=0)
    assert backend.run_node(join, [[x, x[:1]]])[0].tolist() == [-2, 0, 2, -2]
    with raises(2, "1 inputs were given"):
        backend.run_node(clip, [x])


def test_devices():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU") and not backend.supports_device("CUDA:99")


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)], ids=str)
def test_every_dtype_reaches_the_model_and_comes_back(shape):
    for code in set(onnx.TensorProto.DataType.values()) - {onnx.TensorProto.UNDEFINED}:
        dtype = helper.tensor_dtype_to_np_dtype(code)
        x = np.resize([1, 0, -1, -2, 1, 1, 0], shape).astype(dtype)
        if code == onnx.TensorProto.STRING:
            x = np.resize(np.array(["", "größe", "a\0b"], object), shape)
        # The weight reaches gconv by ONNX's encoding, and so shows the packing to be that one.
        model = parse(
            "g () => (given, stored) { given = Identity(x)  stored = Identity(w) }", {"w": x}
        )
        model.graph.input.append(helper.make_tensor_value_info("x", code, shape))
        for output in backend.run_model(model, [x]):
            assert (output.dtype, output.shape) == (dtype, shape)
            np.testing.assert_equal(output.tolist(), x.tolist())


def test_a_strided_input_of_packed_elements():
    x = np.arange(-8, 7).reshape(3, 5).astype(ml_dtypes.int4).T
    assert backend.run_node(helper.make_node("Identity", ["x"], ["y"]), x)[0].tolist() == x.tolist()
