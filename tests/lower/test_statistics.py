import math

import torch
from torch import randn


def with_nan(*sizes):
    x = randn(sizes)
    x[0, 1], x[-1] = math.nan, math.nan
    return x


def test_order_statistics(agrees):
    def statistics(x):
        q = torch.tensor([0, 0.3, 0.5, 1])
        methods = ["linear", "lower", "higher", "midpoint", "nearest"]
        return (
            *(x.median(), x.nanmedian(), *x.median(1), x.nanmedian(1, keepdim=True).values),
            *(x.kthvalue(2).values, x.nanquantile(q, 1, keepdim=True), x.quantile(0.4, 0)),
            *(x.quantile(q, 1, interpolation=method) for method in methods),
            *(*x.cummax(1), *x.cummin(0), x[1:-1].logcumsumexp(1)),
        )

    agrees(statistics, with_nan(4, 6), also=(with_nan(5, 9),))


def test_distinct_values_and_counts(agrees):
    def counts(x, weights):
        return (
            *x.unique(return_inverse=True, return_counts=True),
            *x.flatten().unique_consecutive(return_inverse=True, return_counts=True),
            *(x.unique(), x.mode(1).values, *x.cummax(1)),
            *(x[0].bincount(), x[0].bincount(weights, minlength=9), weights.histc(5)),
        )

    also = torch.randint(7, (2, 11)), randn(11)
    agrees(counts, torch.randint(4, (3, 8)), randn(8), also=also)


def test_fake_quantisation(agrees):
    def rounded(x, scales, zero_points):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.25, 3, 0, 15),
            torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[0], -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zero_points, 0, -8, 7),
        )

    x = torch.arange(-30, 30).view(3, 20) / 8
    agrees(rounded, x, torch.tensor([0.25, 0.1, 1]), torch.tensor([1, -2, 0], dtype=torch.int32))
