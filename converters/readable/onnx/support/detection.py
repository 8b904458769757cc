"""Operators on boxes: pooling within them, and choosing among them."""

import math

import torch
from torch import Tensor

from .arguments import pick, widened
from .core import helper


def bin_taps(start: Tensor, length: Tensor, bins: int, ratio: int, size: int) -> list[Tensor]:
    """The pixels and their weights along one axis of a box, each as [2, bins, samples a bin]."""
    samples = ratio or math.ceil(length.detach() / bins)
    count = max(samples, 1)
    middles = torch.arange(bins * count, device=start.device).reshape(bins, count) + 0.5
    points = start + middles * length / (bins * count)
    counted = (points >= -1) & (points <= size) & (samples > 0)
    points = points.clamp(0, size - 1)
    low = points.floor()
    pixels = torch.stack([low, low + 1]).long().clamp(max=size - 1)
    return [pixels, torch.stack([low + 1 - points, points - low]) * counted]


@helper
def RoiAlign(
    x: Tensor,
    boxes: Tensor,
    batch_indices: Tensor,
    *,
    opset: int,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str = "half_pixel",
) -> Tensor:
    """The mode "max" takes the largest weighted pixel, not the largest interpolated sample."""
    averages = pick({"avg": True, "max": False}, mode)
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = pick(shifts, coordinate_transformation_mode) if opset >= 16 else 0
    corners = widened(boxes) * spatial_scale - shift
    lengths = (corners[:, 2:] - corners[:, :2]).clamp(min=-math.inf if shift else 1)
    pooled = [x.new_zeros(0, x.shape[1], output_height, output_width)]
    for image, start, length in zip(batch_indices.tolist(), corners, lengths, strict=True):
        rows, down = bin_taps(start[1], length[1], output_height, sampling_ratio, x.shape[2])
        columns, across = bin_taps(start[0], length[0], output_width, sampling_ratio, x.shape[3])
        terms = x[image][:, rows[..., None, None, None], columns]
        terms = terms * down[..., None, None, None] * across
        y = terms.sum((1, 4)).mean((2, 4)) if averages else terms.amax((1, 3, 4, 6))
        pooled.append(y[None].to(x.dtype))
    return torch.cat(pooled)


def bin_maxima(x: Tensor, axis: int, first: int, last: int, bins: int) -> Tensor:
    """Pool the pixels from `first` to `last` along one axis. A bin outside x gets -inf."""
    length = max(last - first + 1, 1)
    nothing = x.new_full((*x.shape[:axis], *x.shape[axis + 1 :]), -math.inf)
    maxima = []
    for i in range(bins):
        start = max(first + i * length // bins, 0)
        end = min(first + math.ceil((i + 1) * length / bins), x.shape[axis])
        maxima.append(x.narrow(axis, start, end - start).amax(axis) if start < end else nothing)
    return torch.stack(maxima, axis)


@helper
def MaxRoiPool(
    x: Tensor, boxes: Tensor, *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Tensor:
    scaled = widened(boxes[:, 1:]) * spatial_scale
    corners = (scaled + scaled.sign() / 2).long().tolist()
    pooled = [x.new_zeros(0, x.shape[1], *pooled_shape)]
    for image, (left, top, right, bottom) in zip(boxes[:, 0].long(), corners, strict=True):
        y = bin_maxima(x[image], 1, top, bottom, pooled_shape[0])
        y = bin_maxima(y, 2, left, right, pooled_shape[1])
        pooled.append(y.masked_fill(y.isneginf(), 0)[None])
    return torch.cat(pooled)


def survivors(low: Tensor, high: Tensor, order: Tensor, limit: int, overlap: float) -> list[int]:
    """Keep boxes in `order`, but none whose IoU with a kept one is above `overlap`."""
    areas = (high - low).prod(1)
    kept: list[int] = []
    while len(order) > 0 and len(kept) < limit:
        best, order = order[0], order[1:]
        kept.append(int(best))
        sides = torch.minimum(high[best], high[order]) - torch.maximum(low[best], low[order])
        shared = sides.clamp(min=0).prod(1)
        order = order[~(shared / (areas[best] + areas[order] - shared) > overlap)]
    return kept


@helper
def NonMaxSuppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    limit = 0 if most_per_class is None else int(most_per_class)
    overlap = 0.0 if iou_threshold is None else iou_threshold.item()
    first, second = boxes.detach().chunk(2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    chosen = []
    for image, classes in enumerate(scores):
        for label, row in enumerate(classes):
            order = row.argsort(descending=True, stable=True)
            if score_threshold is not None:
                order = order[row[order] > score_threshold]
            kept = survivors(low[image], high[image], order, limit, overlap)
            chosen += [[image, label, box] for box in kept]
    return torch.tensor(chosen, dtype=torch.int64, device=boxes.device).reshape(-1, 3)
