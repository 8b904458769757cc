"""ONNX's standard backend interface. This module is the backend, and it needs the onnx package.

    onnx.backend.test.BackendTest(gconv.onnx_backend)
    outputs = gconv.onnx_backend.prepare(model, "CPU").run(inputs)

A device is "CPU", "CUDA" or "CUDA:N". The options are those of `gconv.Session`; any others are
ignored, because ONNX's runner passes its own to every backend.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from gconv import _extras

_extras.require("onnx", __name__)

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

import gconv

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_SESSION_OPTIONS = ("threads", "tf32")


class _Prepared(BackendRep):
    def __init__(self, session: gconv.Session, output_names: Sequence[str]) -> None:
        self._session = session
        self._output_count = len(output_names)
        self._outputs: Any = namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Take the inputs as a list, a dict or a lone tensor. Outputs go by position or name."""
        if isinstance(inputs, Mapping):
            results = self._session(**inputs)
        else:
            results = self._session(*_as_list(inputs))
        outputs: tuple[Any, ...] = self._outputs(
            *([results] if self._output_count == 1 else results)
        )
        return outputs


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
    """Return the model, ready to run many times. Raise `gconv.Error` if an operator is missing."""
    chosen = {name: options[name] for name in _SESSION_OPTIONS if name in options}
    session = gconv.Session(model.SerializeToString(), device=device.lower(), **chosen)
    return _Prepared(session, [output.name for output in model.graph.output])


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    """Prepare the model and run it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one node on a value for each input that it names. `outputs_info` is not needed.

    `opset_version` is that of the node's domain, and the newest by default.
    """
    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        values = _as_list(inputs)
        if len(values) != len(names):
            raise gconv.Error(2, f"{len(values)} inputs were given, for {names}")
        inputs = dict(zip(names, values, strict=True))
    graph = helper.make_graph(
        [node],
        "node",
        [helper.make_value_info(name, _type_of(inputs.get(name))) for name in dict.fromkeys(names)],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    versions = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
    domain = "" if node.domain == "ai.onnx" else node.domain
    versions[domain] = options.get("opset_version", versions.get(domain, 1))
    imports = [helper.make_opsetid(*pair) for pair in versions.items()]
    return run_model(helper.make_model(graph, opset_imports=imports), inputs, device, **options)


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
    """Return whether `gconv.examine` finds nothing in the model that gconv refuses."""
    target = device.lower().partition(":")[0]
    return bool(gconv.examine(model.SerializeToString(), target=target)["supported"])


@functools.cache
def supports_device(device: str) -> bool:
    """Return whether this machine has the device, and gconv can use it."""
    try:
        run_node(helper.make_node("Neg", ["x"], ["y"]), [np.ones(1, np.float32)], device)
    except gconv.Error:
        return False
    return True


def _as_list(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, list | tuple) else [inputs]


def _type_of(value: Any) -> onnx.TypeProto:
    """Say only which kind of value it is. The call supplies the rest."""
    tensor = helper.make_tensor_type_proto(onnx.TensorProto.UNDEFINED, None)
    if value is None:
        return helper.make_optional_type_proto(tensor)
    return helper.make_sequence_type_proto(tensor) if isinstance(value, list) else tensor
