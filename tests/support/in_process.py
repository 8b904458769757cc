"""Runs small ONNX models in a gconv.Session and in onnxruntime, on values of any kind."""

import importlib

import numpy as np
import onnxruntime
from harness import assert_close
from package import gconv

backend = importlib.import_module(f"{gconv.__name__}.onnx_backend")


def run(model, **inputs):
    return backend.run_model(model, inputs, threads=1)


def assert_alike(actual, expected):
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple)
        for found, wanted in zip(actual, expected, strict=True):
            assert_alike(found, wanted)
    elif expected is None:
        assert actual is None
    else:
        assert isinstance(actual, np.ndarray)
        assert_close(actual, expected)


def check(model, *input_sets):
    """Require onnxruntime's outputs for each set of inputs, from one session."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    theirs = onnxruntime.InferenceSession(model.SerializeToString(), options)
    ours = backend.prepare(model, threads=1)
    results = [ours.run(inputs) for inputs in input_sets]
    for inputs, outputs in zip(input_sets, results, strict=True):
        assert_alike(outputs, theirs.run(None, inputs))
