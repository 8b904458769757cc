"""The example that an archive keeps. By default it has no values: they are often real records."""

import json
from typing import Any

import torch

from gconv import _ir as ir
from gconv import _native
from gconv._capture.arguments import Flattener
from gconv._capture.module_graph import Capture
from gconv._error import Code, Error


def add(record: ir.Module, captured: Capture, outputs: Any, *, keep_values: bool) -> None:
    def store(value: Any) -> ir.TensorId:
        # An integer that is an input is a size, and so part of the example's shape.
        if keep_values or not torch.is_tensor(value):
            return captured.writer.add(torch.as_tensor(value).detach().clone())
        return captured.writer.add_shape_of(value)

    inputs = [(name, store(leaf.value)) for name, leaf in captured.inputs.items()]
    results = [] if outputs is None else _named(record, outputs)
    record.examples.append(ir.Example(inputs, [(name, store(value)) for name, value in results]))


def _named(record: ir.Module, outputs: Any) -> list[tuple[str, torch.Tensor]]:
    """Return the tensors among `outputs`, under the names that a session gives."""
    flattener = Flattener(objects_as_records=True)
    flattener.describe(outputs, ())
    given = [leaf.value for leaf in flattener.leaves]
    ports = [x for x in json.loads(_native.Module.of(record).inspect())["outputs"] if x["dtype"]]
    if [tensor.dim() for tensor in given] != [len(port["shape"]) for port in ports]:
        wanted = ", ".join(port["type"] for port in ports)
        raise Error(Code.INVALID_INPUT, f"example_outputs is not what the module returns: {wanted}")
    return [(port["name"], tensor) for port, tensor in zip(ports, given, strict=True)]
