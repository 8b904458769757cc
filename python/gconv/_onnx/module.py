"""The module that `load` builds from an ONNX graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _native
from gconv._onnx import inputs, precision, weights
from gconv._onnx.interpreter import Interpreter
from gconv._onnx.program import Program
from gconv._storage import tensor_codec
from gconv._torch import nn_internals

_CPU = torch.device("cpu")


class OnnxModule(nn_internals.Movable):
    """Takes its inputs in order or by name. Returns its output, or a tuple if it has several."""

    def __init__(self, program: Program, device: torch.device) -> None:
        super().__init__()
        self._gconv_program = program
        self._gconv_device = device
        self._gconv_constants = program.constants_on(device)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        program = self._gconv_program
        bound = inputs.bind(program.inputs, args, kwargs)
        state = {weight.tensor: weights.get(self, weight) for weight in program.weights}
        floats = [
            (x.dtype, state[x.tensor]) for x in program.weights if x.dtype in precision.FLOATS
        ]
        dtype = precision.new_dtype(floats or [(each.dtype, x) for each, x in bound])
        for each, x in bound:
            inputs.check(each, x, dtype)

        interpreter = Interpreter({**self._gconv_constants, **state}, self._gconv_device, dtype)
        results = interpreter.results(program.plan, {each.value: x for each, x in bound})
        return results if dtype is None else precision.converted(results, dtype)

    def _gconv_moved(self, destination: Callable[[torch.device], torch.device]) -> None:
        self._gconv_device = destination(self._gconv_device)
        self._gconv_constants = self._gconv_program.constants_on(self._gconv_device)


def is_onnx(record: ir.Module) -> bool:
    """Only a graph from PyTorch says how Python calls it."""
    main = record.functions[0] if record.functions else None
    return main is not None and main.role == ir.Role.METHOD and main.signature is None


def build(
    stored: _native.Module, record: ir.Module, device: torch.device | None, mapped: list[Any]
) -> OnnxModule:
    program = Program(stored, record)
    reader = tensor_codec.Reader(replace(record.state, entries=[]), device or _CPU, mapped)
    with reader.batch():
        tensors = [reader.tensor(ir.TensorId(weight.tensor)) for weight in program.weights]
    module = OnnxModule(program, device or _CPU)
    buffers = {record.state.entries[position].tensor for position in stored.onnx_buffers()}
    for weight, tensor in zip(program.weights, tensors, strict=True):
        if weight.dtype in precision.FLOATS and weight.tensor not in buffers:
            # Exporters store the numbers in a model's code, such as an epsilon, as scalars.
            tensor = nn.Parameter(tensor, requires_grad=tensor.dim() > 0)
        weights.put(module, weight, tensor)
    return module.eval()
