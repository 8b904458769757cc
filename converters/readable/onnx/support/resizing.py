"""Resampling, one axis at a time. Coordinates are in single precision, as in onnxruntime."""

import math

import torch
from torch import Tensor

from .arguments import along, as_axis, as_ints, inputs_since, pick, widened
from .core import helper, require


def source_coordinates(mode: str, size: int, resized: int, scale: Tensor, crop: Tensor) -> Tensor:
    x = torch.arange(resized, dtype=torch.float32)
    centred = (x + 0.5) / scale - 0.5
    start, end = crop * (size - 1)
    cropped = start + x * (end - start) / (resized - 1) if resized > 1 else x + (start + end) / 2
    if mode == "align_corners":
        require(abs(size * scale - resized) < 1e-3, "align_corners with a fractional size")
    choices = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - resized / (size * scale)),
        "pytorch_half_pixel": centred * (resized > 1),
        "align_corners": x * (size - 1) / max(resized - 1, 1),
        "asymmetric": x / scale,
        "tf_half_pixel_for_nn": (x + 0.5) / scale,
        "tf_crop_and_resize": cropped,
    }
    coordinates: Tensor = pick(choices, mode)
    return coordinates


def nearest_taps(x: Tensor, axis: int, source: Tensor, mode: str) -> Tensor:
    """A coordinate that only rounding keeps from a whole or a half counts as on it."""
    halves = (source * 2).round() / 2
    source = torch.where(torch.isclose(source, halves, rtol=2e-7, atol=1e-6), halves, source)
    choices = {
        "round_prefer_floor": (source - 0.5).ceil(),
        "round_prefer_ceil": (source + 0.5).floor(),
        "floor": source.floor(),
        "ceil": source.ceil(),
    }
    index = pick(choices, mode).long().clamp(0, x.shape[axis] - 1)
    return x.index_select(axis, index.to(x.device))


def weighted_taps(
    x: Tensor, axis: int, source: Tensor, a: float | None, width: float, exclude: int
) -> Tensor:
    """Filter with a cubic whose coefficient is `a`, or else a triangle, stretched by `width`."""
    reach = math.ceil(width if a is None else 2 * width)
    index = source.floor() + torch.arange(1 - reach, 1 + reach)[:, None]
    d = ((source - index).abs() / width).clamp(max=1 if a is None else 2)
    weights = 1 - d
    if a is not None:
        weights = torch.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
    if exclude:
        weights = weights * ((index >= 0) & (index < x.shape[axis]))
    terms = [
        nearest_taps(x, axis, row, "floor") * along(weight.to(x), axis, x.dim())
        for row, weight in zip(index, weights / weights.sum(0), strict=True)
    ]
    return torch.stack(terms).sum(0)


def resize_targets(
    old: Tensor, scales: Tensor | None, sizes: Tensor | None, policy: str
) -> tuple[Tensor, list[int]]:
    """The scale and the new size of each axis, from whichever of them is given."""
    if sizes is not None and sizes.numel() > 0:
        scales = sizes.to(old) / old
        common = pick({"stretch": None, "not_larger": torch.min, "not_smaller": torch.max}, policy)
        if common is None:
            return scales, as_ints(sizes)
        return common(scales).expand_as(old), as_ints((common(scales) * old + 0.5).long())
    if scales is None:
        raise ValueError("Resize needs scales or sizes")
    scales = scales.detach().to(old)
    new = (scales * old).long()
    changes = (new != old).any()
    require(changes or (scales == 1).all(), "scales that change no size, on which runtimes differ")
    return scales, as_ints(new)


@helper
def Resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    opset: int,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    """At opset 10 the scales are the second input, and the nearest pixel is floor's or ceil's."""
    transformation = coordinate_transformation_mode if opset >= 11 else "asymmetric"
    require(mode == "nearest" or x.is_floating_point(), "interpolating integers")
    coefficient = pick({"nearest": None, "linear": None, "cubic": cubic_coeff_a}, mode)
    chosen = [as_axis(axis, x.dim()) for axis in axes or range(x.dim())]
    old = torch.tensor([x.shape[axis] for axis in chosen], dtype=torch.float32)
    scales, new = resize_targets(
        old, scales if opset >= 11 else roi, sizes, keep_aspect_ratio_policy
    )
    whole = torch.tensor([0.0, 1.0])
    crops = whole.expand(len(chosen), 2)
    if transformation == "tf_crop_and_resize" and roi is not None:
        crops = roi.detach().to(old).reshape(2, -1).T

    y = x if mode == "nearest" else widened(x)
    outside = x.new_zeros((), dtype=torch.bool)
    for axis, size, scale, crop in zip(chosen, new, scales, crops, strict=True):
        if scale == 1 and crop.equal(whole):
            continue
        source = source_coordinates(transformation, x.shape[axis], size, scale, crop)
        if mode == "nearest":
            older_mode = "floor" if scale >= 1 else "ceil"
            y = nearest_taps(y, axis, source, nearest_mode if opset >= 11 else older_mode)
        else:
            width = max(1 / float(scale), 1) if antialias else 1
            y = weighted_taps(y, axis, source, coefficient, width, exclude_outside)
        if not crop.equal(whole):
            beyond = (source < 0) | (source > x.shape[axis] - 1)
            outside = outside | along(beyond.to(x.device), axis, x.dim())
    return (y.masked_fill(outside, extrapolation_value) if outside.dim() else y).to(x.dtype)


@helper
@inputs_since(9)
def Upsample(x: Tensor, scales: Tensor | list[float], *, mode: str = "nearest") -> Tensor:
    return Resize(x, torch.as_tensor(scales, dtype=torch.float32), opset=10, mode=mode)
