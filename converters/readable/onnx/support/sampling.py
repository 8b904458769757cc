"""Reading an image at coordinates that are themselves computed."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import Ints, along, as_ints, pick, widened
from .core import helper, require
from .windows import Window


@helper
def AffineGrid(theta: Tensor, size: Ints, *, align_corners: int = 0) -> Tensor:
    sizes = as_ints(size)
    require(not align_corners or 1 not in sizes[2:], "aligning the corners of a single pixel")
    return functional.affine_grid(theta, sizes, bool(align_corners))


@helper
def GridSample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    """Before opset 20, the modes had the names that PyTorch gives them."""
    renamed = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    require(renamed in ("nearest", "bilinear", "bicubic"), repr(mode))
    require(x.dim() <= (4 if renamed == "bicubic" else 5), f"{mode} at a rank of {x.dim()}")
    padding = pick({name: name for name in ("zeros", "border", "reflection")}, padding_mode)
    image = widened(x) if x.is_floating_point() else x.double()
    points = grid.to(image.dtype)
    if x.dim() == 3:
        image, points = image[:, :, None], functional.pad(points, (0, 1))[:, None]
    y = functional.grid_sample(image, points, renamed, padding, bool(align_corners))
    return y.reshape(x.shape[:2] + grid.shape[1:-1]).to(x.dtype)


@helper
def DeformConv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    kernel, places = list(weight.shape[2:]), offset.shape[2:]
    window = Window(x, kernel, **attributes)
    rank, images, taps = window.rank, len(x) * offset_group, math.prod(kernel)
    shifts = widened(offset).reshape(images, *kernel, rank, *places).unbind(1 + rank)
    coordinates = []
    for i, (shift, size) in enumerate(zip(shifts, window.sizes, strict=True)):
        tap = torch.arange(kernel[i], device=x.device) * window.dilations[i]
        start = torch.arange(places[i], device=x.device) * window.strides[i] - window.before[i]
        pixel = shift + along(tap, i, 2 * rank) + along(start, rank + i, 2 * rank)
        coordinates.append((2 * pixel + 1) / size - 1)
    grid = torch.stack(coordinates[::-1], -1).reshape(images, -1, *[1] * (rank - 1), rank)
    columns = GridSample(x.reshape(images, -1, *window.sizes), grid).flatten(2)
    if mask is not None:
        columns = columns * mask.reshape(images, 1, -1)
    depth = weight.shape[1] * taps
    y = weight.reshape(group, -1, depth) @ columns.reshape(len(x), group, depth, -1)
    y = y.reshape(len(x), len(weight), *places)
    return y if bias is None else y + along(bias, 1, y.dim())
