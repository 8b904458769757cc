"""A `forward` for each family of PyTorch's operators, from which the fuzzer reaches their rules.

Each takes x, an f32[2, 4, 6, 6], and i, an i64[2, 3] of values below 4.
"""

import torch
import torch.nn.functional as F

FAMILIES = {
    "convolutions": lambda self, x, i: (
        F.conv2d(x, x[:, :2, :3, :3], x[:, 0, 0, 0], 2, 1, 1, 2),
        F.conv_transpose2d(x, x.transpose(0, 1)[..., :2, :2], None, 2, 1, 1),
        F.conv1d(x[0], x[1, :, :, :3], padding="same"),
        F.fold(F.unfold(x, 2, 1, 1, 2), (6, 6), 2, 1, 1, 2),
    ),
    "pools": lambda self, x, i: (
        *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        F.avg_pool2d(x, 2, 2, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (4, 5)),
        F.adaptive_max_pool2d(x, 2),
    ),
    "images": lambda self, x, i: (
        F.interpolate(x, (3, 8), mode="bilinear", antialias=True),
        F.interpolate(x, scale_factor=1.5),
        F.grid_sample(x, x[..., :2], align_corners=True),
        F.pixel_unshuffle(F.pixel_shuffle(x, 2), 3),
        F.pad(F.pad(x, (1, 2, 0, 1), "reflect"), (-1, 1), value=2.0),
    ),
    "norms": lambda self, x, i: (
        F.layer_norm(x, (6, 6), x[0, 0], x[0, 1]),
        F.group_norm(x, 2),
        F.batch_norm(x, x[0, :, 0, 0], x[1, :, 0, 0]),
        F.instance_norm(x),
        F.rms_norm(x, (6,)),
        x.log_softmax(1),
    ),
    "products": lambda self, x, i: (
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        torch.einsum("abij,abjk->aik", x, x),
        torch.tensordot(x, x, ([1, 2], [1, 3])),
        F.linear(x, x[0, 0], x[0, 0, 0]) @ x[0, 0, 0],
        torch.cdist(x[0], x[1]),
    ),
    "views": lambda self, x, i: (
        x.permute(0, 2, 1, 3).reshape(4, -1).unflatten(1, (8, 9)).squeeze(),
        *x.split([1, 3], 1),
        torch.stack(x.chunk(3, 2), 1).flip(0, 2).roll(2, 3),
        x.diagonal(1, 2, 3).unsqueeze(0).expand(2, -1, -1, -1).repeat(1, 2, 1, 1),
        x.unfold(2, 3, 2).movedim(0, 2).narrow(1, 1, 1),
        torch.cat([x.tril(1), x], 3).as_strided((3, 4), (5, 2), 1),
    ),
    "indexing": lambda self, x, i: (
        x[:, i, 1:5:2],
        x[0, 0].gather(1, i).scatter_add(1, i % 3, x[0, 0, :2, :3]),
        x.index_put((i % 2, i), x[0, 0], accumulate=True),
        x.index_select(1, i[0]).repeat_interleave(2, 1),
        F.embedding(i, x[0, 0]) + F.one_hot(i, 6),
        F.embedding_bag(i, x[0, 0], mode="mean"),
    ),
    "reductions": lambda self, x, i: (
        x.var((0, 2), correction=1, keepdim=True).logsumexp(1),
        *x.topk(2, 1),
        *x.cummax(2),
        x.cumsum(3).sort(1).values.median(2).values.kthvalue(2, 1).values,
        x.quantile(0.3, 1),
        F.cross_entropy(x[:, :, 0, :3], i, label_smoothing=0.1),
    ),
    "numerics": lambda self, x, i: (
        torch.view_as_real(torch.fft.rfft2(x, (4, 8))),
        torch.linalg.solve(x[0, 0], x[0, 1]).matrix_power(3),
        torch.linalg.vector_norm(x, 3, (1, 2)),
        torch.arange(1, 13, 2) + torch.linspace(0, 1, 6) + torch.eye(6),
        torch.polygamma(2, F.gelu(x).clamp(0.1, 2)).round(decimals=2).diff(2),
    ),
}
