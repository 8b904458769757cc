"""Arithmetic on sizes, in Python's own integers.

ONNX computes sizes in tensors. Reading one back would break a compiled graph, and stall a GPU.
Each rule takes what its operator's helper does, and returns None to leave the work to that.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from gconv import _ir as ir
from gconv._torch import symbolic

MAX_LENGTH = 16  # The pads of eight axes.
_DTYPES = {
    int(ir.DType.int64): torch.int64,
    int(ir.DType.int32): torch.int32,
    int(ir.DType.bool): torch.bool,
}


class Sizes:
    """A small integer or bool tensor. Under a compiler, its items may be symbolic."""

    def __init__(
        self, items: list[Any], shape: tuple[int, ...], dtype: torch.dtype = torch.int64
    ) -> None:
        self.items, self.shape, self.dtype = items, shape, dtype

    def with_items(self, items: list[Any], shape: tuple[int, ...] | None = None) -> "Sizes":
        """The result is a vector, unless it is given another shape."""
        return Sizes(items, (len(items),) if shape is None else shape, self.dtype)

    def tensor(self, device: torch.device) -> torch.Tensor:
        if not self.items:
            return torch.empty(self.shape, dtype=self.dtype, device=device)
        # torch.tensor would fix each symbolic size at its present value.
        items = [torch.full((), n, dtype=self.dtype, device=device) for n in self.items]
        return torch.stack(items).reshape(self.shape) if self.shape else items[0]


def fits(tensor: ir.Tensor) -> bool:
    is_small = len(tensor.sizes) <= 1 and math.prod(tensor.sizes) <= MAX_LENGTH
    return is_small and tensor.dtype in _DTYPES


def _vector(items: list[Any]) -> Sizes:
    return Sizes(items, (len(items),))


def _shape(x: torch.Tensor | Sizes, *, start: int = 0, end: int | None = None) -> Sizes:
    return _vector(list(x.shape)[start:end])


def _size(x: torch.Tensor | Sizes) -> Sizes:
    return Sizes([math.prod(x.shape)], ())


def _constant(**attributes: Any) -> Sizes | None:
    if "value_int" in attributes:
        return Sizes([attributes["value_int"]], ())
    if "value_ints" in attributes:
        return _vector(attributes["value_ints"])
    return attributes.get("value")


def _constant_of_shape(shape: list[int], *, value: Sizes | None = None) -> Sizes | None:
    if value is None or len(shape) != 1 or not _is_constant_length(shape[0]):
        return None
    return value.with_items(value.items * shape[0])


def _is_constant_length(length: int) -> bool:
    """A symbolic length would be fixed by making a list of it."""
    return symbolic.is_static(length) and 0 <= length <= MAX_LENGTH


def _identity(x: Sizes) -> Sizes:
    return x


def _cast(x: Sizes, *, to: int, **_: Any) -> Sizes | None:
    if to not in _DTYPES:
        return None
    if _DTYPES[to] == torch.bool:
        return Sizes([bool(n != 0) for n in x.items], x.shape, torch.bool)
    items = [int(n) for n in x.items] if x.dtype == torch.bool else x.items
    return _if_in_range(Sizes(items, x.shape, _DTYPES[to]))


def _gather(x: Sizes, indices: Sizes, *, axis: int = 0) -> Sizes | None:
    if len(x.shape) != 1 or axis not in (0, -1):
        return None
    return x.with_items([x.items[i] for i in indices.items], indices.shape)


def _slice(
    x: Sizes,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Sizes | None:
    # From before the first item, ONNX goes back over that one, and Python over none.
    if not x.shape or len(starts) != 1 or starts[0] < -x.shape[0]:
        return None
    if axes not in (None, [0], [-len(x.shape)]):
        return None
    rows = list(range(x.shape[0]))[starts[0] : ends[0] : steps[0] if steps else 1]
    width = math.prod(x.shape[1:])
    items = [x.items[row * width + i] for row in rows for i in range(width)]
    return x.with_items(items, (len(rows), *x.shape[1:]))


def _concat(*xs: Sizes, axis: int) -> Sizes | None:
    if axis not in (0, -1) or any(len(x.shape) != 1 for x in xs):
        return None
    return xs[0].with_items([n for x in xs for n in x.items])


def _unsqueeze(x: Sizes, axes: list[int]) -> Sizes | None:
    return x.with_items(x.items) if x.shape == () and axes in ([0], [-1]) else None


def _squeeze(x: Sizes, axes: list[int] | None = None) -> Sizes | None:
    return x.with_items(x.items, ()) if x.shape == (1,) and axes in (None, [0], [-1]) else None


def _reshape(x: Sizes, shape: list[int], *, allowzero: int = 0) -> Sizes | None:
    if not all(symbolic.is_static(n) and (n > 0 or n == -1) for n in shape) or shape.count(-1) > 1:
        return None
    known = abs(math.prod(shape))
    shape = [len(x.items) // known if n == -1 else n for n in shape]
    return x.with_items(x.items, tuple(shape)) if math.prod(shape) == len(x.items) else None


def _transpose(x: Sizes, *, perm: list[int] | None = None) -> Sizes | None:
    """Exporters put pads in ONNX's order by way of a matrix."""
    if len(x.shape) != 2 or perm not in (None, [1, 0]):
        return None
    rows, columns = x.shape
    items = [n for column in range(columns) for n in x.items[column::columns]]
    return x.with_items(items, (columns, rows))


