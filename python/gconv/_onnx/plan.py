"""A graph with every look-up done, in the plain types that torch.compile can read.

A value is its ValueId within its function, and a stored tensor its TensorId, both as `int`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gconv._onnx.operators import Helper


@dataclass(frozen=True)
class Block:
    """The body of a function, or a region, which also sees the values around it."""

    inputs: tuple[int, ...]
    weights: tuple[tuple[int, int], ...]  # Each is a value and its tensor.
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    result_types: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    """A helper, and the attributes for it."""

    op: str  # Its name if it is in ONNX's own domain, and otherwise empty.
    title: str  # For messages.
    helper: Helper
    outputs: int
    attributes: dict[str, Any]
    tensors: dict[str, int]
    regions: dict[str, Block]


@dataclass(frozen=True)
class Step:
    callee: Call | Block
    inputs: tuple[int | None, ...]
    outputs: tuple[int | None, ...]
    last_uses: tuple[int, ...]  # The values that no later step needs.
