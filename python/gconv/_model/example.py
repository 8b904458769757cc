"""gconv.Example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Example:
    """The arguments of one call for `save` to trace. `dynamic_shapes` is as for `torch.export`."""

    args: Any = ()
    kwargs: Mapping[str, Any] | None = None
    dynamic_shapes: Mapping[str, Any] | Sequence[Any] | None = None


Example.__module__ = "gconv"


class InferenceExample(Example):
    """Its graph need hold only in this mode, with no gradients and in this dtype.

    That spares the traces which would show where else it holds.
    """
