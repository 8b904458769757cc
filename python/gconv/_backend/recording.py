"""What a Recorder keeps of one graph, and its reproducer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import fx

from gconv import _ir as ir
from gconv import _native
from gconv._backend.dynamo_graph import DynamoGraph
from gconv._error import Code, Error
from gconv._storage import tensor_codec
from gconv._torch import symbolic


@dataclass
class Input:
    """How to rebuild a tensor. The extension reads this as a repro::Input."""

    dtype: ir.DType
    shape: list[int]
    strides: list[int]
    device: torch.device
    requires_grad: bool
    leaf: bool
    low: float
    high: float
    values: _native.Storage | None
    name: str = ""
    seed: int = 0

    def placeholder(self) -> torch.Tensor:
        """A tensor to trace with. Only a number's element is ever read."""
        dtype = tensor_codec.decode_dtype(self.dtype)
        tensor = torch.empty_strided(self.shape, self.strides, dtype=dtype, device=self.device)
        if not self.shape:
            tensor.fill_(self.low)
        return tensor.requires_grad_(self.requires_grad)


def _describe(tensor: torch.Tensor, real: bool) -> Input:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not plain or tensor.is_nested:
        raise Error(Code.UNSUPPORTED, "it is sparse or nested, or of a subclass")
    data = tensor.detach()
    return Input(
        tensor_codec.encode_dtype(tensor.dtype),
        list(tensor.shape),
        list(tensor.stride()),
        tensor.device,
        tensor.requires_grad,
        tensor.is_leaf,
        *_range(data),
        tensor_codec.row_major(data.to("cpu", copy=True)) if real and not data.is_meta else None,
    )


def _range(tensor: torch.Tensor) -> tuple[float, float]:
    """The least and the greatest of the finite elements, if there are any."""
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    if tensor.is_meta or tensor.numel() == 0:
        return (-1.0, 1.0) if tensor.is_floating_point() else (0, 1)
    if not tensor.is_floating_point():
        low, high = tensor.long().aminmax()
        return int(low), int(high)
    tensor = tensor.float() if tensor.element_size() == 1 else tensor
    ends = torch.stack(tensor.aminmax())
    if not ends.isfinite().all() and (finite := tensor[tensor.isfinite()]).numel():
        ends = torch.stack(finite.aminmax())
    return float(ends[0]), float(ends[1])


class Recording:
    """One graph. Making this is cheap and cannot fail. It is captured only when it is saved."""

    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any], real_inputs: bool) -> None:
        self._graph = DynamoGraph(module)
        self._inputs: list[Any] = []
        self._problem = ""
        for node, value in zip(self._graph.inputs, map(symbolic.concrete, inputs), strict=True):
            try:
                kept = _describe(value, real_inputs) if torch.is_tensor(value) else value
                self._inputs.append(kept)
            except RuntimeError as error:
                self._problem = f"the input {node.name} cannot be rebuilt: {error}"

    def save(self, path: Path) -> None:
        if self._problem:
            raise Error(Code.UNSUPPORTED, self._problem)
        values = [kept.placeholder() if isinstance(kept, Input) else kept for kept in self._inputs]
        try:
            record, positions = self._graph.capture(values, dynamic=True)
        except Error:
            record, positions = self._graph.capture(values, dynamic=False)
        inputs: list[Input] = []
        for name, position in positions.items():
            kept = self._inputs[position]
            kept = kept if isinstance(kept, Input) else _describe(torch.tensor(kept), False)
            inputs.append(replace(kept, name=name, seed=len(inputs)))
        _native.write_reproducer(record, inputs, path)
