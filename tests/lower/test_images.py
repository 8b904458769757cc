"""Convolution, pooling, padding and resampling, against eager PyTorch."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from lowering import in_full_runs
from torch import randn

RANKS = pytest.mark.parametrize("rank", [2, *in_full_runs(1, 3)])


def image(rank):
    return randn(2, 4, *(7, 10, 6)[:rank])


@RANKS
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolution(agrees, rank):
    conv, transposed = getattr(F, f"conv{rank}d"), getattr(F, f"conv_transpose{rank}d")
    ones, twos = [1] * rank, [2] * rank
    w, b = randn(4, 4, *(2, 3, 2)[:rank]), randn(4)

    def cases(x):
        return (
            *(conv(x, w), conv(x[0], w, b), conv(x, w[:, :2], b, 2, (1, 0, 2)[:rank], 2, 2)),
            *(conv(x, w, b, padding="same", dilation=3), conv(x, w, padding="valid", stride=2)),
            *(transposed(x, w, b), transposed(x[0], w[:, :2], b, 3, 1, 2, 2, 2)),
            torch.convolution(x, w, b, twos, ones, ones, False, [0], 1),
            torch.convolution(x, w, b, twos, ones, ones, True, ones, 1),
        )

    agrees(cases, image(rank))


@RANKS
def test_max_pool(agrees, rank):
    pool, unpool = getattr(F, f"max_pool{rank}d"), getattr(F, f"max_unpool{rank}d")

    def cases(x):
        return (
            *(pool(x, 2), pool(x[0], 3, 2, 1), pool(x, 3, 2, ceil_mode=True)),
            *(pool(x, 2, 2, 1, ceil_mode=True), pool(x, 2, 3, 1, 2, ceil_mode=True)),
            *pool(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            unpool(*pool(x, 2, return_indices=True), 2),
            *pool(x[0], 2, 1, dilation=2, return_indices=True),
        )

    agrees(cases, image(rank))


@RANKS
def test_average_pool(agrees, rank):
    pool = getattr(F, f"avg_pool{rank}d")
    options = list(itertools.product([(3, 2, 1), (2, 2, 1), (3, 3, 0)], *[(False, True)] * 2))

    def cases(x):
        results = [pool(x, *window, ceil, counts) for window, ceil, counts in options]
        divided = [pool(x, 3, 2, 1, True, divisor_override=5)] if rank > 1 else []
        return *results, *divided, pool(x[0], 2)

    agrees(cases, image(rank))


@RANKS
def test_adaptive_pool(agrees, rank):
    average, largest = (getattr(F, f"adaptive_{kind}_pool{rank}d") for kind in ("avg", "max"))

    def cases(x):
        return (
            *(average(x, size) for size in (1, 4, 11, (7, 5, 2)[:rank])),
            *(average(x[0], 3), largest(x, 1), largest(x[0], 11)),
            *largest(x.round(), 4, return_indices=True),
        )

    agrees(cases, image(rank))


@RANKS
def test_padding(agrees, rank):
    modes = ("constant", "reflect", "replicate", "circular")
    amounts = [(1, 2, 0, 3, 2, 1)[: 2 * rank], (-2, 3, 2, -1, 0, 0)[: 2 * rank]]

    def cases(x):
        return (
            *(F.pad(x, pad, mode) for mode in modes for pad in amounts),
            *(F.pad(x, (1, x.shape[0]), value=2.5), F.pad(x > 0, (1, 1), value=1)),
            torch.constant_pad_nd(x.long(), (0, 1, 1, 0), 7),
        )

    agrees(cases, image(rank))


@RANKS
def test_interpolation(agrees, rank):
    blends = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][rank - 1]
    modes = [{"mode": "nearest"}, {"mode": "nearest-exact"}]
    modes += [{"mode": mode, "align_corners": align} for mode in blends for align in (False, True)]
    modes += [{"mode": mode, "antialias": True} for mode in blends if rank == 2]
    targets = [{"size": (13, 4, 1)[:rank]}, {"scale_factor": 2}, {"scale_factor": 0.7}]

    def cases(x):
        return tuple(F.interpolate(x, **target, **mode) for target in targets for mode in modes)

    agrees(cases, image(rank))


@pytest.mark.parametrize("rank", [1, 2])
def test_factors_that_leave_a_size_as_it_is_or_double_it(agrees, rank):
    """PyTorch ignores such a factor in some modes, and for the nearest pixel in small images."""
    blends = [["linear"], ["bilinear", "bicubic"]][rank - 1]
    modes = [{"mode": mode} for mode in ["nearest", "nearest-exact", *blends]]
    modes += [{"mode": mode, "antialias": True} for mode in blends if rank == 2]

    def cases(x):
        return tuple(F.interpolate(x, scale_factor=f, **mode) for f in (1.1, 2.1) for mode in modes)

    small, large = randn(2, 3, *(4, 6)[:rank]), randn(3, 2, *(5, 113)[:rank])
    agrees(cases, small)
    agrees(cases, small, also=[large])


def test_interpolation_by_sizes_and_scales(agrees):
    def cases(x):
        return (
            torch.ops.aten.upsample_nearest2d(x, [10, 13], 1.5, 1.35),
            torch.ops.aten.upsample_bilinear2d(x, [10, 13], False, None, 1.35),
            torch.ops.aten._upsample_bilinear2d_aa(x, [4, 7], False, 0.7, 0.7),
            torch.ops.aten._upsample_bicubic2d_aa(x, [4, 7], False),
        )

    agrees(cases, image(2))


@pytest.mark.skipif(
    not hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"), reason="this PyTorch has no such mode"
)
def test_lanczos_interpolation(agrees):
    agrees(lambda x: F.interpolate(x, (13, 4), mode="lanczos", antialias=True), image(2))


@pytest.mark.parametrize("opset", [18, 21])
def test_grid_sample(agrees, opset):
    options = [("bilinear", "zeros", False), ("nearest", "border", True)]
    options += [("bicubic", "zeros", True), ("bilinear", "reflection", False)]

    def cases(x, grid):
        return tuple(F.grid_sample(x, grid, *each) for each in options)

    agrees(cases, image(2), randn(2, 3, 5, 2), opset=opset)


def test_affine_grid(agrees):
    def cases(theta):
        return (
            F.affine_grid(theta[:, :2, :3], (2, 1, 3, 5), False),
            F.affine_grid(theta, (2, 1, 4, 3, 5), True),
        )

    agrees(cases, randn(2, 3, 4))


def test_shuffles_and_patches(agrees):
    def cases(x):
        return (
            *(F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[:, :, 1:], 2), F.channel_shuffle(x, 2)),
            *(x.unfold(2, 3, 2), x.unfold(-1, 4, 4), F.unfold(x[0], 2)),
            F.unfold(x, (2, 3), 2, (1, 2), (2, 1)),
        )

    agrees(cases, image(2))


def test_fold(agrees):
    agrees(lambda x: (F.fold(x, (5, 6), 3, 1, 1, 2), F.fold(x[0], (5, 5), 3)), randn(2, 18, 9))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats(agrees, dtype):
    w = randn(3, 4, 3, 3, dtype=dtype)

    def cases(x):
        return (
            *(F.conv2d(x, w), F.max_pool2d(x, 2), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3)),
            *(F.pad(x, (1, 1)), F.interpolate(x, (9, 4), mode="bilinear")),
        )

    agrees(cases, image(2).to(dtype))


def test_pooling_integers_is_refused(refuses):
    refuses(lambda x: F.avg_pool2d(x, 2), image(2).long(), "convert it to floats")
