"""Models of one node, run on tensors of any dtype."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import gconv, on_device
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


def run_gconv(model, inputs, device="cpu", code=0, options=()):
    """Return the outputs of a model's file in order, or the message if it is to fail."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i, (key, array) in enumerate(inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(array, key), folder / f"input_{i}.pb")
        files = ("--inputs", folder, "--outputs", folder, "--device", device)
        result = gconv("run", model, *files, *options, code=code, env=on_device(device))
        outputs = [folder / f"output_{i}.pb" for i, _ in enumerate(folder.glob("output_*"))]
        arrays = [numpy_helper.to_array(onnx.load_tensor(path)) for path in outputs]
        return arrays if code == 0 else result.stderr


def run_on_one_thread(model, inputs):
    """Return onnxruntime's outputs in order. More threads would change its quantised LSTM's."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options).run(None, inputs)


class Node:
    """An operator on arrays. The first `fed` are the model's inputs, and the rest its weights."""

    def __init__(self, op, *arrays, fed=1, outputs=1, opset=21, domain="", **attributes):
        names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
        given = [(name, np.asarray(x)) for name, x in zip(names, arrays, strict=True) if name]
        results = [f"y{i}" for i in range(outputs)]
        self.op, self.inputs = op, dict(given[:fed])
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **attributes)],
            op,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in given[:fed]
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [numpy_helper.from_array(array, name) for name, array in given[fed:]],
        )
        imports = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
        self.model = helper.make_model(graph, opset_imports=imports, ir_version=11)

    def __repr__(self):
        return self.op

    def _through_a_file(self, run, *arguments):
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(self.model, file.name)
            return run(file.name, self.inputs, *arguments)

    def in_gconv(self, device="cpu"):
        # A backend may change its kernels after the first run.
        return self._through_a_file(run_gconv, device, 0, ("--repeat", 2))

    def in_onnxruntime(self):
        return self._through_a_file(run_on_one_thread)

    def failure(self, code):
        return self._through_a_file(run_gconv, "cpu", code)
