"""Saves a module that was loaded from ONNX as that graph, with the weights that it has now."""

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Error
from gconv._model import compile_settings
from gconv._onnx import weights
from gconv._onnx.module import OnnxModule
from gconv._storage import tensor_codec
from gconv._torch import wrappers


def find(target: object) -> OnnxModule | None:
    """Return the loaded ONNX model that `target` is, compiled or not."""
    module = wrappers.unwrap(target) if isinstance(target, nn.Module) else None
    return module if isinstance(module, OnnxModule) else None


def why_stale(target: nn.Module, module: OnnxModule) -> str | None:
    """Say why the graph no longer describes the module, if it does not."""
    if wrappers.customises_call(target) or wrappers.customises_call(module):
        return "it has a hook or another forward"
    for weight in module._gconv_program.weights:
        now = weights.get(module, weight)
        if now.dtype != weight.dtype:
            return f"{weight.path!r} is now {now.dtype}, not {weight.dtype}"
        if now.shape != weight.shape:
            return f"{weight.path!r} now has the shape {list(now.shape)}, not {list(weight.shape)}"
    return None


def describe(target: nn.Module, module: OnnxModule) -> tuple[ir.Module, list[str]]:
    """Return the record for `Program.complete`, and a phrase for each thing that it leaves out."""
    program = module._gconv_program
    record = program.record({x.tensor: _storable(module, x) for x in program.weights})
    known = {weight.path for weight in program.weights}
    # The tensors of a parametrization are stored as the weight that they give.
    unused = (x for x in module.state_dict() if x not in known and "parametrizations." not in x)
    omitted = [f"{name} (the graph does not use it)" for name in unused]
    if compilation := wrappers.compilation_of(target):
        record.compile_settings = [compile_settings.describe("", compilation)]
        omitted += (f"{name} (an argument of torch.compile)" for name in compilation.unrecorded)
    return record, omitted


def _storable(module: OnnxModule, weight: weights.Weight) -> torch.Tensor:
    tensor = weights.get(module, weight)
    try:
        tensor_codec.require_storable(tensor)
    except Error as error:
        raise Error(error.code, f"{weight.path}: {error}") from None
    return tensor
