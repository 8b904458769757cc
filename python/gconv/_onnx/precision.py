"""Runs a graph in another float dtype than its file has, as after `.double()` or `.half()`.

Constants, and floats that are computed from sizes, keep the file's dtype until they meet a tensor
of the new one. So a size is never rounded to half precision.
"""

from collections.abc import Sequence
from typing import Any

import torch

from gconv._storage import tensor_codec

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FLOAT_CODES = tuple(int(tensor_codec.encode_dtype(dtype)) for dtype in FLOATS)
# The float inputs of these, after the first, are about sizes.
RESIZES = ("Resize", "Upsample")


def is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.dtype in FLOATS


def converted(x: Any, dtype: torch.dtype) -> Any:
    """What is finite stays so, since graphs multiply masks by the lowest number there is."""
    if isinstance(x, list | tuple):
        return type(x)(converted(item, dtype) for item in x)
    if not is_float(x) or x.dtype == dtype:
        return x
    y, limits = x.to(dtype), torch.finfo(dtype)
    if limits.max >= torch.finfo(x.dtype).max:
        return y
    return torch.where(x.isinf(), y, y.clamp(limits.min, limits.max))


def reaches(op: str, inputs: list[Any], dtype: torch.dtype) -> bool:
    """Whether an operator's float results are to be converted to `dtype`, which an input has."""
    return op not in RESIZES and any(is_float(x) and x.dtype == dtype for x in inputs)


def adapted(
    op: str, inputs: list[Any], attributes: dict[str, Any], dtype: torch.dtype
) -> tuple[list[Any], dict[str, Any]]:
    """Return the arguments for such an operator. It computes in the widest of their dtypes."""
    if op == "Cast" and attributes["to"] in _FLOAT_CODES:
        return inputs, {"to": dtype}
    dtypes = [x.dtype for x in inputs if is_float(x)]
    if all(each == dtype for each in dtypes):
        return inputs, attributes
    widest = torch.float64 if torch.float64 in dtypes else torch.float32
    return [converted(x, widest) for x in inputs], attributes


def new_dtype(tensors: Sequence[tuple[torch.dtype | None, Any]]) -> torch.dtype | None:
    """Given the file's dtype for each tensor, return the first float dtype that replaces one."""
    for declared, x in tensors:
        if declared in FLOATS and is_float(x) and x.dtype != declared:
            dtype: torch.dtype = x.dtype
            return dtype
    return None
