"""Single ONNX nodes with their inputs, and running them beside an oracle."""

from typing import NamedTuple

import numpy as np
import onnx
from harness import assert_close, run_onnxruntime
from onnx import helper, numpy_helper
from package import gconv


class Row(NamedTuple):
    opset: int
    op: str  # With its domain before it, if that is not ONNX's own.
    inputs: tuple  # None is one that is left out.
    outputs: int | tuple  # How many, or the positions of those that are wanted.
    attributes: dict

    def __str__(self):
        return f"{self.op.rpartition('.')[2]}-{self.opset}"


def row(opset, op, *inputs, outputs=1, **attributes):
    return Row(opset, op, inputs, outputs, attributes)


def ints(*values):
    return np.int64(values)


def write_model(path, rows, constant=True):
    """Write rows of one opset side by side, and return the model's inputs.

    All but first inputs are weights if `constant`.
    """
    nodes, inputs, weights, opsets = [], {}, [], {"": rows[0].opset}
    for n, (_, op, arrays, outputs, attributes) in enumerate(rows):
        names = ["" if array is None else f"x{n}_{i}" for i, array in enumerate(arrays)]
        wanted = range(outputs) if isinstance(outputs, int) else outputs
        results = [f"y{n}_{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
        domain, _, op = op.rpartition(".")
        opsets.setdefault(domain, 1)
        nodes.append(helper.make_node(op, names, results, domain=domain, **attributes))
        for name, array in zip(names, map(np.asarray, arrays), strict=True):
            if name and constant and name != names[0]:
                weights.append(numpy_helper.from_array(array, name))
            elif name:
                inputs[name] = array.copy()  # In row-major order.
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output if name]
    graph = helper.make_graph(nodes, "g", declared, results, weights)
    imports = [helper.make_opsetid(*item) for item in opsets.items()]
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=10), path)
    return inputs


def run_gconv(session, inputs):
    results = session(**inputs)
    return results if isinstance(results, tuple) else (results,)


def check_model(path, inputs, expected=None):
    """Require these outputs in order, or else onnxruntime's."""
    named = run_onnxruntime(path, inputs) if expected is None else dict(enumerate(expected))
    session = gconv.Session(path, threads=1)
    # The second call takes another path through the CPU backend.
    for _ in range(2):
        for actual, (name, wanted) in zip(run_gconv(session, inputs), named.items(), strict=True):
            try:
                assert_close(actual, wanted)
            except AssertionError as error:
                raise AssertionError(f"output {name}: {error}") from None


def check(rows, folder, constant=True, expected=None):
    path = folder / "model.onnx"
    check_model(path, write_model(path, rows, constant), expected)


def run(case, folder, constant=False):
    path = folder / "model.onnx"
    inputs = write_model(path, [case], constant)
    return run_gconv(gconv.Session(path, threads=1), inputs)


def mutations(case):
    """The case with one input or attribute spoilt, in each of several ways."""
    extremes = (0, -1, -7, 2**62, -(2**63))
    for i, x in enumerate(case.inputs):
        if x is None:
            continue
        x = np.asarray(x)
        spoilt = [None, x[None], np.zeros((), x.dtype), x.reshape(-1), x.astype(bool)]
        spoilt += [x[:0], x[..., :0], x[..., 1:]] if x.ndim else []
        if x.dtype == np.int64:
            spoilt += [np.full_like(x, value) for value in extremes]
        elif x.dtype.kind == "f":
            spoilt += [np.full_like(x, value) for value in (np.nan, -np.inf)]
        for other in spoilt:
            yield case._replace(inputs=(*case.inputs[:i], other, *case.inputs[i + 1 :]))
    for name, value in case.attributes.items():
        spoilt = [None, "?", np.nan, *extremes]
        if isinstance(value, list):
            spoilt = [
                None,
                value * 2,
                value[1:] or None,
                *([each] * len(value) for each in extremes),
            ]
        for other in spoilt:
            yield case._replace(attributes=case.attributes | {name: other})


def assert_survives_mutation(case, folder):
    """Each mutation runs, or raises an error that blames the model. Some must do the latter."""
    codes = set()
    for mutation in mutations(case):
        try:
            run(mutation, folder)
        except gconv.Error as error:
            assert error.code in (2, 3, 4), f"{mutation!r}: {error}"
            codes.add(error.code)
    assert codes
