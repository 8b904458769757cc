"""Operators of torchvision, and those that take a function or a group of matrices."""

import pytest
import torch
from lowering import as_module, assert_equal, lower, run
from package import gconv
from torch import randn, vmap
from torch.nn.attention.flex_attention import and_masks, create_block_mask, flex_attention
from torchvision import ops

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def boxes(count):
    corners = torch.rand(count, 2) * 8
    return torch.cat([corners, corners + torch.rand(count, 2) * 6 - 0.5], 1)


def test_suppression_of_boxes(agrees):
    agrees(lambda *x: ops.nms(*x, 0.3), boxes(40), randn(40), also=(boxes(70), randn(70)))


def test_alignment_of_regions(agrees):
    def aligned(x, regions):
        return ops.roi_align(x, regions, (3, 2), 0.5), ops.roi_align(x, regions, 2, 1, 2, True)

    regions = torch.cat([torch.randint(2, (6, 1)), boxes(6) + torch.tensor([0, 0, 1, 1])], 1)
    agrees(aligned, randn(2, 3, 9, 10), regions)


def test_deformable_convolution(agrees):
    def deformed(x, offsets, weight, bias, mask):
        options = {"stride": (1, 2), "padding": (1, 0)}
        masked = ops.deform_conv2d(x, offsets, weight, bias, mask=mask, **options)
        return masked, ops.deform_conv2d(x, offsets, weight, **options)

    x, weight = randn(2, 4, 5, 7), randn(6, 2, 3, 3)
    agrees(deformed, x, randn(2, 36, 5, 3), weight, randn(6), torch.rand(2, 18, 5, 3))


def test_grouped_matmul(agrees):
    def grouped(x, matrices, ends):
        return torch._grouped_mm(x, matrices.mT, ends)

    ends = torch.tensor([3, 3, 10], dtype=torch.int32)
    agrees(grouped, randn(10, 16).bfloat16(), randn(3, 8, 16).bfloat16(), ends)


def test_vmap(agrees):
    def mapped(x, y):
        products = vmap(vmap(torch.dot, (None, 0)), (0, None))(x, y)
        return products, *vmap(
            lambda row, z: (row.softmax(0), (z * 2).sum().mul(row).add_(1)), (1, None)
        )(x, y)

    agrees(mapped, randn(3, 4), randn(5, 4), also=(randn(2, 6), randn(7, 6)))


def test_a_vmap_that_writes_to_its_arguments_is_refused(refuses):
    refuses(vmap(lambda row: row[1:].add_(1)), randn(3, 4), "outside")
    refuses(lambda x, y: vmap(lambda row: row * y + y.add_(1))(x), randn(3, 4), randn(4), "share")


def saved(folder, function, *inputs):
    """torch.export.save cannot write flex_attention."""
    gconv.save(as_module(function), folder / "model.gmod", inputs)
    return folder / "model.gmod"


@pytest.mark.parametrize("is_masked", [False, True])
def test_flex_attention(tmp_path, is_masked):
    def is_near(batch, head, query, key):
        return query - key < 3

    mask = and_masks(is_near, lambda batch, head, query, key: query > key)
    blocks = create_block_mask(mask, None, None, 6, 6, device="cpu") if is_masked else None

    def attend(queries, keys, slopes):
        def biased(score, batch, head, query, key):
            return score.tanh() + slopes[head] * (query - key) + batch * key

        return flex_attention(queries, keys, -keys, biased, blocks, 0.3, enable_gqa=True)

    inputs = randn(2, 4, 6, 8), randn(2, 2, 6, 8), randn(4)
    source = saved(tmp_path, attend, *inputs)
    model = lower(source)
    feeds = {each.name: x for each, x in zip(model.graph.input, inputs, strict=True)}
    for actual in *run(model, feeds, tmp_path).values(), gconv.Session(source)(*inputs):
        assert_equal(actual, attend(*inputs), "attention")


def test_a_score_function_that_is_not_pointwise_is_refused(tmp_path):
    def attend(x, table):
        return flex_attention(x, x, x, lambda score, b, head, q, k: score + table[head].sum())

    with pytest.raises(gconv.Error, match="not pointwise"):
        gconv.Session(saved(tmp_path, attend, randn(1, 2, 4, 8), randn(2, 3)))