def _reduce_prod(
    x: Sizes, axes: list[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Sizes | None:
    if len(x.shape) != 1 or noop_with_empty_axes or axes not in (None, [0], [-1]):
        return None
    return _if_in_range(x.with_items([math.prod(x.items)], (1,) if keepdims else ()))


def _if_in_range(x: Sizes) -> Sizes | None:
    """Python's integers do not wrap around, as ONNX's do."""
    limit = 2**31 if x.dtype == torch.int32 else 2**63
    overflows = any(symbolic.is_static(n) and not -limit <= n < limit for n in x.items)
    return None if overflows else x


def _elementwise(function: Callable[..., Any], *, is_test: bool = False) -> Callable[..., Any]:
    """`function` gives None for the items that it leaves to the helper."""

    def rule(*xs: Sizes, **attributes: Any) -> Sizes | None:
        lengths = [len(x.items) for x in xs if len(x.items) != 1] or [1]
        if any(length != lengths[0] for length in lengths) or any(len(x.shape) > 1 for x in xs):
            return None
        columns = [x.items * lengths[0] if len(x.items) == 1 else x.items for x in xs]
        items = [function(*row, **attributes) for row in zip(*columns, strict=True)]
        if any(n is None for n in items):
            return None
        shape = (len(items),) if any(x.shape for x in xs) else ()
        if is_test:
            return Sizes([bool(n) for n in items], shape, torch.bool)
        return _if_in_range(xs[-1].with_items(items, shape))

    return rule


def _range(start: Sizes, limit: Sizes, delta: Sizes, device: torch.device) -> torch.Tensor:
    first, last, step = start.items[0], limit.items[0], delta.items[0]
    # torch refuses a limit that lies behind the start.
    further: Callable[[int, int], int] = torch.sym_max if step > 0 else torch.sym_min
    return torch.arange(first, further(first, last), step, dtype=start.dtype, device=device)


# These need no more of a tensor than its shape.
MEASURES: dict[str, Callable[..., Sizes]] = {"Shape": _shape, "Size": _size}
# These make a tensor from sizes, on the device that they are given last.
FACTORIES: dict[str, Callable[..., torch.Tensor]] = {"Range": _range}
RULES: dict[str, Callable[..., Sizes | None]] = {
    "Abs": _elementwise(abs),
    "Add": _elementwise(operator.add),
    "And": _elementwise(operator.and_, is_test=True),
    "Cast": _cast,
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    # Python rounds a quotient down and ONNX towards zero, so they agree where both are positive.
    "Div": _elementwise(lambda a, b: a // b if a >= 0 and b > 0 else None),
    "Equal": _elementwise(operator.eq, is_test=True),
    "Gather": _gather,
    "Greater": _elementwise(operator.gt, is_test=True),
    "GreaterOrEqual": _elementwise(operator.ge, is_test=True),
    "Identity": _identity,
    "Less": _elementwise(operator.lt, is_test=True),
    "LessOrEqual": _elementwise(operator.le, is_test=True),
    "Max": _elementwise(lambda *items: functools.reduce(torch.sym_max, items)),
    "Min": _elementwise(lambda *items: functools.reduce(torch.sym_min, items)),
    "Mod": _elementwise(lambda a, b, fmod=0: a % b if b > 0 and (not fmod or a >= 0) else None),
    "Mul": _elementwise(operator.mul),
    "Neg": _elementwise(operator.neg),
    "Not": _elementwise(operator.not_, is_test=True),
    "Or": _elementwise(operator.or_, is_test=True),
    "ReduceProd": _reduce_prod,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Sub": _elementwise(operator.sub),
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
    "Where": _elementwise(lambda condition, a, b: a if condition else b),
}
