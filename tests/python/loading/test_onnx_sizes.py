"""Arithmetic on sizes gives the same in Python's integers as it does in tensors."""

import random

import numpy as np
import pytest
import torch
from onnx import helper, numpy_helper
from package import gconv

SHAPES = [(), (1,), (1,), (3,), (3,), (4,), (0,), (2, 2), (3, 2)]


def numbers(shape=None, low=-4, high=4):
    shape = random.choice(SHAPES) if shape is None else shape
    values = [random.randint(low, high) for _ in range(int(np.prod(shape)))]
    return np.array(values, np.int64).reshape(shape)


def flags():
    return np.array(numbers() > 0)


def axis():
    return numbers((1,), -2, 1)


def pair():
    return [numbers(), numbers()], {}


# Each makes the inputs and the attributes of a node, which need not be valid.
NODES = dict.fromkeys(["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "Greater"], pair)
NODES |= {
    "Abs": lambda: ([numbers()], {}),
    "And": lambda: ([flags(), flags()], {}),
    "Cast": lambda: ([random.choice([numbers, flags])()], {"to": random.choice([1, 6, 7, 9])}),
    "Concat": lambda: ([numbers(), numbers()], {"axis": random.randint(-1, 1)}),
    "ConstantOfShape": lambda: ([numbers(low=0)], {"value": numpy_helper.from_array(axis())}),
    "Gather": lambda: ([numbers(), numbers(low=-2, high=2)], {"axis": random.randint(-1, 1)}),
    "Mod": lambda: ([numbers(), numbers()], {"fmod": random.randint(0, 1)}),
    "Not": lambda: ([flags()], {}),
    "Range": lambda: ([numbers(()), numbers(()), numbers(())], {}),
    "ReduceProd": lambda: ([numbers(), axis()], {"keepdims": random.randint(0, 1)}),
    "Reshape": lambda: ([numbers(), numbers((random.randint(0, 2),), -1, 3)], {}),
    "Shape": lambda: ([numbers()], {"start": random.randint(-3, 3), "end": random.randint(-3, 3)}),
    "Slice": lambda: (
        [numbers(), numbers((1,), -6, 6), numbers((1,), -6, 6), axis(), numbers((1,), -2, 2)],
        {},
    ),
    "Squeeze": lambda: ([numbers(), axis()], {}),
    "Transpose": lambda: ([numbers()], {}),
    "Unsqueeze": lambda: ([numbers(), axis()], {}),
    "Where": lambda: ([flags(), numbers(), numbers()], {}),
}


def load(op, inputs, attributes):
    """Each input has its value as a default."""
    node = helper.make_node(op, list(inputs), ["y"], **attributes)
    weights = [numpy_helper.from_array(x, name) for name, x in inputs.items()]
    declared = [helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in weights]
    result = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([node], "graph", declared, [result], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    return gconv.load(model.SerializeToString())


@pytest.mark.parametrize("op", NODES)
def test_constants_give_what_tensors_do(op):
    random.seed(op)
    valid = 0
    for _ in range(150):
        arrays, attributes = NODES[op]()
        inputs = {f"x{i}": x for i, x in enumerate(arrays)}
        model = load(op, inputs, attributes)
        try:
            expected = model(**{name: torch.from_numpy(x) for name, x in inputs.items()})
        except (IndexError, RuntimeError, ValueError):
            continue
        torch.testing.assert_close(model(), expected, msg=f"{inputs} {attributes}")
        valid += 1
    assert valid >= 10
